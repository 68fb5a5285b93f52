//! The loop in which a model calls tools until it has an answer, and every tool that it can be offered.

mod arguments;
mod built_in;
mod calls;
mod delegation;
mod handoff;
mod handoff_tools;
mod opening;
mod outside;
mod state;
mod tool;
mod tool_set;
mod turns;

pub use self::delegation::{ChildReport, DelegationTools, Terms, judged_by, next_result_merged, result_merged};
pub use self::outside::{absences, may_be_of};
pub use self::turns::ToolLoop;
