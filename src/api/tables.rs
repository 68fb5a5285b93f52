//! GetTable: a stored table's rows, so that no caller needs a reader of its own for CSV, XLSX or Parquet.

use prost::Message;

use super::call::CallHeaders;
use super::caller::READ;
use super::error::{ApiError, Code, refused};
use super::paging::Pager;
use super::service::Api;
use super::validate;
use crate::data::Table;
use crate::proto::{GetTableRequest, GetTableResponse, TableColumn, TableRow, value};
use crate::util::blocking;
use crate::util::text::cut;

/// With these two, the columns' names and one row always fit a page.
const MAX_COLUMNS: usize = 200;
const CELL_CHARS: usize = 1000;

impl Api {
    pub async fn get_table(
        &self,
        headers: &CallHeaders,
        request: GetTableRequest,
    ) -> Result<GetTableResponse, ApiError> {
        let GetTableRequest { run_id, key, page_size, page_token } = request;
        let principal = self.acting_on(headers, READ, &run_id).await?;
        validate::required("key", &key, validate::KEY_BYTES)?;
        let run = validate::run_id("run_id", &run_id)?;
        let pager = Pager::new(&format!("{run_id}/{key}"), page_size, &page_token, 100, 1000)?;
        let first_row = pager.place_as_number()?.map_or(0, |last| last.saturating_add(1));
        let Some(value::Kind::Table(file)) = self.scheduler.value(&principal, &run, &key).await?.kind else {
            return Err(not_a_table(format!("the value `{key}` is no table")));
        };
        let slot = self.scheduler.read_slot().await;
        let max_bytes = self.scheduler.limits().value_bytes.0;
        blocking::always(move || {
            let _slot = slot;
            let table = Table::read(file, max_bytes).map_err(|failure| not_a_table(failure.message()))?;
            Ok(page_of(&table, first_row, &pager))
        })
        .await
    }
}

fn not_a_table(why: impl std::fmt::Display) -> ApiError {
    refused(Code::FailedPrecondition, "NOT_A_TABLE", Some("key"), why)
}

fn page_of(table: &Table, first_row: usize, pager: &Pager) -> GetTableResponse {
    let columns = &table.columns()[..table.columns().len().min(MAX_COLUMNS)];
    let mut rows = Vec::new();
    let mut page = pager.page_by_place();
    let mut unread: Vec<_> = columns.iter().map(|column| column.cells_from(first_row)).collect();
    for number in first_row..table.rows() {
        let cells = unread.iter_mut().filter_map(Iterator::next).map(|cell| cut(&cell.to_string(), CELL_CHARS));
        let row = TableRow { cells: cells.collect() };
        // Padded, so that places sort as the numbers do.
        if !page.takes(format!("{number:020}"), row.encoded_len()) {
            break;
        }
        rows.push(row);
    }
    let heads = columns
        .iter()
        .map(|column| TableColumn { name: cut(column.name(), CELL_CHARS), kind: column.kind().word().to_owned() });
    GetTableResponse {
        columns: heads.collect(),
        rows,
        next_page_token: page.next_token(),
        row_count: table.rows() as u64,
        column_count: table.columns().len() as u32,
        notes: table.notes().to_vec(),
    }
}
