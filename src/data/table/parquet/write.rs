//! Tables that components make are stored as Parquet, in which cells keep their types.

use std::sync::Arc;

use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType};
use parquet::errors::ParquetError;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::Type;

use crate::data::table::cell::Cell;

pub fn write(columns: &[(String, Vec<Cell>)]) -> Result<Vec<u8>, ParquetError> {
    let field = |(name, cells): &(String, Vec<Cell>)| {
        let physical = physical_type(cells);
        let field = Type::primitive_type_builder(name, physical).with_repetition(Repetition::OPTIONAL);
        field.with_logical_type((physical == Physical::BYTE_ARRAY).then_some(LogicalType::String)).build().map(Arc::new)
    };
    let schema =
        Type::group_type_builder("table").with_fields(columns.iter().map(field).collect::<Result<_, _>>()?).build()?;
    let mut file = SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default())?;
    let mut group = file.next_row_group()?;
    for (_, cells) in columns {
        let Some(mut column) = group.next_column()? else { break };
        let defined: Vec<i16> = cells.iter().map(|cell| i16::from(*cell != Cell::Missing)).collect();
        let present = cells.iter().filter(|cell| **cell != Cell::Missing);
        match physical_type(cells) {
            Physical::DOUBLE => {
                let values: Vec<f64> =
                    present.map(|cell| if let Cell::Number(number) = cell { *number } else { f64::NAN }).collect();
                column.typed::<DoubleType>().write_batch(&values, Some(&defined), None)?
            }
            Physical::BOOLEAN => {
                let values: Vec<bool> = present.map(|cell| *cell == Cell::Bool(true)).collect();
                column.typed::<BoolType>().write_batch(&values, Some(&defined), None)?
            }
            _ => {
                let values: Vec<ByteArray> = present.map(|cell| cell.to_string().into_bytes().into()).collect();
                column.typed::<ByteArrayType>().write_batch(&values, Some(&defined), None)?
            }
        };
        column.close()?;
    }
    group.close()?;
    file.into_inner()
}

/// A column of mixed kinds is written as text.
fn physical_type(cells: &[Cell]) -> Physical {
    if cells.iter().all(|cell| matches!(cell, Cell::Missing | Cell::Number(_))) {
        Physical::DOUBLE
    } else if cells.iter().all(|cell| matches!(cell, Cell::Missing | Cell::Bool(_))) {
        Physical::BOOLEAN
    } else {
        Physical::BYTE_ARRAY
    }
}
