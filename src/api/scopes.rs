//! Holds a caller to its token's scopes: what it may start, and which runs it reaches.

use super::caller::{Caller, not_permitted};
use super::error::ApiError;
use super::service::Api;
use crate::proto::{Assignment, Run, SpawnRequest};
use crate::run::RunId;
use crate::runtime::{MAX_VALUES_IN_EVENT, Rejection};
use crate::store::{ConversationName, RunQuery};
use crate::util::text::first_chars;

const RUNS_AT_ONCE: usize = 500;

impl Api {
    /// A run that does not exist is in any scope, so that the caller goes on to be told so.
    pub(super) async fn is_in_scope(&self, caller: &Caller, run: &RunId) -> Result<bool, Rejection> {
        Ok(!caller.has_scopes() || self.scheduler.summary_of(run).await?.is_none_or(|run| caller.has_in_scope(&run)))
    }

    /// A conversation is in scope if all its runs are, since each later one holds what was said in them.
    pub(super) async fn is_conversation_in_scope(
        &self,
        caller: &Caller,
        name: &ConversationName,
    ) -> Result<bool, Rejection> {
        if !caller.has_scopes() {
            return Ok(true);
        }
        let mut query = RunQuery {
            principal: Some(name.principal.clone()),
            conversation: Some(name.id.clone()),
            limit: RUNS_AT_ONCE,
            ..RunQuery::default()
        };
        loop {
            let runs = self.scheduler.list_runs(query.clone()).await?;
            if !runs.iter().all(|run| caller.has_in_scope(run)) {
                return Ok(false);
            }
            let Some(oldest) = runs.last().filter(|_| runs.len() == RUNS_AT_ONCE) else { return Ok(true) };
            query.before = Some(oldest.run_id.clone());
        }
    }

    /// As many of the runs that match as `query` asks for, without those outside the caller's scopes.
    pub(super) async fn runs_in_scope(&self, caller: &Caller, mut query: RunQuery) -> Result<Vec<Run>, Rejection> {
        if caller.check_labels(&query.labels).is_err() {
            return Ok(Vec::new());
        }
        query.labels.extend(caller.grant.labels.clone());
        if query.profile.as_ref().is_some_and(|profile| !caller.may_use_profile(profile)) {
            return Ok(Vec::new());
        } else if let Some([only]) = caller.grant.profiles.as_deref() {
            query.profile = Some(only.clone());
        }
        let mut found = Vec::new();
        loop {
            let runs = self.scheduler.list_runs(query.clone()).await?;
            query.before = runs.last().filter(|_| runs.len() == query.limit).map(|oldest| oldest.run_id.clone());
            found.extend(runs.into_iter().filter(|run| caller.has_in_scope(run)));
            if found.len() >= query.limit || query.before.is_none() {
                found.truncate(query.limit);
                return Ok(found);
            }
        }
    }

    /// Where the caller's Spawn starts if it names no profile. `None` if that is not clear.
    pub(super) fn default_profile(&self, caller: &Caller) -> Option<String> {
        match (self.root_profile().filter(|root| caller.may_use_profile(root)), caller.grant.profiles.as_deref()) {
            (None, Some([only])) => Some(only.clone()),
            (root, _) => root,
        }
    }

    /// Refuses what the token does not allow, and fills in what it fixes.
    pub(super) async fn hold_spawn_to_token(
        &self,
        caller: &Caller,
        request: &mut SpawnRequest,
    ) -> Result<(), ApiError> {
        if caller.only_converses() {
            refuse_all_but_conversing(caller, request)?;
        }
        caller.check_labels(&request.labels)?;
        request.labels.extend(caller.grant.labels.clone());
        if let Some(allowed) = &caller.grant.profiles {
            if request.profile.is_empty() && request.parent_thread_id.is_empty() {
                request.profile = self.default_profile(caller).unwrap_or_default();
            }
            if !caller.may_use_profile(&request.profile) {
                return Err(outside("profile", "profiles", allowed));
            }
        }
        if let Some(allowed) = &caller.grant.workspaces
            && request.assignment.iter().flat_map(Assignment::roots).any(|root| !caller.may_use_workspace(root))
        {
            return Err(outside("assignment.workspace_roots", "workspaces", allowed));
        }
        if caller.has_scopes() { self.check_runs_named_in(caller, request).await } else { Ok(()) }
    }

    async fn check_runs_named_in(&self, caller: &Caller, request: &SpawnRequest) -> Result<(), ApiError> {
        for reference in request.inputs.values().filter_map(|input| input.as_reference()).take(MAX_VALUES_IN_EVENT + 1)
        {
            if !self.is_in_scope(caller, &RunId::new(&reference.run_id)).await? {
                return Err(Rejection::RunNotFound.into());
            }
        }
        if request.conversation_id.is_empty() {
            return Ok(());
        }
        let name = ConversationName { principal: caller.principal.to_string(), id: request.conversation_id.clone() };
        if !self.is_conversation_in_scope(caller, &name).await? {
            let why = "that conversation is outside the token's scopes; begin one with another `conversation_id`";
            return Err(not_permitted(Some("conversation_id"), why));
        }
        Ok(())
    }
}

/// Refuses a name outside a scope. The message lists only what the token has, so it tells nothing of what else exists.
pub(super) fn outside(field: &str, scope: &str, allowed: &[String]) -> ApiError {
    let why = match allowed {
        [] => format!("{field}: the token allows no {scope}"),
        _ => format!("{field}: the token allows only the {scope} {}", first_chars(&allowed.join(", "), 400)),
    };
    not_permitted(Some(field), why)
}

/// An end user's words go into a goal and its inputs, and have no say in how the agents work.
fn refuse_all_but_conversing(caller: &Caller, request: &SpawnRequest) -> Result<(), ApiError> {
    // With no `..`, a new field cannot be allowed by oversight.
    let SpawnRequest {
        request_id: _,
        profile: _,
        inputs: _,
        session_id: _,
        cancel_on_disconnect: _,
        deltas: _,
        conversation_id: _,
        after_run_id: _,
        when_busy: _,
        from_start: _,
        discard_change: _,
        interactive: _,
        priority: _,
        assignment,
        history,
        labels,
        parent_thread_id,
        budget,
        policy,
        auto_accept,
        variables,
        output_schema,
        model,
    } = request;
    let none = Assignment::default();
    let Assignment { goal: _, workspace_roots: _, criteria, checks, risk, review } =
        assignment.as_ref().unwrap_or(&none);
    let fields = [
        ("assignment.criteria", !criteria.is_empty()),
        ("assignment.checks", !checks.is_empty()),
        ("assignment.risk", *risk != 0),
        ("assignment.review", *review),
        ("history", !history.is_empty()),
        ("labels", labels.keys().any(|key| !caller.grant.labels.contains_key(key))),
        ("parent_thread_id", !parent_thread_id.is_empty()),
        ("budget", budget.is_some_and(|budget| budget != Default::default())),
        ("policy", policy.as_ref().is_some_and(|policy| *policy != Default::default())),
        ("auto_accept", *auto_accept),
        ("variables", !variables.is_empty()),
        ("output_schema", !output_schema.is_empty()),
        ("model", !model.is_empty()),
    ];
    match fields.into_iter().find(|(_, is_set)| *is_set) {
        Some((field, _)) => Err(not_permitted(
            Some(field),
            format!("{field}: it takes the right `call`, and the token may only converse"),
        )),
        None => Ok(()),
    }
}
