//! The loop in which a model calls tools until it has an answer, and every tool that it can be offered.

mod arguments;
mod built_in;
mod calls;
mod conversation;
mod delegation;
mod outside;
mod tool;
mod tool_set;

pub use self::conversation::ToolLoop;
pub use self::delegation::{ChildReport, Terms, conflict, delegation_tools, judged_by};
pub use self::outside::{absences, may_be_of};
pub use self::tool_set::ToolSet;
