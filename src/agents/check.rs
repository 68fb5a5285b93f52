//! Checks profiles against what is registered: the part of validation that the loader cannot do alone.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::backend::Backend;
use super::planning::pipeline_of;
use super::registry::{ANY_OPTION, Registry};
use crate::fabric::{BUILT_IN_TOOLS, File, ParsedConfig, Profile, ProfileSource, REVIEWER, placeholders};
use crate::failure::detail;
use crate::pipeline::Catalog;
use crate::proto::ErrorDetail;
use crate::run::{ASK_USER, fits};
use crate::tool_loop::may_be_of;
use crate::util::text::suggest;

/// Fields that mean something to some backends only.
const BACKEND_FIELDS: [&str; 9] =
    ["handoffs", "strategy", "synthesize", "max_delegations", "domains", "pipeline", "function", "interpret", "use"];

impl Registry {
    pub fn check(&self, parsed: &mut ParsedConfig) {
        let definition = parsed.definition.clone();
        let mut catalog =
            Catalog::new(&definition.skills, &self.components, parsed.unreadable_skills.iter().cloned().collect());
        for (skill, wrong) in catalog.problems.drain(..) {
            parsed.error(File::Skill(&skill), wrong);
        }
        let catalog = Arc::new(catalog);
        let mut errors = unknown_tools("policy.tools", definition.policy.tools.as_deref(), parsed);
        errors.extend(unknown_tools("policy.ask", Some(&definition.policy.ask[..]), parsed));
        for error in errors {
            parsed.error(File::Header, error);
        }
        for (name, profile) in &definition.profiles {
            self.check_profile(parsed, &catalog, name, profile);
        }
    }

    fn check_profile(&self, parsed: &mut ParsedConfig, catalog: &Arc<Catalog>, name: &str, profile: &Profile) {
        let backends = match self.backends_of(profile) {
            Ok(backends) => backends,
            Err(unknown) => return parsed.error(File::Agent(name), unknown),
        };
        let mut errors = shape_errors(profile, &backends);
        errors.extend(self.dangling_names(profile, parsed));
        errors.extend(self.handoff_errors(profile, parsed));
        errors.extend(pipeline_errors(profile, catalog));
        let mut warnings = unused_fields(profile, &backends);
        warnings.extend(variable_warnings(profile));
        if profile.origin == ProfileSource::Config {
            errors.extend(unknown_tools("tools", profile.tools.as_deref(), parsed));
            errors.extend(unknown_tools("use", profile.uses.as_deref(), parsed));
            warnings.extend(raised_budgets(profile, parsed));
        }
        if let Some(fallback) = profile.fallback.as_ref().filter(|_| backends.len() == 1) {
            errors.push(self.unknown_backend("fallback", &profile.kind, fallback));
        }
        if errors.is_empty() {
            let setup = self.setup(&parsed.definition, catalog, profile);
            let mut unavailable = Vec::new();
            for (loc, backend) in ["backend", "fallback"].into_iter().zip(&backends) {
                if let Err(reason) = (backend.build)(&setup) {
                    unavailable.push(detail(loc, "backend_unavailable", reason));
                }
            }
            // The agent can run as long as one of its backends can be built.
            if unavailable.len() == backends.len() {
                errors.extend(unavailable);
            } else {
                warnings.extend(unavailable);
            }
        }
        for error in errors {
            parsed.error(File::Agent(name), error);
        }
        for warning in warnings {
            parsed.warning(File::Agent(name), warning);
        }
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
            parsed.definition.schemas.keys().filter(|name| *name != REVIEWER).collect(),
        );
        expect("function".into(), "function", profile.function.as_ref(), self.functions.keys().collect());
        // A skill that could not be read may be the only one of its domain.
        if parsed.unreadable_skills.is_empty() {
            let known: BTreeSet<&String> = parsed.definition.skills.values().map(|skill| &skill.domain).collect();
            for (i, domain) in profile.domains.iter().enumerate().filter(|(_, domain)| *domain != "core") {
                expect(format!("domains.{i}"), "domain", Some(domain), known.iter().copied().collect());
            }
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
    let is_known =
        known().any(|tool| fits(pattern, tool)) || parsed.mcp.keys().any(|server| may_be_of(server, pattern));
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
    let set = BACKEND_FIELDS.into_iter().filter(|name| fields[name] != defaults[name] && !read.contains(name));
    let unread = |place: &str| {
        format!("`{place}` has no effect on a {} agent with the backend `{}`", profile.kind, profile.backend)
    };
    let mut found: Vec<_> = set.map(|name| detail(name, "unused_field", unread(name))).collect();

    let options = || read.iter().filter_map(|place| place.strip_prefix("options."));
    for key in profile.options.keys().filter(|key| !options().any(|known| known == *key || known == ANY_OPTION)) {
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
