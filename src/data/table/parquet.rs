//! Parquet, in which cells keep the types that they were written with. Tables that components make are stored in it.

use std::sync::Arc;

use bytes::Bytes;
use jiff::SignedDuration;
use parquet::basic::{LogicalType, Repetition, Type as Physical};
use parquet::data_type::{BoolType, ByteArray, ByteArrayType, DoubleType};
use parquet::errors::ParquetError;
use parquet::file::reader::{FileReader, SerializedFileReader};
use parquet::file::writer::SerializedFileWriter;
use parquet::record::Field;
use parquet::schema::types::Type;

use super::cell::Cell;
use super::cells::{CellRef, Cells};
use super::column::Column;
use super::grid::Room;
use super::{columns, dates};

pub fn read(bytes: &Bytes, mut room: Room) -> Result<Vec<Column>, String> {
    let unreadable = |error: ParquetError| format!("it is not a readable Parquet file ({error})");
    let file = SerializedFileReader::new(bytes.clone()).map_err(unreadable)?;
    let fields = file.metadata().file_metadata().schema().get_fields();
    // One cell of a list can unpack without bound before it can be counted.
    if let Some(nested) =
        fields.iter().find(|field| field.is_group() || field.get_basic_info().repetition() == Repetition::REPEATED)
    {
        return Err(format!("column `{}` holds lists or records; flatten it, or pass the data as JSON", nested.name()));
    }
    let mut packed = room;
    let mut counted = room;
    for group in file.metadata().row_groups() {
        group.columns().iter().try_for_each(|chunk| packed.take(chunk.uncompressed_size() as usize))?;
        group.columns().iter().try_for_each(|chunk| counted.take_cells(chunk.num_values() as usize))?;
    }

    let mut cells = vec![Cells::default(); fields.len()];
    for row in file.get_row_iter(None).map_err(unreadable)? {
        room.take_cells(fields.len().max(1))?;
        for (i, (_, field)) in row.map_err(unreadable)?.get_column_iter().enumerate() {
            let cell = cell(field, fields[i].get_basic_info().logical_type_ref());
            room.take_text(&cell)?;
            cells[i].push(cell.borrowed());
        }
    }
    let named = fields.iter().map(|field| field.name().to_owned()).zip(cells);
    // pandas writes its row labels as a column `__index_level_N__`. If they are numbers, they only count the rows.
    let counts_rows = |name: &str, cells: &Cells| {
        name.starts_with("__index_level_") && matches!(cells.iter().next(), Some(CellRef::Number(_)))
    };
    let named = named.filter(|(name, cells)| !counts_rows(name, cells));
    named.map(|(name, cells)| columns::classify(name, cells, |row| row as u64 + 1)).collect()
}

fn cell(field: &Field, logical: Option<&LogicalType>) -> Cell {
    let in_utc =
        if let Some(LogicalType::Timestamp(stamp)) = logical { Some(stamp.is_adjusted_to_u_t_c) } else { None };
    let moment = |count: i64, nanoseconds_each: i128| {
        let since = SignedDuration::try_from_nanos_i128(i128::from(count) * nanoseconds_each);
        match since.and_then(|since| jiff::civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(since).ok()) {
            Some(moment) if in_utc == Some(true) => Cell::Text(format!("{moment}Z").into()),
            Some(moment) => dates::iso(moment),
            None => Cell::Text(count.to_string().into()),
        }
    };
    let number = |number: f64| if number.is_finite() { Cell::Number(number) } else { Cell::Missing };
    match field {
        Field::Null => Cell::Missing,
        Field::Bool(truth) => Cell::Bool(*truth),
        Field::Str(text) => Cell::Text(text.as_str().into()),
        Field::Double(value) => number(*value),
        Field::Date(days) => moment((*days).into(), 86_400_000_000_000),
        Field::TimestampMillis(count) => moment(*count, 1_000_000),
        Field::TimestampMicros(count) => moment(*count, 1_000),
        // The record reader gives nanosecond timestamps as plain numbers.
        Field::Long(count) if in_utc.is_some() => moment(*count, 1),
        Field::Long(whole) if whole.unsigned_abs() > 1 << 53 => Cell::Text(whole.to_string().into()),
        other => {
            let text = other.to_string();
            text.parse().map_or_else(|_| Cell::Text(text.into()), number)
        }
    }
}

pub fn write(columns: &[(String, Vec<Cell>)]) -> Result<Vec<u8>, ParquetError> {
    let physical = |cells: &[Cell]| match () {
        () if cells.iter().all(|cell| matches!(cell, Cell::Missing | Cell::Number(_))) => Physical::DOUBLE,
        () if cells.iter().all(|cell| matches!(cell, Cell::Missing | Cell::Bool(_))) => Physical::BOOLEAN,
        () => Physical::BYTE_ARRAY,
    };
    let field = |(name, cells): &(String, Vec<Cell>)| {
        let physical = physical(cells);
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
        match physical(cells) {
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
