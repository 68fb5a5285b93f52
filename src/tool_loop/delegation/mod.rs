//! How a supervisor's model directs its children.

mod merging;
mod outcome;
mod results;
mod terms;
mod tools;

pub use self::merging::{next_result_merged, result_merged};
pub use self::outcome::{ChildReport, judge, judged_by};
pub use self::results::outstanding;
pub use self::terms::Terms;
pub use self::tools::DelegationTools;
