//! Reads agents in Claude Code's format. An agent is never loaded without a restriction that its file has.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::authority::Sandbox;
use super::budget::BudgetSettings;
use super::parsed::ParsedConfig;
use super::problem::{Problem, Problems};
use super::profile::{Profile, ProfileSource};
use super::source::Source;
use crate::data::shape::Findings;
use crate::failure::detail;
use crate::util::text::{close_matches, did_you_mean, first_chars};

const FIELDS: [&str; 12] = [
    "name",
    "description",
    "tools",
    "disallowedTools",
    "model",
    "permissionMode",
    "maxTurns",
    "skills",
    "effort",
    "isolation",
    "hooks",
    "disabled",
];
/// The values of `permissionMode` that Tenter can honour.
const MODES: [&str; 6] = ["default", "manual", "acceptEdits", "auto", "bypassPermissions", "plan"];
const MAX_TOOLS: usize = 500;
/// Claude Code's name for each tool, and Tenter's.
const TOOLS: [(&str, &str); 9] = [
    ("Read", "read_file"),
    ("Write", "write_file"),
    ("Edit", "edit_file"),
    ("MultiEdit", "edit_file"),
    ("Glob", "list_files"),
    ("LS", "list_files"),
    ("Grep", "grep"),
    ("Bash", "shell"),
    ("Skill", "load_skill"),
];

impl ParsedConfig {
    /// Loads an agent that is a single Markdown file, and returns its name. `None` if the file is not an agent, is
    /// disabled, or has an error, for which it is left out.
    pub(super) fn read_flat_agent(&mut self, path: &Path) -> Option<String> {
        let mut name = agent_name(&path.file_stem().unwrap_or_default().to_string_lossy());
        let mut problems = Problems::default();
        let read = self.flat_agent(path, &mut name, &mut problems).filter(|_| !problems.has_errors());
        self.problems.extend(problems.into_vec().into_iter().map(|problem| problem.leaving_out(&name)));
        let (profile, source) = read?;
        self.definition.profiles.insert(name.clone(), Arc::new(profile));
        self.agent_sources.insert(name.clone(), source);
        Some(name)
    }

    /// `name` is the file's, and becomes the one in the frontmatter if there is one.
    fn flat_agent(&self, path: &Path, name: &mut String, problems: &mut Problems) -> Option<(Profile, Source)> {
        let as_saved = Source::read(path).map_err(|problem| problems.push(*problem)).ok()?;
        let mut source = Source::new(path, &with_examples_indented(as_saved.text()));
        if !source.text().lines().any(|line| line.trim_end() == "---") || source.text().trim_start().starts_with('#') {
            let ignored = detail("", "not_an_agent", "this has no frontmatter, and is not loaded");
            // Such folders hold documentation too.
            let was_meant = source.text().lines().any(|line| line.starts_with("description:"));
            let ignored = Problem::with_file(path, ignored);
            problems.push(if was_meant { ignored.into_warning() } else { ignored.into_minor() });
            return None;
        }
        let fields = source.frontmatter(problems).filter(|fields| fields["disabled"] != true)?;
        let mut found = Findings::default();
        if let Some(written) = fields["name"].as_str() {
            *name = agent_name(written);
            if name != written {
                found.warnings.push(detail("name", "invalid_name", format!("the agent is named `{name}` here")));
            }
        }
        let mut profile = self.flat_profile(name, &fields, &mut found);
        profile.instructions.insert_str(0, source.body());
        if self.definition.profiles.contains_key(name) {
            found.errors.push(detail("name", "duplicate_name", format!("another agent is named `{name}`")));
        }
        problems.extend(found.errors.into_iter().map(|wrong| source.problem(wrong)));
        problems.extend(found.warnings.into_iter().map(|doubtful| source.problem(doubtful).into_minor()));
        Some((profile, source))
    }

