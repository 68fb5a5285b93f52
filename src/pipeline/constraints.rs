//! What a port demands of its data: a text's length, and the roles of a table's columns.
//! The errors' paths are `inputs.<port>` and `params.<param>`.

use std::collections::HashMap;

use serde_json::Value as Json;

use crate::data::{Cell, Column, ColumnKind, Data, Table};
use crate::fabric::{ColumnRole, ColumnType, Port, PortType, TableConstraints, TextConstraints};
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::{counted, suggest};

const USUAL_MISSING_RATIO: f64 = 0.3;

/// The unmet constraints that a summary of the data shows. If the data is an input of the plan, these refuse the plan
/// before any step runs.
pub fn unmet_before_running(name: &str, port: &Port, data: &Data, params: &Json) -> Vec<ErrorDetail> {
    let loc = format!("inputs.{name}");
    match (port.kind(), data) {
        (PortType::Text, Data::Text(text)) => {
            length(&loc, text, &port.constraints().unwrap_or_default()).into_iter().collect()
        }
        (PortType::Dataframe, Data::Table(table)) => {
            roles(&loc, table, &port.constraints().unwrap_or_default(), params)
        }
        _ => Vec::new(),
    }
}

/// The unmet constraints that depend on which rows are complete, that is, have a value in every column in use.
pub fn unmet_when_running(name: &str, port: &Port, data: &Data, params: &Json) -> Vec<ErrorDetail> {
    let (PortType::Dataframe, Data::Table(table)) = (port.kind(), data) else { return Vec::new() };
    let TableConstraints { min_rows, roles, .. } = port.constraints().unwrap_or_default();
    let used: Vec<(&ColumnRole, &Column)> = roles
        .iter()
        .flat_map(|role| named_by(role, params).into_iter().filter_map(move |name| Some((role, table.column(&name)?))))
        .collect();
    let complete: Vec<usize> =
        (0..table.rows()).filter(|row| used.iter().all(|(_, column)| column.cells()[*row] != Cell::Missing)).collect();
    let least = min_rows.unwrap_or(1);
    if complete.len() < least {
        let message =
            format!("the columns in use are complete in {}, and {least} are needed", counted(complete.len(), "row"));
        return vec![detail(format!("inputs.{name}"), "too_few_complete_rows", message)];
    }
    let is_constant = |column: &Column| complete.iter().all(|row| column.cells()[*row] == column.cells()[complete[0]]);
    let constant = used
        .iter()
        .filter(|(role, column)| role.dtype == ColumnType::Numeric && !role.allow_constant && is_constant(column));
    constant
        .map(|(role, column)| {
            detail(
                format!("params.{}", role.param),
                "constant_column",
                format!("`{}` has only one value", column.name()),
            )
        })
        .collect()
}

fn length(loc: &str, text: &str, TextConstraints { min_chars, max_chars }: &TextConstraints) -> Option<ErrorDetail> {
    let chars = text.chars().count();
    let least = min_chars.unwrap_or(1);
    match max_chars.filter(|max| *max > 0 && chars > *max) {
        Some(max) => Some(detail(
            loc,
            "text_too_long",
            format!("the text has {chars} characters, and at most {max} are allowed"),
        )),
        None => (chars < least).then(|| {
            detail(loc, "text_too_short", format!("the text has {}, and needs {least}", counted(chars, "character")))
        }),
    }
}

fn named_by(role: &ColumnRole, params: &Json) -> Vec<String> {
    let name = |value: &Json| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    match &params[&role.param] {
        Json::Null => Vec::new(),
        Json::Array(names) => names.iter().map(name).collect(),
        only => vec![name(only)],
    }
}

fn roles(loc: &str, table: &Table, constraints: &TableConstraints, params: &Json) -> Vec<ErrorDetail> {
    let mut wrong = Vec::new();
    let mut taken = HashMap::new();
    let least = constraints.min_rows.unwrap_or(1);
    if table.rows() < least {
        wrong.push(detail(
            loc,
            "too_few_rows",
            format!("the table has {}, and needs {least}", counted(table.rows(), "row")),
        ));
    }
    for role in &constraints.roles {
        let names = named_by(role, params);
        let loc = format!("params.{}", role.param);
        let fewest = role.min_count.unwrap_or(1);
        let count = |code: &str, bound: &str, limit: usize| {
            detail(&loc, code, format!("the role `{}` takes {bound} {}", role.role, counted(limit, "column")))
        };
        wrong.extend(match names.len() {
            0 if role.optional || fewest == 0 => None,
            0 => Some(count("role_missing", "at least", fewest)),
            given if given < fewest => Some(count("too_few_columns", "at least", fewest)),
            given => role.max_count.filter(|max| given > *max).map(|max| count("too_many_columns", "at most", max)),
        });
        for name in names {
            wrong.extend(match table.column(&name) {
                Some(column) => unfit(&loc, role, column, table),
                None => Some(
                    detail(&loc, "column_not_found", format!("there is no column `{name}`"))
                        .hinting(suggest(&name, table.columns().iter().map(Column::name))),
                ),
            });
            if let Some(other) =
                taken.insert(name.clone(), &role.role).filter(|_| constraints.distinct_roles != Some(false))
            {
                wrong.push(detail(&loc, "duplicate_role", format!("`{name}` is already used as `{other}`")));
            }
        }
    }
    wrong
}

fn unfit(loc: &str, role: &ColumnRole, column: &Column, table: &Table) -> Option<ErrorDetail> {
    let suits = |column: &&Column| match role.dtype {
        ColumnType::Any => true,
        ColumnType::Numeric => column.kind() == ColumnKind::Numeric,
        ColumnType::Categorical => column.names_groups(),
        ColumnType::Datetime => column.kind() == ColumnKind::Datetime,
    };
    let name = column.name();
    let missing = column.missing_ratio();
    let most_missing = role.max_missing_ratio.unwrap_or(USUAL_MISSING_RATIO);
    if !suits(&column) {
        let wanted = format!("{:?}", role.dtype).to_lowercase();
        let mut message = format!("`{name}` is {}, and the role `{}` takes {wanted}", column.kind().word(), role.role);
        if let Some(why) = column.why_text() {
            // Naming other columns here would invite a repair that analyses the wrong one.
            message.push_str(&format!(": {why}"));
            return Some(detail(loc, "wrong_dtype", message));
        }
        let wrong = detail(loc, "wrong_dtype", message);
        return Some(wrong.hinting(suggest("", table.columns().iter().filter(suits).map(Column::name))));
    }
    if missing > most_missing {
        return Some(detail(
            loc,
            "too_many_missing",
            format!("`{name}` is {:.0}% missing, and {:.0}% is the most", missing * 100.0, most_missing * 100.0),
        ));
    }
    let max = role
        .max_levels
        .filter(|_| column.kind() == ColumnKind::Categorical || role.dtype == ColumnType::Categorical)?;
    let levels = column.count_distinct();
    (levels > max)
        .then(|| detail(loc, "too_many_levels", format!("`{name}` has {levels} levels, and {max} is the most")))
}
