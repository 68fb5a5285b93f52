import assert from "node:assert/strict";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { test, type TestContext } from "node:test";

import { create } from "@bufbuild/protobuf";

import { DateOrder, Frame, proto, TableFile, type TableSettings } from "../src/index.js";
import { decodeValue, encodeValue } from "../src/values.js";
import { Server, tempDir, WORKERS } from "./support/server.js";
import { startWorker } from "./support/worker.js";

function save(text: string): string {
  const path = join(tempDir(), "sales.csv");
  writeFileSync(path, text);
  return path;
}

function sent(settings?: TableSettings): proto.Value {
  return create(proto.ValueSchema, encodeValue(new TableFile("csv", Buffer.from("a\n"), settings)));
}

function settingsOf({ kind }: proto.Value): proto.TableSettings | undefined {
  return kind.case === "table" ? kind.value.settings : assert.fail();
}

/** A client whose runs give the rows that a worker got for the input `table`. */
async function startReader(t: TestContext) {
  const server = await Server.start(t, WORKERS);
  startWorker(t, { server: server.url }, ({ inputs: { table } }) => table instanceof Frame && table.rows());
  return server.client();
}

test("each setting is sent under its name, and read back", () => {
  const same = { separator: ";", headerLine: 2, noHeader: true, sheet: "Q1", decimalMark: ",", encoding: "latin1" };
  const lines = { firstDataLine: 4, lastDataLine: 9 };
  const settings = { ...same, ...lines, dateOrder: DateOrder.DAY_FIRST, missingValues: ["-"] };
  const message = create(proto.TableSettingsSchema, { ...settings, missingValues: { names: ["-"] } });
  assert.deepEqual(settingsOf(sent(settings)), message);
  assert.deepEqual((decodeValue([sent(settings)]) as TableFile).settings, settings);
  assert.equal(settingsOf(sent({ sheet: 2 }))?.sheet, "2");
});

test("no settings are sent unless one is set, and an empty list is set", () => {
  for (const unset of [undefined, {}, { noHeader: false, missingValues: undefined }]) {
    assert.equal(settingsOf(sent(unset)), undefined);
  }
  assert.equal(settingsOf(sent({ separator: ";" }))?.missingValues, undefined);
  assert.deepEqual(settingsOf(sent({ missingValues: [] }))?.missingValues?.names, []);
});

test("read can be given to map, which also passes an index", async () => {
  const paths = [save("a\n"), save("a\n")];
  const tables = await Promise.all(paths.map(TableFile.read));
  assert.deepEqual(tables.map(Object.keys), Array(2).fill(["format", "data"]));
});

test("settings change what a worker gets", async (t) => {
  const client = await startReader(t);
  const path = save("country;sold;day\nNA;1,250;01/02/2026\nSE;2,500;03/04/2026\n");
  const read = async (settings: TableSettings) =>
    client.run("Read", { inputs: { table: await TableFile.read(path, settings) } });

  const european = await read({ decimalMark: ",", dateOrder: DateOrder.DAY_FIRST, missingValues: [] });
  assert.match(JSON.stringify(european.output), /^\[{"country":"NA","sold":1.25,"day":"2026-02-01/);
  const american = await read({ decimalMark: ".", dateOrder: DateOrder.MONTH_FIRST, missingValues: ["NA"] });
  assert.match(JSON.stringify(american.output), /^\[{"country":null,"sold":1250,"day":"2026-01-02/);
});

test("a worker gets only the lines of data", async (t) => {
  const path = save("city,sold\nname,count\nOslo,1\nRome,2\nTotal,3\nLima,4\n");
  const table = await TableFile.read(path, { headerLine: 1, firstDataLine: 3, lastDataLine: 5 });
  const { output } = await (await startReader(t)).run("Read", { inputs: { table } });
  assert.deepEqual(output, [
    { city: "Oslo", sold: 1 },
    { city: "Rome", sold: 2 },
    { city: "Total", sold: 3 },
  ]);
});

test("notes say how a table was read, and a setting of another format is refused", async (t) => {
  const client = await startReader(t);
  const path = save("city;sold\nOslo;1,5\nRome;2,25\n");
  const { notes } = await client.run("Read", { inputs: { table: await TableFile.read(path) } });
  assert.match(notes.join("\n"), /^input `table`: /m);
  const table = await TableFile.read(path, { sheet: "Q1" });
  await assert.rejects(client.run("Read", { inputs: { table } }), { code: "INVALID_ARGUMENT", message: /sheet/ });
});

test("settings come back from getValue, however many pieces the table takes", async (t) => {
  const client = await startReader(t);
  for (const rows of [1, 3000]) {
    const data = Buffer.from(`a;b\n${`${"x".repeat(1000)};1\n`.repeat(rows)}`);
    const table = new TableFile("csv", data, { separator: ";", missingValues: [] });
    const { runId } = await client.run("Read", { inputs: { table } });
    const stored = await client.getValue(runId, "table");
    assert.ok(stored instanceof TableFile && data.equals(stored.data));
    assert.deepEqual(stored.settings, { separator: ";", missingValues: [] });
  }
});

test("a byte-order mark does not change a table", async (t) => {
  const table = await TableFile.read(save("\ufeffcity,sold\nOslo,3\n"));
  const { output } = await (await startReader(t)).run("Read", { inputs: { table } });
  assert.deepEqual(output, [{ city: "Oslo", sold: 3 }]);
});
