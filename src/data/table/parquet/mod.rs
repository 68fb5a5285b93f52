//! Parquet, in which cells keep the types that they were written with.

mod meaning;
mod read;
mod write;

pub use self::read::read;
pub use self::write::write;
