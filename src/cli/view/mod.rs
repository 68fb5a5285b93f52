//! How a run looks: as a live tree, as plain lines, and as a report.

mod live;
mod plain;
mod report;
mod tree;

pub use live::Live;
pub use plain::{parked_remark, plain_line};
pub use report::Report;
pub use tree::{Tree, outline, state_word};
