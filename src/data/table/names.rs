//! Names a table's columns from its header.

use std::collections::HashSet;

use super::cell::Cell;
use super::cells::Cells;
use super::column::Pending;
use super::notes::{Notes, Topic, quoted};
use super::row::Row;

/// A group's name is copied into each of its columns.
const MAX_GROUP_BYTES: usize = 100;

const UNNAMED: Topic = Topic { lead: "columns that the header does not name", remedy: "" };

/// Drops the columns that have neither a name nor a value.
pub fn name_columns(header: Option<&Row>, columns: Vec<Cells>, notes: &mut Notes) -> Result<Vec<Pending>, String> {
    let mut named = Vec::new();
    let mut names = HashSet::new();
    for (i, cells) in columns.into_iter().enumerate() {
        let name = match header.and_then(|header| header.cells.get(i)) {
            Some(Cell::Missing) | None if cells.present().next().is_none() => continue,
            Some(Cell::Missing) | None => {
                let name = format!("column_{}", named.len() + 1);
                if header.is_some() {
                    notes.add(UNNAMED, quoted(&name));
                }
                name
            }
            Some(name) => name.to_string(),
        };
        if !names.insert(name.clone()) {
            let line = header.map_or(0, |header| header.line);
            return Err(format!(
                "the header on line {line} has two columns named {}; rename one, or set `header_line` or `no_header`",
                quoted(name)
            ));
        }
        named.push(Pending::new(name, cells));
    }
    Ok(named)
}

/// A header of two rows, such as `2023` and `2024` above `low`, `high`, `low` and `high`, as one. `None` unless one of
/// them repeats a name, and together they tell all columns apart.
pub fn join_with_groups(above: &Row, header: &Row) -> Option<Row> {
    let are_distinct = |row: &Row| {
        let mut names = HashSet::new();
        row.filled().all(|i| names.insert(row.cells[i].to_string()))
    };
    let is_short = above.texts().all(|group| group.len() <= MAX_GROUP_BYTES);
    if header.after_blank
        || !is_short
        || (are_distinct(header) && (are_distinct(above) || above.width() != header.width()))
    {
        return None;
    }
    let mut group = &Cell::Missing;
    let mut joined = header.clone();
    for (i, name) in joined.cells.iter_mut().enumerate() {
        group = above.cells.get(i).filter(|cell| **cell != Cell::Missing).unwrap_or(group);
        if *group != Cell::Missing && group != name && (i < above.width() || *name != Cell::Missing) {
            *name = Cell::Text(format!("{group} {name}").trim_end().into());
        }
    }
    Some(joined).filter(are_distinct)
}
