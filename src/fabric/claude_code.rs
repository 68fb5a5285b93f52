//! Reads agents and skills in Claude Code's format. A setting that restricts an agent is either honoured or an error.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value as Json;

use super::authority::Sandbox;
use super::budget::BudgetSettings;
use super::guide::Guide;
use super::parsed::ParsedConfig;
use super::problem::Problem;
use super::profile::{Profile, ProfileSource};
use super::source::Source;
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::util::text::suggest;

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

#[derive(Default)]
struct Findings {
    errors: Vec<ErrorDetail>,
    warnings: Vec<ErrorDetail>,
}

impl ParsedConfig {
    /// Loads an agent that is a single Markdown file, and returns its name. `None` if the file is unreadable, is not an
    /// agent, or is disabled.
    pub(super) fn read_flat_agent(&mut self, path: &Path) -> Option<String> {
        let mut source = Source::new(path, &with_examples_indented(self.open(path)?.text()));
        if !source.text().lines().any(|line| line.trim_end() == "---") || source.text().trim_start().starts_with('#') {
            let ignored = detail("", "not_an_agent", "this has no frontmatter, and is not loaded");
            self.problems.push(Problem::with_file(path, ignored).into_warning());
            return None;
        }
        let fields = source.frontmatter(&mut self.problems)?;
        let mut found = Findings::default();
        if fields["disabled"] == true {
            return None;
        }
        let stem = path.file_stem().unwrap_or_default().to_string_lossy();
        let mut profile = self.flat_profile(fields["name"].as_str().unwrap_or(&stem), &fields, &mut found);
        profile.instructions.insert_str(0, source.body());
        if self.definition.profiles.contains_key(&profile.name) {
            found.errors.push(detail("name", "duplicate_name", format!("another agent is named `{}`", profile.name)));
        }
        self.problems.extend(found.errors.into_iter().map(|wrong| source.problem(wrong)));
        self.problems.extend(found.warnings.into_iter().map(|doubtful| source.problem(doubtful).into_warning()));
        let name = profile.name.clone();
        self.definition.profiles.entry(name.clone()).or_insert(Arc::new(profile));
        self.agent_sources.entry(name.clone()).or_insert(source);
        Some(name)
    }

    fn flat_profile(&self, name: &str, fields: &Json, found: &mut Findings) -> Profile {
        if super::resources::plain_name(name) != name {
            found.errors.push(detail(
                "name",
                "string_pattern_mismatch",
                "a name is up to 64 letters, digits, `_` and `-`",
            ));
        }
        for key in fields
            .as_object()
            .into_iter()
            .flat_map(|fields| fields.keys())
            .filter(|key| !FIELDS.contains(&key.as_str()))
            .take(100)
        {
            let unknown = detail(key, "extra_forbidden", format!("`{key}` has no effect"));
            let hint = suggest(key, FIELDS);
            // A misspelt `tools` key was meant to restrict the agent, so it is an error and not a warning.
            if key.to_lowercase().contains("tool") || hint.starts_with("did you mean `tools`") {
                found.errors.push(unknown.hinting("did you mean `tools` or `disallowedTools`?"));
            } else {
                found.warnings.push(unknown.hinting(if hint.starts_with("did you") { &*hint } else { "" }));
            }
        }
        let cannot_honour = |key: &str, hint: &str| {
            detail(key, "unsupported_restriction", "this would restrict the agent, and Tenter cannot honour it")
                .hinting(hint)
        };
        let mode = fields["permissionMode"].as_str();
        if !fields["permissionMode"].is_null()
            && !["default", "acceptEdits", "auto", "bypassPermissions", "plan"].contains(&mode.unwrap_or_default())
        {
            found.errors.push(cannot_honour("permissionMode", "use `tools`, or `policy.ask` in fabric.md"));
        }
        if !fields["hooks"].is_null() {
            found.errors.push(cannot_honour("hooks", "use `policy` and `acceptance.checks` in fabric.md"));
        }
        if !fields["isolation"].is_null() && fields["isolation"] != "worktree" {
            found
                .errors
                .push(cannot_honour("isolation", "every agent that writes has a copy of its own, as with `worktree`"));
        }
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
            sandbox: (mode == Some("plan")).then_some(Sandbox::ReadOnly),
            budget: BudgetSettings { max_llm_calls, ..BudgetSettings::default() },
            instructions: preloaded,
            origin: ProfileSource::ClaudeCode,
            ..Profile::default()
        }
    }

    pub(super) fn add_guide(&mut self, folder_name: &str, fields: &Json, source: &Source) {
        match fields["description"].as_str() {
            None => self.problems.push(source.problem(detail(
                "description",
                "missing",
                "`description` is required, and must be text",
            ))),
            // Only a user may invoke such a skill, and Tenter gives users no way to, so it is left out.
            Some(_) if fields["disable-model-invocation"] == true => {}
            Some(description) => {
                let name = fields["name"].as_str().unwrap_or(folder_name);
                let guide = Guide { description: description.to_owned(), body: source.body().to_owned() };
                let folder = source.path.canonicalize().ok().and_then(|file| Some(file.parent()?.to_owned()));
                let folder = folder.filter(|folder| super::load::entries(folder).len() > 1);
                self.skill_folders.extend(folder.map(|folder| (name.to_owned(), folder)));
                if self.definition.guides.insert(name.to_owned(), guide).is_some() {
                    self.problems.push(source.problem(detail(
                        "name",
                        "duplicate_name",
                        format!("another skill is named `{name}`"),
                    )));
                }
            }
        }
    }
}

/// The items of a YAML list, or of one string that is separated by commas or spaces.
fn list_in(value: &Json) -> Option<Vec<String>> {
    let items: Vec<&str> = match value {
        Json::String(text) if !text.contains([',', '(']) => text.split_whitespace().collect(),
        Json::String(text) => text.split(',').collect(),
        Json::Array(items) => items.iter().map(Json::as_str).collect::<Option<_>>()?,
        _ => return None,
    };
    Some(items.into_iter().map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
}

fn tools_in(fields: &Json, key: &str, found: &mut Findings) -> Option<Vec<String>> {
    let listed = list_in(Some(&fields[key]).filter(|value| !value.is_null())?).unwrap_or_else(|| {
        found.errors.push(detail(key, "list_type", "expected names with commas between them, or a list"));
        Vec::new()
    });
    let mut mapped = Vec::new();
    for written in listed.iter().take(500) {
        let (name, scope) =
            written.split_once('(').map_or((written.as_str(), "*)"), |(name, scope)| (name.trim(), scope));
        let own = super::authority::BUILT_IN_TOOLS.into_iter().map(|tool| (tool, tool));
        match TOOLS.into_iter().chain(own).find(|(theirs, _)| theirs.eq_ignore_ascii_case(name)) {
            Some((_, ours)) if scope == "*)" => mapped.push(ours.to_owned()),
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
        let key = line.split_once(':').map(|(key, _)| key.trim_end()).filter(|key| is_field(key));
        fences += usize::from(line.trim_end() == "---");
        let runs_on = in_description && fences == 1 && key.is_none() && !line.starts_with([' ', '#']);
        in_description = key.map_or(in_description, |key| key == "description");
        format!("{}{line}\n", if runs_on { "  " } else { "" })
    };
    text.lines().map(indented).collect()
}
