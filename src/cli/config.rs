//! The commands that only read a config.

use std::collections::HashSet;

use super::args::{Config, Extras, Frontmatter, Lint};
use super::exit::{Exit, bad_usage};
use super::terminal::{aligned, fitted, say, table, tell};
use crate::data::shape::schema_of;
use crate::fabric::{Definition, Header, ParsedConfig, Profile, ProfileSource, SkillKind, Strategy};
use crate::server::Tenter;

/// Adds the `--skills` folders to `tenter`, and starts the `--worker` commands.
pub async fn prepared(tenter: Tenter, extras: &Extras) -> anyhow::Result<Tenter> {
    super::workers::start_all(extras.skills.iter().fold(tenter, Tenter::skills), &extras.workers).await
}

async fn parsed(tenter: Tenter, config: &Config) -> anyhow::Result<ParsedConfig> {
    if !config.config.exists() {
        return Err(bad_usage(format!("there is no folder {}", config.config.display())));
    }
    Ok(prepared(tenter, &config.extras).await?.parsed(Some(&config.config)))
}

pub async fn lint(tenter: Tenter, Lint { config, strict }: &Lint) -> anyhow::Result<Exit> {
    let mut parsed = parsed(tenter.clone(), config).await?;
    tenter.registry.with_workers(&parsed.definition).lint(&mut parsed);
    parsed.problems.insist_on_every_file();
    say(&parsed.problems)?;
    Ok(if parsed.problems.has_errors() || (*strict && !parsed.problems.is_empty()) { Exit::NotOk } else { Exit::Ok })
}

pub async fn catalog(tenter: Tenter, config: &Config) -> anyhow::Result<Exit> {
    let parsed = parsed(tenter.clone(), config).await?;
    if parsed.problems.has_errors() {
        return Err(parsed.problems.into());
    }
    let catalog = tenter.registry.with_workers(&parsed.definition).catalog(&parsed.definition);
    let mut rows: Vec<Vec<String>> = Vec::new();
    for unit in catalog.enabled() {
        let skill = &unit.skill;
        let kind = skill.as_pipeline().map(|_| "pipeline").or(skill.as_prompt().map(|_| "prompt")).unwrap_or("code");
        let listed = |names: Vec<&String>| names.into_iter().cloned().collect::<Vec<_>>().join(", ");
        let ports = format!("{} -> {}", listed(skill.inputs.keys().collect()), listed(unit.outputs.keys().collect()));
        let tags =
            listed([&skill.category].into_iter().filter(|category| *category != "other").chain(&skill.tags).collect());
        rows.push(vec![
            skill.name.clone(),
            skill.version.clone(),
            skill.domain.clone(),
            kind.into(),
            ports,
            tags,
            skill.description.clone(),
        ]);
    }
    say(table(&["NAME", "VERSION", "DOMAIN", "KIND", "PORTS", "TAGS", "DESCRIPTION"], rows))?;
    Ok(Exit::Ok)
}

pub fn schema(file: Frontmatter) -> anyhow::Result<Exit> {
    let schema = match file {
        Frontmatter::Fabric => schema_of::<Header>(),
        Frontmatter::Agent => schema_of::<Profile>(),
        Frontmatter::Skill => SkillKind::either_schema(),
    };
    say(format_args!("{schema:#}"))?;
    Ok(Exit::Ok)
}

pub async fn agents(tenter: Tenter, config: &Config) -> anyhow::Result<Exit> {
    let ParsedConfig { definition, problems, .. } = parsed(tenter, config).await?;
    if !problems.is_empty() {
        tell(&problems);
    }
    if problems.has_errors() {
        return Ok(Exit::NotOk);
    }
    let mut printer = TreePrinter { definition: &definition, rows: Vec::new(), seen: HashSet::new() };
    // After the root come the agents that no other lists, and `default` if it has Claude Code's agents below it.
    let without_root = Definition { root: None, ..definition.clone() };
    let has_claude_code = definition.profiles.values().any(|profile| profile.origin == ProfileSource::ClaudeCode);
    for root in definition.roots().into_iter().chain(without_root.roots()).chain(has_claude_code.then_some("default")) {
        if !printer.seen.contains(root) {
            printer.add(root, "", "");
        }
    }
    say(aligned(&printer.rows))?;
    Ok(Exit::Ok)
}

struct TreePrinter<'a> {
    definition: &'a Definition,
    rows: Vec<Vec<String>>,
    seen: HashSet<String>,
}

impl TreePrinter<'_> {
    fn add(&mut self, name: &str, branch: &str, indent: &str) {
        let Some(profile) = self.definition.profiles.get(name) else { return };
        // List an agent's sub-agents only the first time that it appears, or the listing could grow exponentially.
        let repeated = !self.seen.insert(name.to_owned()) && !profile.sub_agents.is_empty();
        let about = if repeated { "(see above)".to_owned() } else { fitted(&profile.card_text(), 70) };
        self.rows.push(vec![format!("{branch}{name}"), traits(profile), about]);
        for (i, child) in profile.sub_agents.iter().enumerate().filter(|_| !repeated) {
            let (branch, below) =
                if i + 1 == profile.sub_agents.len() { ("└─ ", "   ") } else { ("├─ ", "│  ") };
            self.add(child, &format!("{indent}{branch}"), &format!("{indent}{below}"));
        }
    }
}

fn traits(profile: &Profile) -> String {
    let how = match (profile.kind.as_str(), profile.backend.as_str(), profile.strategy) {
        ("supervisor", "fabric", Strategy::Router) => Some("router"),
        ("supervisor", "fabric", Strategy::Sequential) => Some("sequential"),
        (_, "fabric", _) => profile.pipeline.as_deref().or(profile.function.as_deref()),
        (_, backend, _) => Some(backend),
    };
    let fallback = profile.fallback.as_ref().map(|fallback| format!("fallback {fallback}"));
    [Some(profile.kind.as_str()), how, fallback.as_deref()].into_iter().flatten().collect::<Vec<_>>().join(", ")
}
