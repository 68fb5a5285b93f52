//! Advice on how a config is written. Models choose skills and agents by their descriptions and bodies, so flaws in
//! those texts make runs go wrong.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::Regex;

use super::registry::Registry;
use crate::fabric::{
    BUILT_IN_TOOLS, Definition, File, ParsedConfig, PortType, Profile, ProfileSource, Skill, SkillBody, Strategy,
};
use crate::failure::detail;
use crate::proto::ErrorDetail;
use crate::run::ASK_USER;
use crate::util::text::{did_you_mean, one_line};

/// Names that any body may have in backticks, though no config declares them: terms of statistics, and Tenter's fields.
const ALWAYS_KNOWN: [&str; 12] = [
    "p_value",
    "p_adj",
    "r_squared",
    "adj_r_squared",
    "n_used",
    "n_dropped",
    "f_value",
    "eta_sq_partial",
    "depends_on",
    "sub_agents",
    "output_schema",
    "check_grounding",
];
const MIN_DESCRIPTION_CHARS: usize = 20;
const MAX_DESCRIPTION_CHARS: usize = 200;
const SKILL_BODY_CHARS: usize = 6000;
const AGENT_BODY_CHARS: usize = 4000;

fn pattern(source: &str) -> Regex {
    Regex::new(source).expect("a valid pattern")
}

impl Registry {
    pub fn lint(&self, parsed: &mut ParsedConfig) {
        let definition = parsed.definition.clone();
        let has_built_in_default =
            definition.profiles.get("default").is_some_and(|default| default.origin == ProfileSource::BuiltIn);
        if parsed.leaves_calls_at_default && has_built_in_default {
            let message = "with a `budget` here, the built-in agent `default` gets 60 model calls and not 2,000";
            let lowered = detail("budget", "built_in_budget_lowered", message);
            parsed.warning(File::Header, lowered.hinting("set `max_llm_calls`, or move the budget to your root agent"));
        }
        let mut descriptions = BTreeMap::new();
        for (name, skill) in definition.skills.iter().filter(|(_, skill)| skill.enabled) {
            let earlier = *descriptions.entry(one_line(&skill.description).to_lowercase()).or_insert(name);
            if !parsed.is_built_in(name) {
                for flaw in description_flaws(skill) {
                    parsed.warning(File::Skill(name), flaw);
                }
                if earlier != name {
                    let message = format!("it is the same as that of `{earlier}`");
                    parsed.warning(File::Skill(name), detail("description", "description_duplicate", message));
                }
                self.lint_skill_body(parsed, &definition, skill);
            }
        }
        for profile in definition.profiles.values().filter(|profile| profile.origin == ProfileSource::Config) {
            lint_agent(parsed, &definition, profile);
        }
    }

    fn lint_skill_body(&self, parsed: &mut ParsedConfig, definition: &Definition, skill: &Skill) {
        let file = File::Skill(&skill.name);
        if skill.body.is_empty() {
            if skill.llm.is_none() {
                let message = "it has no body, so a planner has only its description to go by";
                parsed.warning(file, detail("", "no_guidance", message));
            }
            return;
        }
        let (needed, own): (_, Vec<&String>) = match &skill.work {
            SkillBody::Component(spec) => ("When to use", spec.outputs.keys().collect()),
            SkillBody::Pipeline(spec) => {
                ("Procedure", spec.outputs.keys().chain(spec.steps.iter().map(|step| &step.id)).collect())
            }
        };
        if skill.section(&needed.to_lowercase()).is_none() {
            parsed.warning_in_body(
                file,
                &skill.body,
                0..1,
                detail("", "missing_section", format!("it has no section `## {needed}`")),
            );
        }
        let declared =
            own.into_iter().chain(definition.skills.keys()).chain(skill.params.keys()).chain(skill.inputs.keys());
        let fields = self
            .components
            .get(&skill.name)
            .map_or_else(|| vec!["step_results".to_owned()], |code| code.result_fields());
        let known: BTreeSet<&str> = declared
            .map(String::as_str)
            .chain(fields.iter().map(String::as_str))
            .chain(PortType::ALL.map(PortType::word))
            .collect();
        lint_body(parsed, file, &skill.body, SKILL_BODY_CHARS, &known);
    }
}

