//! Talking to a model: what it is shown, how its answer is read and checked, and how it is asked to correct one.

mod answer;
mod extract;
mod grounding;
mod prompt;
mod show;
mod window;

pub use self::answer::AnswerRules;
pub use self::extract::{json_in, text_in};
pub use self::grounding::Sources;
pub use self::prompt::{ModelChoice, ModelTurn, Prompt};
pub use self::show::{OpeningMessages, bounded, memory_section, share_of_results};
