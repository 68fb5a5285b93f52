//! How a supervisor's model directs its children.

mod outcome;
mod results;
mod terms;
mod tools;

pub use self::outcome::{ChildReport, judge, judged_by};
pub use self::results::outstanding;
pub use self::terms::{Terms, conflict};
pub use self::tools::delegation_tools;
