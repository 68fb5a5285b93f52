//! The kind `supervisor` and its backends.

mod cards;
mod router;
mod sequential;
mod synthesis;
mod tools;

pub use self::router::Router;
pub use self::sequential::Sequential;
pub use self::tools::ToolsSupervisor;