    fn flat_profile(&self, name: &str, fields: &Json, found: &mut Findings) -> Profile {
        if !name.contains(|letter: char| letter.is_ascii_alphanumeric()) {
            found.errors.push(detail("name", "string_pattern_mismatch", "a name needs a Latin letter or a digit"));
        }
        check_keys(fields, found);
        check_restrictions(fields, found);
        let max_llm_calls = fields["maxTurns"].as_u64().and_then(|turns| turns.try_into().ok());
        if max_llm_calls.is_none() && !fields["maxTurns"].is_null() {
            found.errors.push(detail("maxTurns", "int_parsing", "expected a whole number"));
        }

        let allowed = tools_in(fields, "tools", found).map(|named| [named, vec!["read_value".to_owned()]].concat());
        let refused = tools_in(fields, "disallowedTools", found).into_iter().flatten().map(|tool| format!("!{tool}"));
        let tools: Vec<String> = allowed.unwrap_or_else(|| vec!["*".to_owned()]).into_iter().chain(refused).collect();
        let mut preloaded = String::new();
        for skill in list_in(&fields["skills"]).unwrap_or_default() {
            match self.definition.guides.get(&skill) {
                Some(guide) => preloaded += &format!("\n\n{}", guide.body),
                None => found.warnings.push(detail("skills", "unknown_skill", format!("there is no skill `{skill}`"))),
            }
        }
        Profile {
            name: name.to_owned(),
            kind: "llm".into(),
            description: fields["description"].as_str().unwrap_or_default().to_owned(),
            model: fields["model"]
                .as_str()
                .filter(|model| self.definition.llm.models.contains_key(*model))
                .map(str::to_owned),
            reasoning: fields["effort"].as_str().map(str::to_owned),
            tools: Some(tools),
            sandbox: (fields["permissionMode"] == "plan").then_some(Sandbox::ReadOnly),
            budget: BudgetSettings { max_llm_calls, ..BudgetSettings::default() },
            instructions: preloaded,
            origin: ProfileSource::ClaudeCode,
            ..Profile::default()
        }
    }
}

/// An unknown key is a warning. One that may be a misspelt restriction is an error.
fn check_keys(fields: &Json, found: &mut Findings) {
    let keys = fields.as_object().into_iter().flat_map(|fields| fields.keys());
    for key in keys.filter(|key| !FIELDS.contains(&key.as_str())).take(100) {
        let unknown = detail(key, "extra_forbidden", format!("`{key}` has no effect"));
        if key.to_lowercase().contains("tool") || close_matches(key, &FIELDS).first() == Some(&"tools") {
            found.errors.push(unknown.hinting("did you mean `tools` or `disallowedTools`?"));
        } else if ["permissionmode", "hooks", "hook"].contains(&key.to_lowercase().replace(['-', '_'], "").as_str()) {
            found.errors.push(unknown.hinting("did you mean `permissionMode` or `hooks`?"));
        } else {
            found.warnings.push(unknown.hinting(did_you_mean(key, FIELDS).unwrap_or_default()));
        }
    }
}

fn check_restrictions(fields: &Json, found: &mut Findings) {
    let mut cannot_honour = |key: &str, hint: &str| {
        let message = "this would restrict the agent, and Tenter cannot honour it";
        found.errors.push(detail(key, "unsupported_restriction", message).hinting(hint));
    };
    let mode = &fields["permissionMode"];
    if !mode.is_null() && !MODES.contains(&mode.as_str().unwrap_or_default()) {
        cannot_honour("permissionMode", "use `tools`, or `policy.ask` in fabric.md");
    }
    if !fields["hooks"].is_null() && fields["hooks"] != serde_json::json!({}) {
        cannot_honour("hooks", "use `policy` and `acceptance.checks` in fabric.md");
    }
    if !fields["isolation"].is_null() && fields["isolation"] != "worktree" {
        cannot_honour("isolation", "every agent that writes has a copy of its own, as with `worktree`");
    }
}

/// `written` with `-` for each character that a thread's path cannot hold.
fn agent_name(written: &str) -> String {
    let is_kept = |letter: char| letter.is_ascii_alphanumeric() || "_-.".contains(letter);
    first_chars(written.trim(), 64).replace(|letter| !is_kept(letter), "-")
}

