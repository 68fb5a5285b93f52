//! What the run's state says of its source. It is read once, as a thread's task starts.

use crate::run::Run;

#[derive(Clone, Copy)]
pub struct SourceFacts {
    pub is_fork: bool,
    pub live_tools: bool,
    pub forbids_model_calls: bool,
}

impl SourceFacts {
    pub fn of(run: &Run) -> Option<Self> {
        let source = run.source.as_ref()?;
        let forbids_model_calls = source.derivation.forbids_model_calls;
        Some(Self { is_fork: source.seq > 0, live_tools: source.live_tools, forbids_model_calls })
    }
}
