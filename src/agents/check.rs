//! Checks profiles against what is registered: the part of validation that the loader cannot do alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::backend::Backend;
use super::planning::pipeline_of;
use super::registry::Registry;
use crate::fabric::{BUILT_IN_TOOLS, File, ParsedConfig, Profile, ProfileSource, placeholders};
use crate::failure::detail;
use crate::pipeline::Catalog;
use crate::proto::ErrorDetail;
use crate::run::ASK_USER;
use crate::tool_loop::may_be_of;
use crate::util::text::suggest;

/// Fields that mean something to some backends only.
const PARTICULAR: [&str; 9] =
    ["handoffs", "strategy", "synthesize", "max_delegations", "domains", "pipeline", "function", "interpret", "use"];

impl Registry {
    pub fn check(&self, parsed: &mut ParsedConfig) {
        let definition = parsed.definition.clone();
        let mut catalog =
            Catalog::new(&definition.skills, &self.components, parsed.unreadable_skills.iter().cloned().collect());
        catalog.problems.drain(..).for_each(|(skill, wrong)| parsed.error(File::Skill(&skill), wrong));
        let catalog = Arc::new(catalog);
        for (loc, patterns) in
            [("policy.tools", definition.policy.tools.as_deref()), ("policy.ask", Some(&definition.policy.ask[..]))]
        {
            unknown_tools(loc, patterns, parsed).into_iter().for_each(|unknown| parsed.error(File::Header, unknown));
        }
        for (name, profile) in &definition.profiles {
            let backends = match self.backends_of(profile) {
                Ok(backends) => backends,
                Err(unknown) => {
                    parsed.error(File::Agent(name), unknown);
                    continue;
                }
            };
            let mut errors = shape_errors(profile, &backends);
            errors.extend(self.dangling_names(profile, parsed));
            errors.extend(self.handoff_errors(profile, parsed));
            errors.extend(pipeline_errors(profile, &catalog));
            for (loc, patterns) in [("tools", &profile.tools), ("use", &profile.uses)]
                .into_iter()
                .filter(|_| profile.origin == ProfileSource::Config)
            {
                errors.extend(unknown_tools(loc, patterns.as_deref(), parsed));
            }
            if let Some(fallback) = profile.fallback.as_ref().filter(|_| backends.len() == 1) {
                errors.push(self.unknown_backend("fallback", &profile.kind, fallback));
            }
            let mut warnings = unused_fields(profile, &backends);
            warnings.extend(variable_warnings(profile));
            warnings.extend(
                raised_budgets(profile, parsed).into_iter().filter(|_| profile.origin == ProfileSource::Config),
            );
            if errors.is_empty() {
                let unmet = |backend: &&Backend| (backend.build)(&self.setup(&definition, &catalog, profile)).err();
                let unmet: Vec<Option<String>> = backends.iter().map(unmet).collect();
                let unavailable = ["backend", "fallback"].iter().zip(&unmet);
                let unavailable =
                    unavailable.filter_map(|(loc, reason)| Some(detail(loc, "backend_unavailable", reason.as_ref()?)));
                if unmet.iter().all(Option::is_some) {
                    errors.extend(unavailable)
                } else {
                    warnings.extend(unavailable)
                }
            }
            errors.into_iter().for_each(|error| parsed.error(File::Agent(name), error));
            warnings.into_iter().for_each(|warning| parsed.warning(File::Agent(name), warning));
        }
    }

    /// The profile's own backend, then its fallback if that is registered.
    pub(super) fn backends_of(&self, profile: &Profile) -> Result<Vec<&Backend>, ErrorDetail> {
        let kinds: BTreeSet<&String> = self.backends.iter().map(|backend| &backend.kind).collect();
        if !kinds.contains(&profile.kind) {
            let unknown = detail("kind", "unknown_kind", format!("there is no kind `{}`", profile.kind));
            return Err(unknown.hinting(suggest(&profile.kind, kinds)));
        }
        let find =
            |name: &String| self.backends.iter().rfind(|backend| backend.kind == profile.kind && backend.name == *name);
        let own =
            find(&profile.backend).ok_or_else(|| self.unknown_backend("backend", &profile.kind, &profile.backend))?;
        Ok([own].into_iter().chain(profile.fallback.as_ref().and_then(find)).collect())
    }

    fn unknown_backend(&self, loc: &str, kind: &str, name: &str) -> ErrorDetail {
        let known = self.backends.iter().filter(|backend| backend.kind == kind).map(|backend| &backend.name);
        detail(loc, "unknown_backend", format!("the kind `{kind}` has no backend `{name}`"))
            .hinting(suggest(name, known))
    }

