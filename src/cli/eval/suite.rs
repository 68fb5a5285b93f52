//! Reading a file of cases, and checking it against a config, so that a mistake is found before a model is paid.

use std::collections::{BTreeMap, HashSet};
use std::path::Path;

use regex::Regex;

use super::cases::{
    Case, CasesFile, Expect, Input, MessageTerms, Setting, Stub, empty_expectations, expand_short_forms,
};
use crate::agents::unknown_tool;
use crate::cli::inputs::read_file;
use crate::data::shape::schema_of;
use crate::fabric::{LOOP_TOOLS, ParsedConfig, Problems, Source, without_ordinals};
use crate::failure::detail;
use crate::proto::{ErrorDetail, Value};
use crate::run::fits;
use crate::runtime::Rejection;
use crate::util::text::suggest;

pub struct Suite {
    pub file: CasesFile,
    source: Source,
}

/// Finds the problems of a file. Those that take a config are found only if there is one.
struct Checker<'a> {
    suite: &'a Suite,
    config: Option<&'a ParsedConfig>,
    found: Vec<ErrorDetail>,
}

impl Suite {
    pub fn read(path: &Path) -> Result<Self, Problems> {
        match Source::read(path) {
            Ok(source) => Self::parse(source),
            Err(problem) => Err(Problems::from_iter([*problem])),
        }
    }

    pub fn parse(mut source: Source) -> Result<Self, Problems> {
        let mut problems = Problems::default();
        let file = source.yaml(&mut problems).and_then(|mut yaml| {
            for loc in empty_expectations(&yaml, "", false) {
                let empty = detail(loc, "missing", "it has no value, so it would check nothing");
                problems.push(source.problem(empty.hinting("a text that begins with `#` must be in quotes")));
            }
            expand_short_forms(&mut yaml);
            source.typed(yaml, &schema_of::<CasesFile>(), &mut problems)
        });
        let Some(file) = file else { return Err(problems) };
        let suite = Self { file, source };
        problems.extend(suite.problems(None).iter().cloned());
        if problems.has_errors() { Err(problems) } else { Ok(suite) }
    }

    pub fn check(&self, config: &ParsedConfig) -> Result<(), Problems> {
        let problems = self.problems(Some(config));
        if problems.has_errors() { Err(problems) } else { Ok(()) }
    }

    fn problems(&self, config: Option<&ParsedConfig>) -> Problems {
        let mut checker = Checker { suite: self, config, found: Vec::new() };
        checker.setting("defaults", &self.file.defaults);
        let mut names = HashSet::new();
        for (i, case) in self.file.cases.iter().enumerate() {
            if !names.insert(&case.name) {
                checker.wrong(format!("cases.{i}.name"), "an earlier case has this name", "give each its own");
            }
            checker.case(&format!("cases.{i}"), case);
        }
        let is_news = |found: &ErrorDetail| !self.source.is_spoiled(&found.loc);
        checker.found.into_iter().filter(is_news).map(|found| self.source.problem(found)).collect()
    }

    pub fn path(&self) -> &Path {
        &self.source.path
    }

    pub fn source(&self) -> &Source {
        &self.source
    }

    /// The values of a message's inputs. A file's path is relative to the file of cases.
    pub fn inputs(&self, message: &MessageTerms, max_bytes: usize) -> anyhow::Result<BTreeMap<String, Value>> {
        message.inputs.iter().map(|(name, input)| Ok((name.clone(), self.value_of(input, max_bytes)?))).collect()
    }

    fn value_of(&self, input: &Input, max_bytes: usize) -> anyhow::Result<Value> {
        match input {
            Input { file: Some(file), text: None, json: None } => {
                read_file(&self.path().with_file_name("").join(file), max_bytes)
            }
            Input { file: None, text: Some(text), json: None } => Ok(Value::text(text)),
            Input { file: None, text: None, json: Some(json) } => Ok(Value::json(json)),
            _ => anyhow::bail!("give one of `file`, `text` and `json`"),
        }
    }

    pub fn has_rubric(&self) -> bool {
        let has_one = |case: &Case| {
            case.conversation
                .iter()
                .map(|message| &message.terms)
                .chain([&case.message])
                .any(|terms| terms.expect.rubric.is_some())
        };
        self.file.cases.iter().any(has_one)
    }
}

