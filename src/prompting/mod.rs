//! Talking to a model: what it is shown, how its answer is read and checked, and how it is asked to correct one.

mod answer;
mod compaction;
mod corrections;
mod extract;
mod grounding;
mod model_choice;
mod prompt;
mod questions;
mod show;
mod shrink;
mod unsent_call;
mod window;

pub use self::answer::AnswerRules;
pub use self::extract::{holds_json_object, json_in, text_in};
pub use self::grounding::Sources;
pub use self::model_choice::ModelChoice;
pub use self::prompt::{ModelTurn, Prompt};
pub use self::show::{OpeningMessages, bounded, memory_section, share_of_results, with_memory_heading};
pub use self::unsent_call::unsent_call;