    fn handoff_errors(&self, profile: &Profile, parsed: &ParsedConfig) -> Vec<ErrorDetail> {
        let error = |(i, name): (usize, &String)| {
            let loc = format!("handoffs.{i}");
            if !profile.sub_agents.contains(name) {
                let stranger = detail(loc, "not_a_sub_agent", format!("`{name}` is not one of its sub_agents"));
                return Some(stranger.hinting(suggest(name, &profile.sub_agents)));
            }
            let backends = self.backends_of(parsed.definition.profiles.get(name)?).ok()?;
            let message = format!("`{name}` has no tool loop, so it could neither read the turns nor hand back");
            let hint = "make it an `llm` agent or a supervisor with the backend `tools`";
            (!backends[0].has_tool_loop).then(|| detail(loc, "cannot_take_over", message).hinting(hint))
        };
        profile.handoffs.iter().enumerate().filter_map(error).collect()
    }

    fn dangling_names(&self, profile: &Profile, parsed: &ParsedConfig) -> Vec<ErrorDetail> {
        let mut found = Vec::new();
        let mut expect = |loc: String, what: &str, name: Option<&String>, known: Vec<&String>| {
            if let Some(name) = name.filter(|name| !known.contains(name)) {
                found.push(
                    detail(loc, &format!("unknown_{what}"), format!("there is no {what} `{name}`"))
                        .hinting(suggest(name, known)),
                );
            }
        };
        expect(
            "output_schema".into(),
            "schema",
            profile.output_schema.as_ref(),
            parsed.definition.schemas.keys().filter(|name| *name != crate::fabric::REVIEWER).collect(),
        );
        expect("function".into(), "function", profile.function.as_ref(), self.functions.keys().collect());
        // A skill that could not be read may be the only one of its domain.
        for (i, domain) in profile
            .domains
            .iter()
            .enumerate()
            .filter(|(_, domain)| *domain != "core" && parsed.unreadable_skills.is_empty())
        {
            let known: BTreeSet<&String> = parsed.definition.skills.values().map(|skill| &skill.domain).collect();
            expect(format!("domains.{i}"), "domain", Some(domain), known.into_iter().collect());
        }
        found
    }
}

/// An error for each pattern that matches no tool. A misspelt name under `ask`, or after `!`, would otherwise silently
/// restrict nothing.
fn unknown_tools(loc: &str, patterns: Option<&[String]>, parsed: &ParsedConfig) -> Vec<ErrorDetail> {
    let unknown = |(i, pattern): (usize, &String)| {
        unknown_tool(&format!("{loc}.{i}"), pattern.trim_start_matches('!'), parsed, &[])
    };
    patterns.into_iter().flatten().take(500).enumerate().filter_map(unknown).collect()
}

/// An error if `pattern` fits none of the config's tools, and none of `others`.
pub fn unknown_tool(loc: &str, pattern: &str, parsed: &ParsedConfig, others: &[&'static str]) -> Option<ErrorDetail> {
    let of_workers = || parsed.definition.workers.values().flat_map(|pool| &pool.tools).map(String::as_str);
    let known = || BUILT_IN_TOOLS.into_iter().chain([ASK_USER]).chain(of_workers()).chain(others.iter().copied());
    let is_known = known().any(|tool| crate::run::fits(pattern, tool))
        || parsed.mcp.keys().any(|server| may_be_of(server, pattern));
    (!is_known).then(|| {
        let of_servers = parsed.mcp.keys().map(|server| format!("mcp__{server}__*"));
        detail(loc, "unknown_tool", format!("`{pattern}` fits no tool"))
            .hinting(suggest(pattern, known().map(str::to_owned).chain(of_servers)))
    })
}

fn pipeline_errors(profile: &Profile, catalog: &Catalog) -> Vec<ErrorDetail> {
    let from_template =
        profile.kind == "planner" && (profile.backend == "template" || profile.fallback.as_deref() == Some("template"));
    let (loc, name) = match pipeline_of(profile) {
        Some((_, name)) if catalog.is_unusable(&name) => return Vec::new(),
        Some(named) => named,
        None if from_template => return vec![detail("pipeline", "missing", "a template planner needs `pipeline`")],
        None => return Vec::new(),
    };
    let (loc, wrong) = match catalog.pipeline(&name) {
        Err(unknown) => (loc, unknown.details().to_vec()),
        Ok(pipeline) if from_template || profile.kind == "pipeline" => {
            ("options.params", catalog.check_params(pipeline, profile.known_options().params))
        }
        Ok(_) => return Vec::new(),
    };
    wrong.into_iter().map(|wrong| wrong.under(loc)).collect()
}

fn field<'a>(fields: &'a Json, place: &str) -> &'a Json {
    place.split('.').fold(fields, |value, key| &value[key])
}