impl Checker<'_> {
    fn wrong(&mut self, loc: String, message: impl std::fmt::Display, hint: impl std::fmt::Display) {
        self.found.push(detail(loc, "value_error", message).hinting(hint));
    }

    fn case(&mut self, loc: &str, case: &Case) {
        self.setting(loc, &case.setting);
        let MessageTerms { goal, inputs, checks, criteria, output_schema, answers, expect } = &case.message;
        if case.conversation.is_empty() {
            if !self.suite.source.is_spoiled(&format!("{loc}.conversation")) {
                self.message(loc, &case.message);
            }
            return;
        }
        let of_one_message = [
            ("goal", goal.is_some()),
            ("inputs", !inputs.is_empty()),
            ("checks", !checks.is_empty()),
            ("criteria", !criteria.is_empty()),
            ("output_schema", output_schema.is_some()),
            ("answers", answers.is_some()),
        ];
        for (key, _) in of_one_message.into_iter().filter(|(_, is_set)| *is_set) {
            self.wrong(format!("{loc}.{key}"), "the case has a `conversation`", "move this to one of its messages");
        }
        if expect.outcome.is_some() && case.conversation.last().is_some_and(|last| last.terms.expect.outcome.is_some())
        {
            self.wrong(format!("{loc}.expect.outcome"), "the last message has an `outcome` too", "keep one of them");
        }
        self.expect(&format!("{loc}.expect"), expect);
        for (i, message) in case.conversation.iter().enumerate() {
            self.message(&format!("{loc}.conversation.{i}"), &message.terms);
            self.stubs(&format!("{loc}.conversation.{i}"), &message.stubs);
        }
    }

    fn message(&mut self, loc: &str, message: &MessageTerms) {
        if message.goal.as_ref().is_none_or(|goal| goal.trim().is_empty()) {
            self.wrong(format!("{loc}.goal"), "`goal` is required", "it is what the user says");
        }
        for (name, input) in &message.inputs {
            let read = self.config.map(|config| self.suite.value_of(input, config.limits.value_bytes.0));
            if let Some(Err(why)) = read {
                let hint =
                    input.file.as_ref().map(|_| "a path is relative to this file; for a text, write {text: ...}");
                self.wrong(format!("{loc}.inputs.{name}"), format!("{why:#}"), hint.unwrap_or_default());
            }
        }
        self.expect(&format!("{loc}.expect"), &message.expect);
    }

    fn setting(&mut self, loc: &str, setting: &Setting) {
        self.stubs(loc, &setting.stubs);
        for (i, pattern) in setting.approve.iter().flatten().enumerate() {
            self.tool(format!("{loc}.approve.{i}"), pattern.trim_start_matches('!'));
        }
        let Some(ParsedConfig { definition, .. }) = self.config else { return };
        if let Some(Err(Rejection::ProfileNotFound { name, hint })) =
            setting.profile.as_ref().map(|name| Rejection::check_profile(definition, name))
        {
            self.wrong(format!("{loc}.profile"), format!("there is no agent `{name}`"), hint);
        }
        let declared = definition.variables();
        for name in setting.variables.keys().filter(|name| !declared.contains(name)) {
            let unknown = detail(format!("{loc}.variables.{name}"), "invalid_name", "no agent declares this variable");
            self.found.push(unknown.hinting(suggest(name, &declared)));
        }
    }

    fn stubs(&mut self, loc: &str, stubs: &[Stub]) {
        for (i, Stub { tool, agent, result, error, denied, .. }) in stubs.iter().enumerate() {
            let loc = format!("{loc}.stubs.{i}");
            let given = [("result", result.is_some()), ("error", error.is_some()), ("denied", denied.is_some())];
            let is_given =
                |(key, is_set): &&(&str, bool)| *is_set || self.suite.source.is_spoiled(&format!("{loc}.{key}"));
            if given.iter().filter(is_given).count() != 1 {
                self.wrong(loc.clone(), "give one of `result`, `error` and `denied`", "");
            }
            self.agent(format!("{loc}.agent"), agent.as_deref());
            if tool.contains('*') {
                self.wrong(format!("{loc}.tool"), "a stub is for one tool", "write its whole name");
            } else if LOOP_TOOLS.contains(&tool.as_str()) && !self.is_workers_tool(tool) {
                self.wrong(
                    format!("{loc}.tool"),
                    format!("`{tool}` cannot have a stub"),
                    "stub the tools that its agent calls",
                );
            } else {
                self.tool(format!("{loc}.tool"), tool);
            }
        }
    }

    /// Whether a worker offers a tool of this name. With no config, that cannot be ruled out.
    fn is_workers_tool(&self, tool: &String) -> bool {
        self.config.is_none_or(|config| config.definition.workers.values().any(|pool| pool.tools.contains(tool)))
    }

    fn expect(&mut self, loc: &str, expect: &Expect) {
        for (i, pattern) in expect.output.matches.iter().enumerate() {
            if let Err(why) = Regex::new(pattern) {
                let why = why.to_string();
                let why = why.lines().last().unwrap_or_default().trim_start_matches("error: ");
                let hint = "for plain words, use `contains`";
                self.wrong(format!("{loc}.output.matches.{i}"), format!("it is no regular expression: {why}"), hint);
            }
        }
        for (list, patterns) in expect.tool_calls.lists() {
            for (i, pattern) in patterns.iter().enumerate() {
                self.tool(format!("{loc}.tool_calls.{list}.{i}.tool"), &pattern.tool);
                self.agent(format!("{loc}.tool_calls.{list}.{i}.agent"), pattern.agent.as_deref());
            }
        }
    }

    /// `pattern` is of a profile, or of a path.
    fn agent(&mut self, loc: String, pattern: Option<&str>) {
        let Some((pattern, config)) = pattern.zip(self.config) else { return };
        let agents = || config.definition.profiles.keys().filter(|name| !name.starts_with('@'));
        let path = without_ordinals(pattern);
        if let Some(unknown) = path.split('/').find(|part| !agents().any(|name| fits(part, name))) {
            self.wrong(loc, format!("there is no agent `{unknown}`"), suggest(unknown, agents()));
        }
    }

    /// A misspelt name under `never` would pass for ever.
    fn tool(&mut self, loc: String, pattern: &str) {
        self.found.extend(self.config.and_then(|config| unknown_tool(&loc, pattern, config, &LOOP_TOOLS)));
    }
}
