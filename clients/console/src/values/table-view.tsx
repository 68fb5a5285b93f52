import { useState } from "preact/hooks";
import { type proto, TableFile } from "tenter/web";

import { useSession } from "../api/session";
import { useAction } from "../api/use-action";
import { counted, inOwnOrder, whole } from "../format";
import { Bullets } from "../ui/facts";
import { Icon } from "../ui/icon";
import { Problem } from "../ui/states";
import { download } from "../ui/text";

export const PREVIEW_ROWS = 20;
/** The page draws no more cells than this. The file has the rest. */
const MAX_CELLS = 20_000;

interface TableProps {
  runId: string;
  valueKey: string;
  first: proto.GetTableResponse;
}

/** A table as the server read it, with the guesses that this took. */
export function TableView({ runId, valueKey, first }: TableProps) {
  const { writer } = useSession();
  const action = useAction();
  const [{ columns, rows, rowCount, columnCount, notes }, setTable] = useState(first);
  const maxRows = Math.min(rows.length * 5, Number(rowCount), Math.floor(MAX_CELLS / columns.length));
  const showMore = async () => setTable(await writer.getTable(runId, valueKey, { maxRows }));
  const save = async () => {
    const file = await writer.getValue(runId, valueKey);
    if (file instanceof TableFile) download(`table.${file.format}`, file.data);
  };
  const classes = columns.map(({ kind }) => (kind === "numeric" ? "number" : undefined));
  const part = (shown: number, all: number, noun: string) =>
    `${shown < all ? `${whole(shown)} of ` : ""}${counted(all, noun)}`;
  return (
    <div class="stack tight">
      <div class="table-box data" tabIndex={0} role="group" aria-label="Table">
        <table>
          <thead>
            <tr>
              {columns.map(({ name, kind }, index) => (
                <th key={index} class={classes[index]} title={kind}>
                  {inOwnOrder(name)}
                </th>
              ))}
            </tr>
          </thead>
          <tbody>
            {rows.map(({ cells }, row) => (
              <tr key={row}>
                {cells.map((cell, index) => (
                  <td key={index} class={classes[index]}>
                    {inOwnOrder(cell)}
                  </td>
                ))}
              </tr>
            ))}
          </tbody>
        </table>
      </div>
      <div class="buttons muted small-print">
        {part(rows.length, Number(rowCount), "row")}, {part(columns.length, columnCount, "column")}
        {maxRows > rows.length && (
          <button type="button" class="plain small" onClick={() => action.run(showMore)}>
            More rows
          </button>
        )}
        <button type="button" class="plain small" onClick={() => action.run(save)}>
          <Icon name="down" /> File
        </button>
      </div>
      <Bullets items={notes} />
      <Problem error={action.error} />
    </div>
  );
}