fn shape_errors(profile: &Profile, backends: &[&Backend]) -> Vec<ErrorDetail> {
    let kind = &profile.kind;
    let fields = json!(profile);
    let required: BTreeSet<&String> = backends.iter().flat_map(|backend| &backend.required).collect();
    let absent = required.into_iter().filter(|place| field(&fields, place).is_null());
    let mut errors: Vec<_> =
        absent.map(|place| detail(place, "missing", format!("this {kind} agent needs `{place}`"))).collect();
    match (backends[0].takes_sub_agents, profile.sub_agents.is_empty()) {
        (true, true) => {
            errors.push(detail("sub_agents", "no_sub_agents", format!("a {kind} needs at least one sub-agent")))
        }
        (false, false) => {
            let wrong =
                detail("sub_agents", "sub_agents_not_allowed", format!("an agent of kind `{kind}` cannot delegate"));
            errors.push(wrong.hinting("make it a supervisor"));
        }
        _ => {}
    }
    errors
}

/// Warnings for the fields and options that the profile's backends do not read, so that none is silently ignored.
fn unused_fields(profile: &Profile, backends: &[&Backend]) -> Vec<ErrorDetail> {
    let read: BTreeSet<&str> = backends.iter().flat_map(|backend| &backend.read).map(String::as_str).collect();
    let fields = json!(profile);
    let defaults = json!(Profile::default());
    let set = PARTICULAR.into_iter().filter(|name| fields[name] != defaults[name] && !read.contains(name));
    let unread = |place: &str| {
        format!("`{place}` has no effect on a {} agent with the backend `{}`", profile.kind, profile.backend)
    };
    let mut found: Vec<_> = set.map(|name| detail(name, "unused_field", unread(name))).collect();

    let options = || read.iter().filter_map(|place| place.strip_prefix("options."));
    for key in profile
        .options
        .keys()
        .filter(|key| !options().any(|known| known == *key || known == super::registry::ANY_OPTION))
    {
        let place = format!("options.{key}");
        found.push(detail(&place, "extra_forbidden", unread(&place)).hinting(suggest(key, options())));
    }
    let policies = ["continue", "fail_fast"];
    if let Some(policy) = profile.known_options().fail_policy.filter(|policy| !policies.contains(&policy.as_str())) {
        found.push(
            detail("options.fail_policy", "literal_error", format!("`{policy}` acts as `continue`"))
                .hinting(suggest(&policy, policies)),
        );
    }
    found
}

/// A profile that declares no variables may mean its braces as text.
fn variable_warnings(profile: &Profile) -> Vec<ErrorDetail> {
    let declared: BTreeSet<&str> = profile.variables.0.keys().map(String::as_str).collect();
    if declared.is_empty() {
        return Vec::new();
    }
    let shown = [profile.system_prompt(), profile.card_text()];
    let used: BTreeSet<&str> = shown.iter().flat_map(|text| placeholders(text)).collect();
    let undeclared = used.difference(&declared).map(|name| {
        let message = format!("`{{{{{name}}}}}` stays as it is written, since `{name}` is not declared here");
        detail("variables", "undeclared_variable", message).hinting(suggest(name, &declared))
    });
    let unused = declared
        .difference(&used)
        .map(|name| detail("variables", "unused_variable", format!("the instructions have no `{{{{{name}}}}}`")));
    undeclared.chain(unused).collect()
}

fn raised_budgets(profile: &Profile, parsed: &ParsedConfig) -> Vec<ErrorDetail> {
    let own = json!(profile.budget);
    let run = json!(parsed.definition.budget);
    let raised = own
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, value)| value.as_f64().zip(run[key].as_f64()).is_some_and(|(own, run)| own > run));
    let warning = |(key, _): (&String, _)| {
        let message = format!("an agent can only lower the run's budget, which is {}", run[key]);
        detail(format!("budget.{key}"), "budget_above_run", message).hinting(format!("raise budget.{key} in fabric.md"))
    };
    raised.map(warning).collect()
}
