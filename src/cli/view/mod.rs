//! How a run looks: as a live tree, as plain lines, and as a report.

mod calls;
mod live;
mod plain;
mod report;
mod tree;

pub use self::live::Live;
pub use self::plain::{parked_remark, plain_line};
pub use self::report::{Report, explained, lists_children};
pub use self::tree::{Tree, outline, state_word};
