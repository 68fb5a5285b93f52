//! How a value that cannot be read fails.

use crate::failure::{Category, Failure};

pub(super) fn bad_input(reason: impl std::fmt::Display) -> Failure {
    Failure::new(Category::Data, "bad_input", reason)
}
