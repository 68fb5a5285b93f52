//! Files that pandas and Polars wrote. `tests/tables/write.py` makes them.

use super::*;

#[test]
fn the_types_of_pandas_are_read_as_their_author_meant() {
    let table = read(TableFormat::Parquet, &include_bytes!("../../../../tests/tables/pandas.parquet")[..]);
    let expected = [
        "bytes:text=abc|def",
        "binary:text=ff00|ff01",
        "month:datetime=2024-01-01|1949-12-01",
        "quarter:datetime=2024-01-01|1949-10-01",
        "fiscal:datetime=2023-04-01|1949-04-01",
        "week:datetime=2024-01-15|1949-12-12",
        "day:datetime=2024-01-17|1949-12-17",
        "berlin:datetime=2024-01-01T00:00:00+01:00|2024-07-01T00:00:00+02:00",
        "code:text=12345678901234567891|12345678901234567892",
        "lap:numeric=90|5",
    ];
    check(table, &expected.join(" "), "`lap` has durations, read as numbers of seconds");
}

#[test]
fn a_time_that_polars_wrote_keeps_its_zone() {
    let table = read(TableFormat::Parquet, &include_bytes!("../../../../tests/tables/polars.parquet")[..]);
    check(table, "berlin:datetime=2024-01-01T00:00:00+01:00 utc:datetime=2024-01-01T00:00:00Z", "");
}
