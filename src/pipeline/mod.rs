//! Plans of steps over skills: which skills there are, whether a plan is valid, and running one.

mod catalog;
mod check_inputs;
mod component;
mod constraints;
mod executor;
mod in_worker;
mod interpret;
mod plan;
mod prompt_step;
mod repair;
mod step;
mod text;
mod unit;
mod validate;

pub use self::catalog::{Catalog, Components};
pub use self::component::{Component, StepCall, StepOutput};
pub use self::executor::{Executor, FinishedStep};
pub use self::in_worker::WorkerComponent;
pub use self::interpret::interpret;
pub use self::plan::{Input, Inputs, Plan};
pub use self::text::built_in_components;
pub use self::validate::ValidPlan;
