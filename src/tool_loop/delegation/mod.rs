//! How a supervisor's model directs its children.

mod judge;
mod terms;
mod tools;

pub use self::judge::{ChildReport, judged_by};
pub use self::terms::{Terms, conflict};
pub use self::tools::DelegationTools;
