//! What is wrong with a config, and how it is shown.

use std::collections::BTreeSet;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use regex::Regex;

use super::positions::Spot;
use crate::proto::ErrorDetail;
use crate::util::text::{clip, counted};

/// One error or warning, at a place in a file. `Display` shows the line, with a caret.
#[derive(Clone, Debug)]
pub struct Problem {
    weight: Weight,
    file: PathBuf,
    spot: Spot,
    /// The line that `spot` is on.
    quoted: Option<String>,
    detail: ErrorDetail,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Weight {
    Error,
    Warning,
    /// A warning that a setting of another program has no effect here. A real folder has dozens.
    Minor,
    /// An error in a file of another program. That agent or skill is left out, and the rest of the folder loads.
    LeftOut(String),
}

impl Problem {
    pub(super) fn new(file: &Path, spot: Spot, line: Option<&str>, detail: ErrorDetail) -> Self {
        Self { weight: Weight::Error, file: file.to_owned(), spot, quoted: line.map(without_secrets), detail }
    }

    /// An error about a file or folder as a whole, with no line to quote.
    pub(super) fn with_file(file: &Path, detail: ErrorDetail) -> Self {
        Self::new(file, Spot::START, None, detail)
    }

    pub(crate) fn into_warning(self) -> Self {
        Self { weight: Weight::Warning, ..self }
    }

    pub(super) fn into_minor(self) -> Self {
        Self { weight: Weight::Minor, ..self }
    }

    /// Makes an error a warning that the agent or skill `name` is left out.
    pub(super) fn leaving_out(self, name: &str) -> Self {
        if self.is_error() { Self { weight: Weight::LeftOut(name.to_owned()), ..self } } else { self }
    }

    /// False for a warning.
    pub fn is_error(&self) -> bool {
        self.weight == Weight::Error
    }

    /// The stable word for the kind of problem.
    pub fn code(&self) -> &str {
        &self.detail.r#type
    }

    /// What is wrong, for people.
    pub fn message(&self) -> &str {
        &self.detail.msg
    }

    /// The file, and the line and column from 1.
    pub fn place(&self) -> (&Path, usize, usize) {
        (&self.file, self.spot.line, self.spot.column)
    }
}

/// Masks the rest of the line after a key that may hold a secret. Characters become `*`, so columns do not move.
fn without_secrets(line: &str) -> String {
    // These words mark a secret anywhere in a name. The others do only at its end, so that `max_tokens` is shown.
    const ANYWHERE: &str = r"(?:secret|password|url|api[\w.-]*key|key[\w.-]*api|--[\w-]*(?:key|token))[\w-]*\W";
    const AT_THE_END: &str = r#"(?:key|token|authorization)["']?\s*[:=]|\bkey\s"#;
    static SECRET_NAME: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(&format!("(?i){ANYWHERE}|{AT_THE_END}")).expect("a valid pattern"));

    let (shown, secret) = line.split_at(SECRET_NAME.find(line).map_or(line.len(), |name| name.end()));
    format!("{shown}{}", secret.replace(|c: char| c != ' ', "*"))
}

impl fmt::Display for Problem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let ErrorDetail { loc, r#type: code, msg, hint } = &self.detail;
        let title =
            if loc.is_empty() || msg.contains(&format!("`{loc}`")) { msg.clone() } else { format!("{loc}: {msg}") };
        let level = if self.is_error() { Level::ERROR } else { Level::WARNING };
        let line = self.quoted.as_deref().unwrap_or_default();
        let path = self.file.display().to_string();
        let byte = |column: usize| line.char_indices().nth(column - 1).map_or(line.len(), |(byte, _)| byte);
        let span = byte(self.spot.column)..byte(self.spot.column + self.spot.width);
        let title = level.primary_title(title).id(code);
        let mut report = match self.quoted {
            Some(_) => {
                let snippet = Snippet::source(line).line_start(self.spot.line).path(path);
                title.element(snippet.annotation(AnnotationKind::Primary.span(span)))
            }
            None => title.element(annotate_snippets::Origin::path(path).line(1).char_column(1)),
        };
        if !hint.is_empty() {
            report = report.element(Level::HELP.message(hint));
        }
        if let Weight::LeftOut(name) = &self.weight {
            report = report.element(Level::NOTE.message(format!("`{name}` is left out")));
        }
        out.write_str(&Renderer::plain().render(&[report]))
    }
}

/// Everything that is wrong with a config, in file order.
#[derive(Clone, Debug, Default)]
pub struct Problems(Vec<Problem>);

impl Problems {
    /// Errors and warnings alike.
    pub fn iter(&self) -> impl Iterator<Item = &Problem> {
        self.0.iter()
    }

    pub(crate) fn push(&mut self, problem: Problem) {
        let at = self.0.partition_point(|earlier| earlier.place() <= problem.place());
        self.0.insert(at, problem);
    }

    pub(crate) fn extend(&mut self, problems: impl IntoIterator<Item = Problem>) {
        problems.into_iter().for_each(|problem| self.push(problem));
    }

    pub(super) fn into_vec(self) -> Vec<Problem> {
        self.0
    }

    pub(crate) fn has_errors(&self) -> bool {
        self.iter().any(Problem::is_error)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Makes errors again of those for which an agent or a skill was left out.
    pub(crate) fn insist_on_every_file(&mut self) {
        self.insist_on(|_| true);
    }

    /// As `insist_on_every_file`, for the names that are needed.
    pub(super) fn insist_on(&mut self, is_needed: impl Fn(&str) -> bool) {
        for problem in &mut self.0 {
            if matches!(&problem.weight, Weight::LeftOut(name) if is_needed(name)) {
                problem.weight = Weight::Error;
            }
        }
    }

    /// For a command that starts runs: the problems of another program's files take one line between them.
    pub(crate) fn in_brief(&self) -> String {
        let mut in_full = Self::default();
        let mut left_out = BTreeSet::new();
        let mut minor = 0;
        for problem in self.iter() {
            match &problem.weight {
                Weight::Error | Weight::Warning => in_full.0.push(problem.clone()),
                Weight::Minor => minor += 1,
                Weight::LeftOut(name) => drop(left_out.insert(format!("`{name}`"))),
            }
        }
        let names = clip(&Vec::from_iter(left_out).join(", "), 300);
        let findings = [
            (!names.is_empty()).then(|| format!("left out: {names}")),
            (minor > 0).then(|| format!("{} with no effect here", counted(minor, "setting"))),
        ];
        let findings = Vec::from_iter(findings.into_iter().flatten()).join("; ");
        let line = format!("warning: Claude Code files: {findings}. `tenter lint` has the details.");
        match (in_full.is_empty(), findings.is_empty()) {
            (_, true) => in_full.to_string(),
            (true, false) => line,
            (false, false) => format!("{in_full}\n{line}"),
        }
    }
}

impl FromIterator<Problem> for Problems {
    fn from_iter<T: IntoIterator<Item = Problem>>(found: T) -> Self {
        let mut problems = Self::default();
        problems.extend(found);
        problems
    }
}

impl fmt::Display for Problems {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|problem| write!(out, "{problem}\n\n"))?;
        let errors = self.iter().filter(|problem| problem.is_error()).count();
        write!(out, "{}, {}", counted(errors, "error"), counted(self.0.len() - errors, "warning"))
    }
}

impl std::error::Error for Problems {}
