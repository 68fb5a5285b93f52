//! The results of cases: for people, as JSON, and as JUnit XML.

use std::io::{self, Write};
use std::time::Duration;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde::Serialize;

use super::play::Played;
use crate::cli::compare::Comparison;
use crate::cli::terminal::{fitted, harmless};
use crate::proto::Usage;
use crate::util::text::counted;

/// It is also the line that `--json` prints. Its usage is the whole of the case's messages, whoever answered.
#[derive(Serialize)]
pub struct CaseResult {
    pub name: String,
    pub passed: bool,
    failures: Vec<String>,
    notes: Vec<String>,
    output: String,
    seconds: f64,
    run_ids: Vec<String>,
    llm_calls: u32,
    tokens: u64,
    cost_usd: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub baseline: Option<Box<BaselineResult>>,
    #[serde(skip)]
    paid: Usage,
    #[serde(skip)]
    reused_calls: u32,
}

#[derive(Serialize)]
pub struct BaselineResult {
    #[serde(flatten)]
    pub result: CaseResult,
    /// For each message that was sent under both configs.
    pub comparisons: Vec<Comparison>,
}

impl CaseResult {
    pub fn of(name: &str, played: &Played) -> Self {
        let usage = played.runs.iter().map(|run| run.log.full_price()).fold(Usage::default(), Usage::plus);
        Self {
            name: name.to_owned(),
            passed: played.failures.is_empty(),
            failures: played.failures.clone(),
            notes: played.notes.clone(),
            output: played.runs.last().map(|last| last.output.clone()).unwrap_or_default(),
            seconds: played.duration.as_secs_f64(),
            run_ids: played.runs.iter().map(|run| run.log.run_id().to_owned()).collect(),
            llm_calls: usage.llm_calls,
            tokens: usage.tokens(),
            cost_usd: usage.cost_usd(),
            baseline: None,
            paid: played.paid,
            reused_calls: played.reused_calls,
        }
    }

    /// A line that begins with `count`, and below it the failures and what differs from the baseline.
    pub fn described(&self, count: &str, names_runs: bool) -> String {
        let verdict = if self.passed { "ok    " } else { "FAILED" };
        let against_baseline =
            self.baseline.as_ref().map_or("", |baseline| match (baseline.result.passed, self.passed) {
                (true, false) => ", passed in the baseline",
                (false, true) => ", failed in the baseline",
                _ if baseline.comparisons.iter().all(Comparison::is_empty) => ", as in the baseline",
                _ => ", not as in the baseline",
            });
        let line = format!("{count} {verdict} {} ({:.1} s{against_baseline})", fitted(&self.name, 200), self.seconds);
        let mut details = self.failures.clone();
        details.extend(self.notes.iter().map(|note| format!("note: {note}")));
        if let Some(BaselineResult { result: before, comparisons }) = self.baseline.as_deref() {
            let sections = (1..).zip(comparisons).flat_map(|(number, comparison)| {
                let prefix = if comparisons.len() > 1 { format!("message {number}: ") } else { String::new() };
                comparison.sections().into_iter().map(move |section| format!("{prefix}{section}"))
            });
            details.extend(sections);
            if (before.llm_calls, before.tokens) != (self.llm_calls, self.tokens) {
                details.push(format!("Before: {}. After: {}.", before.usage(), self.usage()));
            }
        }
        details.extend((names_runs && !details.is_empty()).then(|| format!("runs: {}", self.run_ids.join(" "))));
        details.iter().flat_map(|detail| detail.lines()).fold(line, |text, line| format!("{text}\n    {line}"))
    }

    fn usage(&self) -> String {
        described_usage(self.llm_calls, self.tokens, self.cost_usd)
    }
}

fn described_usage(llm_calls: u32, tokens: u64, cost_usd: f64) -> String {
    let cost = if cost_usd > 0.0 { format!(", ${cost_usd:.4}") } else { String::new() };
    format!("{}, {}{cost}", counted(llm_calls as usize, "model call"), counted(tokens as usize, "token"))
}

pub fn summary(results: &[CaseResult], duration: Duration) -> String {
    let passed = results.iter().filter(|result| result.passed).count();
    let baselines = || results.iter().filter_map(|result| Some((&result.baseline.as_ref()?.result, result)));
    let all = || results.iter().chain(baselines().map(|(before, _)| before));
    let paid = all().map(|result| result.paid).fold(Usage::default(), Usage::plus);
    let reused = all().map(|result| result.reused_calls as usize).sum();
    let mut text = format!(
        "{passed} passed, {} failed, in {:.1} s. Paid for: {}. Reused: {}.",
        results.len() - passed,
        duration.as_secs_f64(),
        described_usage(paid.llm_calls, paid.tokens(), paid.cost_usd()),
        counted(reused, "recorded answer"),
    );
    if baselines().next().is_some() {
        let count =
            |was: bool| baselines().filter(|(before, after)| before.passed == was && after.passed != was).count();
        text += &format!("\nAgainst the baseline: {} fixed, {} broken.", count(false), count(true));
    }
    text
}

pub fn write_junit(out: impl Write, suite: &str, results: &[CaseResult], duration: Duration) -> io::Result<()> {
    let suite = harmless(suite);
    let totals = [
        ("name", suite.clone()),
        ("tests", results.len().to_string()),
        ("failures", results.iter().filter(|result| !result.passed).count().to_string()),
        ("errors", "0".to_owned()),
        ("time", format!("{:.3}", duration.as_secs_f64())),
    ];
    let totals = || totals.iter().map(|(name, value)| (*name, value.as_str()));
    let mut xml = Writer::new_with_indent(io::BufWriter::new(out), b' ', 2);
    xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    xml.create_element("testsuites").with_attributes(totals()).write_inner_content(|xml| {
        let cases = |xml: &mut Writer<_>| results.iter().try_for_each(|result| write_case(xml, &suite, result));
        xml.create_element("testsuite").with_attributes(totals()).write_inner_content(cases).map(drop)
    })?;
    writeln!(xml.get_mut())?;
    xml.get_mut().flush()
}

fn write_case(xml: &mut Writer<impl Write>, suite: &str, result: &CaseResult) -> io::Result<()> {
    let name = harmless(&result.name);
    let time = format!("{:.3}", result.seconds);
    let case =
        xml.create_element("testcase").with_attributes([("name", &*name), ("classname", suite), ("time", &time)]);
    case.write_inner_content(|xml| {
        if let Some(first) = result.failures.first() {
            let message = harmless(first.lines().next().unwrap_or_default());
            let failure = xml.create_element("failure").with_attribute(("message", &*message));
            failure.write_text_content(BytesText::new(&harmless(&result.failures.join("\n"))))?;
        }
        xml.create_element("system-out").write_text_content(BytesText::new(&harmless(&result.output))).map(drop)
    })
    .map(drop)
}
