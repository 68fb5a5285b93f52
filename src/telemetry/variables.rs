//! The `OTEL_*` variables as the specification reads them: an empty one is unset, a choice may be in any letter case, and
//! a value that is not understood gets a warning and counts as unset.

use std::str::FromStr;

use indexmap::IndexSet;

#[derive(Default)]
pub struct Variables {
    pub warnings: IndexSet<String>,
}

pub fn text(name: &str) -> Option<String> {
    std::env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// The names of an exporter's setting for one signal and for all, in the order in which they count.
pub fn otlp(signal: &str, setting: &str) -> [String; 2] {
    [format!("OTEL_EXPORTER_OTLP_{signal}_{setting}"), format!("OTEL_EXPORTER_OTLP_{setting}")]
}

impl Variables {
    fn ignore(&mut self, name: &str, value: &str, expected: &str) {
        self.warnings.insert(format!("{name}: {value:?} is ignored, since Tenter takes {expected}"));
    }

    fn known(&mut self, name: &str, value: &str, choices: &[&'static str]) -> Option<&'static str> {
        let found = choices.iter().find(|choice| choice.eq_ignore_ascii_case(value.trim())).copied();
        if found.is_none() {
            self.ignore(name, value.trim(), &choices.join(", "));
        }
        found
    }

    pub fn choice(&mut self, name: &str, choices: &[&'static str]) -> Option<&'static str> {
        self.known(name, &text(name)?, choices)
    }

    /// The known items of a comma-separated list. `None` if it has none.
    pub fn choices(&mut self, name: &str, choices: &[&'static str]) -> Option<Vec<&'static str>> {
        let listed = text(name)?;
        let items = listed.split(',').filter(|item| !item.trim().is_empty());
        let known: Vec<_> = items.filter_map(|item| self.known(name, item, choices)).collect();
        Some(known).filter(|known| !known.is_empty())
    }

    pub fn is_true(&mut self, name: &str) -> Option<bool> {
        self.choice(name, &["true", "false"]).map(|word| word == "true")
    }

    /// The first of `names` that holds a number.
    pub fn number<T: FromStr>(&mut self, names: &[impl AsRef<str>]) -> Option<T> {
        names.iter().map(AsRef::as_ref).find_map(|name| {
            let value = text(name)?;
            value.parse().inspect_err(|_| self.ignore(name, &value, "a number of 0 or more")).ok()
        })
    }

    pub fn share(&mut self, name: &str) -> Option<f64> {
        let value = text(name)?;
        let share = value.parse().ok().filter(|share| (0.0..=1.0).contains(share));
        if share.is_none() {
            self.ignore(name, &value, "a number from 0 to 1");
        }
        share
    }

    /// Whether prompts and answers go into spans. Tenter emits no events that could carry them.
    pub fn captures_content(&mut self) -> bool {
        let choices = ["true", "span_only", "span_and_event", "false", "no_content"];
        let choice = self.choice("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", &choices);
        matches!(choice, Some("true" | "span_only" | "span_and_event"))
    }
}
