//! The kinds of agent. Each is a [`Behaviour`] that comes from the one [`Registry`], which wraps it in its fallback.

mod backend;
mod check;
mod extension;
mod function;
mod function_agent;
mod lint;
mod llm;
mod planning;
mod registry;
mod supervisor;
mod wrapper;

pub use self::backend::{Backend, Setup};
pub use self::check::unknown_tool;
pub use self::extension::ChildResult;
pub use self::function::{Function, FunctionCall};
pub use self::planning::{PlanRequest, Planner};
pub use self::registry::Registry;
