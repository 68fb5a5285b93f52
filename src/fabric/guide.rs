//! A skill that is only instructions.

use serde::{Deserialize, Serialize};

/// A plain Agent Skill: instructions that a model reads with `load_skill`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Guide {
    pub description: String,
    pub body: String,
}