fn description_flaws(skill: &Skill) -> Vec<ErrorDetail> {
    static FILLER: LazyLock<Regex> =
        LazyLock::new(|| pattern(r"(?i)^(this|a|an|the|(component|skill|pipeline|step) (that|which|to))\b"));
    static FIRST_PERSON: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(i|we|you|your|our|my)\b"));
    static TRIGGER: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)\b(when|use|used|using|if)\b"));
    let description = one_line(&skill.description);
    let chars = description.chars().count();
    let checks = [
        (
            chars > MAX_DESCRIPTION_CHARS,
            "description_too_long",
            "it is over 200 characters, and every plan pays for them",
        ),
        (chars < MIN_DESCRIPTION_CHARS, "description_too_short", "it is under 20 characters, too few to choose by"),
        (FILLER.is_match(&description), "description_filler", "it opens with filler; start with what the skill does"),
        (
            FIRST_PERSON.is_match(&description),
            "description_first_person",
            "it speaks of I, we or you; describe the skill",
        ),
        (
            skill.when_to_use().is_none() && !TRIGGER.is_match(&description),
            "description_no_trigger",
            "nothing says when to use the skill",
        ),
    ];
    checks
        .into_iter()
        .filter(|(flawed, ..)| *flawed)
        .map(|(_, code, message)| detail("description", code, message))
        .collect()
}

fn lint_agent(parsed: &mut ParsedConfig, definition: &Definition, profile: &Profile) {
    let file = File::Agent(&profile.name);
    let body = &profile.instructions;
    if body.is_empty() && profile.backstory.is_empty() {
        parsed.warning(file, detail("", "no_instructions", "it has no body and no backstory"));
    }
    let known = definition
        .profiles
        .keys()
        .chain(definition.skills.keys())
        .map(String::as_str)
        .chain(BUILT_IN_TOOLS)
        .chain([ASK_USER, "hand_back"])
        .collect();
    lint_body(parsed, file, body, AGENT_BODY_CHARS, &known);
    if profile.sub_agents.is_empty() {
        return;
    }
    let named = identifiers(body);
    for (name, at) in &named {
        if definition.profiles.get(*name).is_some_and(|other| other.origin != ProfileSource::BuiltIn)
            && *name != profile.name
            && !profile.sub_agents.iter().any(|child| child == name)
        {
            parsed.warning_in_body(
                file,
                body,
                at.clone(),
                detail("", "not_a_sub_agent", format!("`{name}` is not one of its sub_agents")),
            );
        }
    }
    let routes = profile.strategy == Strategy::Router && profile.backend == "fabric" && !body.is_empty();
    if !routes {
        return;
    }
    for (i, child) in profile.sub_agents.iter().enumerate().filter(|(_, child)| !named.contains_key(child.as_str())) {
        let unmentioned = detail(
            format!("sub_agents.{i}"),
            "undocumented_sub_agent",
            format!("the body never says when to use `{child}`"),
        );
        parsed.warning(file, unmentioned.hinting("name it there, in backticks"));
    }
}

/// The backticked names in `body`, each with the byte range of its first occurrence.
fn identifiers(body: &str) -> BTreeMap<&str, Range<usize>> {
    static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| pattern(r"`([a-z][a-z0-9_]*(?:\.[a-z][a-z0-9_]*)?)`"));
    let found: Vec<_> = IDENTIFIER.captures_iter(body).filter_map(|found| found.get(1)).collect();
    found.into_iter().rev().map(|name| (name.as_str(), name.range())).collect()
}

fn lint_body(parsed: &mut ParsedConfig, file: File, body: &str, max_chars: usize, known: &BTreeSet<&str>) {
    static LINK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?s)```.*?```|`[^`\n]*`|\[[^\]\n]*\]\(([^)\s#]+)\)"));
    const MAX_SHOWN: usize = 50;
    if let Some((over, letter)) = body.char_indices().nth(max_chars) {
        let long = detail("", "body_too_long", format!("the body passes {max_chars} characters here"));
        parsed.warning_in_body(file, body, over..over + letter.len_utf8(), long);
    }
    let is_known = |name: &str| known.contains(name) || ALWAYS_KNOWN.contains(&name);
    let is_unknown = |name: &str| {
        name.contains('_') && !is_known(name) && !name.split_once('.').is_some_and(|(head, _)| is_known(head))
    };
    for (name, at) in identifiers(body).into_iter().filter(|(name, _)| is_unknown(name)).take(MAX_SHOWN) {
        let hint = did_you_mean(name, known).unwrap_or_default();
        parsed.warning_in_body(
            file,
            body,
            at,
            detail("", "unknown_identifier", format!("`{name}` names nothing in this config")).hinting(hint),
        );
    }
    let folder = parsed.folder_of(file);
    let targets = LINK.captures_iter(body).filter_map(|link| link.get(1));
    let is_broken = |target: &str| {
        !target.contains("://") && !target.starts_with("mailto:") && !folder.join(target.replace("%20", " ")).exists()
    };
    for target in targets.filter(|target| is_broken(target.as_str())).take(MAX_SHOWN) {
        parsed.error_in_body(
            file,
            body,
            target.range(),
            detail("", "broken_link", format!("there is no file {}", target.as_str())),
        );
    }
}
