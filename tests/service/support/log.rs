//! A run's events, and the promises that every whole log must keep.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Log(pub Vec<Event>);

/// `path kind`, such as `lead/a llm_call`.
pub fn brief(event: &Event) -> String {
    let debug = format!("{:?}", event.kind.as_ref().unwrap());
    let name = debug
        .split('(')
        .next()
        .unwrap()
        .chars()
        .flat_map(|c| [c.is_uppercase().then_some('_'), Some(c.to_ascii_lowercase())]);
    format!("{} {}", event.path, name.flatten().skip(1).collect::<String>())
}

pub fn written(value: &Option<Value>) -> &str {
    match value.as_ref().and_then(|value| value.kind.as_ref()) {
        Some(value::Kind::Text(text) | value::Kind::Json(text)) => text,
        other => panic!("not text or JSON: {other:?}"),
    }
}

impl ThreadResult {
    pub fn json(&self) -> Json {
        serde_json::from_str(written(&self.output)).unwrap()
    }

    pub fn code(&self) -> &str {
        self.error.as_ref().map_or("", |error| &error.code)
    }

    /// The error's details, as `loc type`.
    pub fn causes(&self) -> Vec<String> {
        self.error
            .iter()
            .flat_map(|error| &error.details)
            .map(|detail| format!("{} {}", detail.loc, detail.r#type))
            .collect()
    }

    pub fn child_outcomes(&self) -> Vec<(&str, Outcome)> {
        self.children.iter().map(|child| (child.path.as_str(), child.outcome())).collect()
    }
}

impl Log {
    pub fn id(&self) -> &str {
        &self.0[0].thread_id
    }

    pub fn briefs(&self) -> Vec<String> {
        self.0.iter().map(brief).collect()
    }

    /// The paths of the events of one kind, in order.
    pub fn paths(&self, kind: &str) -> Vec<&str> {
        self.0
            .iter()
            .filter(|event| brief(event).ends_with(&format!(" {kind}")))
            .map(|event| event.path.as_str())
            .collect()
    }

    pub fn model_results(&self) -> Vec<&LlmResult> {
        let results = self.0.iter().filter_map(|event| match &event.kind {
            Some(Kind::LlmResult(result)) => Some(&**result),
            _ => None,
        });
        results.collect()
    }

    pub fn result_of(&self, path: &str) -> &ThreadResult {
        let ended = self.0.iter().find_map(|event| match &event.kind {
            Some(Kind::Ended(ended)) if event.path == path => ended.result.as_deref(),
            _ => None,
        });
        ended.unwrap_or_else(|| panic!("{path} did not end: {:#?}", self.briefs()))
    }

    pub fn result(&self) -> &ThreadResult {
        self.result_of(&self.0.last().unwrap().path)
    }

    #[track_caller]
    pub fn ended(&self, outcome: Outcome) -> &ThreadResult {
        assert_eq!(self.result().outcome(), outcome, "{:#?}\n{:#?}", self.result(), self.briefs());
        self.result()
    }

    pub fn check_promises(&self) {
        let mut live: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        // By the thread that began the conversation, since they move with it in a handoff.
        let mut steers: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        let mut starters: BTreeMap<&str, &str> = BTreeMap::new();
        let mut usage = Usage::default();
        for (event, seq) in self.0.iter().zip(1..) {
            assert_eq!(event.seq, seq, "events are numbered from 1 without gaps");
            let path = event.path.as_str();
            let kind = event.kind.as_ref().unwrap();
            if let Kind::Spawned(spawned) = kind {
                starters.insert(path, if spawned.handoff { starters[path.rsplit_once('/').unwrap().0] } else { path });
                assert_eq!(
                    path.rsplit_once('/').is_some_and(|(parent, _)| live.contains_key(parent)),
                    seq > 1,
                    "{path} needs a live parent"
                );
                assert!(live.insert(path, BTreeSet::new()).is_none());
                usage.agent_runs += u32::from(!path.contains("/@review"));
            }
            let open = live.get_mut(path).unwrap_or_else(|| panic!("{} is outside the thread's life", brief(event)));
            let unread = steers.entry(starters[path]).or_default();
            match kind {
                Kind::Steered(_) => assert!(unread.insert(seq)),
                Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_) => {
                    assert!(open.insert(seq))
                }
                Kind::LlmResult(result) => assert!(open.remove(&result.call), "one result for each call"),
                Kind::ToolResult(result) => assert!(open.remove(&result.call), "one result for each call"),
                Kind::StepEnded(result) => assert!(open.remove(&result.step), "one result for each step"),
                Kind::SteerSettled(settled) => assert!(unread.remove(&settled.steer), "one settling for each steer"),
                Kind::Ended(_) => {
                    assert_eq!(live.remove(path), Some(BTreeSet::new()), "{path} ended with a call open");
                    assert!(starters[path] != path || unread.is_empty(), "{path} ended with a steer open");
                    assert!(
                        !live.keys().any(|other| other.starts_with(&format!("{path}/"))),
                        "{path} ended before its children"
                    );
                }
                _ => {}
            }
            match kind {
                _ if path.contains("/@review") => {}
                Kind::LlmCall(call) => usage.llm_calls += u32::from(!call.repeat),
                Kind::LlmResult(result) if result.reused => usage.llm_calls -= 1,
                Kind::LlmResult(result) => {
                    usage.input_tokens += result.input_tokens;
                    usage.output_tokens += result.output_tokens;
                    usage.cost_micro_usd += result.cost_micro_usd;
                }
                _ => {}
            }
        }
        assert!(live.is_empty(), "these never ended: {live:?}");
        assert_eq!(
            self.result().usage,
            Some(Usage { delegations: usage.agent_runs - 1, ..usage }),
            "usage is what the log shows"
        );
    }
}