/// The items of a YAML list, or of one string that is separated by commas or spaces. `None` if a bracket is not closed.
fn list_in(value: &Json) -> Option<Vec<String>> {
    let text = match value {
        Json::String(text) => text.replace(" (", "("),
        Json::Array(items) => return items.iter().map(|item| Some(item.as_str()?.trim().to_owned())).collect(),
        _ => return None,
    };
    // A tool's arguments may hold either, as in `Agent(a, b)`.
    let mut depth = 0_usize;
    let separates = |letter: char| {
        depth = (depth + usize::from(letter == '(')).saturating_sub(usize::from(letter == ')'));
        depth == 0 && (letter == ',' || letter.is_whitespace())
    };
    let items = text.split(separates).filter(|item| !item.is_empty()).map(str::to_owned).collect();
    (depth == 0).then_some(items)
}

/// The tools that `key` lists, under Tenter's names. `None` if it is not set.
fn tools_in(fields: &Json, key: &str, found: &mut Findings) -> Option<Vec<String>> {
    let listed = list_in(Some(&fields[key]).filter(|value| !value.is_null())?).unwrap_or_else(|| {
        found.errors.push(detail(key, "list_type", "expected names with commas between them, or a list"));
        Vec::new()
    });
    let mut mapped = Vec::new();
    if listed.len() > MAX_TOOLS {
        found.errors.push(detail(key, "too_long", format!("must have at most {MAX_TOOLS} entries")));
    }
    for written in listed.iter().take(MAX_TOOLS).filter(|written| !written.is_empty()) {
        let (name, scope) =
            written.split_once('(').map_or((written.as_str(), "*)"), |(name, scope)| (name.trim(), scope));
        let own = super::authority::BUILT_IN_TOOLS.into_iter().map(|tool| (tool, tool));
        match TOOLS.into_iter().chain(own).find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)) {
            // In Claude Code too, to refuse some of a tool's calls here takes away the whole tool.
            Some((_, ours)) if scope == "*)" || key == "disallowedTools" => mapped.push(ours.to_owned()),
            Some(_) => {
                let scoped = detail(
                    key,
                    "unsupported_restriction",
                    format!("Tenter cannot limit a tool by its arguments, as in `{written}`"),
                );
                found
                    .errors
                    .push(scoped.hinting("allow or refuse the whole tool, or list it under `policy.ask` in fabric.md"));
            }
            // It may be a garbled name of a tool that the agent must not have.
            None if key == "disallowedTools"
                && name.contains(|letter: char| !letter.is_ascii_alphanumeric() && !"_-.*".contains(letter)) =>
            {
                found.errors.push(detail(key, "value_error", format!("`{name}` is not the name of a tool")));
            }
            None if name.starts_with("mcp__") && name.matches("__").count() == 1 => mapped.push(format!("{name}__*")),
            None if name.starts_with("mcp__") || name == "*" => mapped.push(name.to_owned()),
            None => found.warnings.push(detail(key, "unknown_tool", format!("Tenter has no tool like `{name}`"))),
        }
    }
    Some(mapped)
}

/// Indents the lines that continue a `description`, so that they parse as YAML. Claude Code's descriptions often go on
/// unindented, with example dialogues. A line that could be a field is never indented, so no restriction is lost.
fn with_examples_indented(text: &str) -> String {
    let is_field = |key: &str| {
        let could_restrict =
            key.to_lowercase().contains("tool") || FIELDS.iter().any(|field| field.eq_ignore_ascii_case(key));
        let is_speaker = ["user", "assistant"].contains(&key) || key.starts_with(char::is_uppercase);
        super::resources::plain_name(key) == key && (could_restrict || !is_speaker)
    };
    let mut fences = 0;
    let mut in_description = false;
    let indented = |line: &str| {
        let key =
            line.split_once(':').map(|(key, _)| key.trim_end().trim_matches(['"', '\''])).filter(|key| is_field(key));
        fences += usize::from(line.trim_end() == "---");
        let runs_on = in_description && fences == 1 && key.is_none() && !line.starts_with([' ', '#']);
        in_description = key.map_or(in_description, |key| key == "description");
        // To YAML, a bare `*` begins an alias.
        let line = if fences == 1 && line.trim_end() == "tools: *" { "tools: '*'" } else { line };
        format!("{}{line}\n", if runs_on { "  " } else { "" })
    };
    text.lines().map(indented).collect()
}
