//! Who is calling, and what their token reaches.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::SystemTime;

use super::error::{ApiError, Code, refused};
use crate::fabric::{Grant, Right};
use crate::proto::Run;
use crate::scheduler::Scopes;

/// Every caller of a server that has no tokens.
pub const DEFAULT_PRINCIPAL: &str = "default";

/// Any right that has to do with runs lets a caller read those that it can see.
pub const READ: &[Right] = &[Right::Call, Right::Converse, Right::Approve, Right::SeeAll, Right::ControlAll];
/// The rights that also show prompts, patches and policies. These are not for one who only converses.
pub const READ_ALL_OF: &[Right] = &[Right::Call, Right::Approve, Right::SeeAll, Right::ControlAll];
pub const CONVERSE: &[Right] = &[Right::Call, Right::Converse];
pub const CALL: &[Right] = &[Right::Call];

#[derive(Clone, Debug)]
pub struct Caller {
    pub principal: Arc<str>,
    pub grant: Arc<Grant>,
    /// False on a server that has no tokens.
    pub is_known: bool,
    /// Set for a JWT.
    pub expires: Option<SystemTime>,
}

pub fn not_permitted(field: Option<&str>, why: impl std::fmt::Display) -> ApiError {
    refused(Code::PermissionDenied, "NOT_PERMITTED", field, why)
}

fn allows(scope: &Option<Vec<String>>, name: &str) -> bool {
    scope.as_ref().is_none_or(|names| names.iter().any(|allowed| allowed == name))
}

impl Caller {
    pub fn anyone() -> Self {
        let grant = Grant { principal: DEFAULT_PRINCIPAL.to_owned(), may: Right::ALL.into(), ..Grant::default() };
        Self { is_known: false, ..Self::with(grant) }
    }

    pub(super) fn with(grant: Grant) -> Self {
        Self { principal: grant.principal.as_str().into(), grant: Arc::new(grant), is_known: true, expires: None }
    }

    /// One who may only converse gets no workspace, and only the config's `root`, unless its token lists others.
    pub(super) fn with_default_scopes(mut self, root: impl FnOnce() -> Option<String>) -> Self {
        if self.only_converses() {
            let grant = Arc::make_mut(&mut self.grant);
            grant.profiles.get_or_insert_with(|| root().into_iter().collect());
            grant.workspaces.get_or_insert_default();
        }
        self
    }

    pub fn may(&self, right: Right) -> bool {
        self.grant.may.contains(&right)
    }

    pub fn may_any(&self, rights: &[Right]) -> bool {
        rights.iter().any(|right| self.may(*right))
    }

    pub fn only_converses(&self) -> bool {
        self.may(Right::Converse) && !self.may(Right::Call)
    }

    /// Refuses the caller unless it has at least one of the `needed` rights.
    pub(super) fn needing(self, needed: &[Right]) -> Result<Self, ApiError> {
        match needed.first() {
            Some(first) if !self.may_any(needed) => {
                Err(not_permitted(None, format!("the token does not give the right `{}`", first.word())))
            }
            _ => Ok(self),
        }
    }

    /// Whose runs a list shows the caller, who may have `named` a principal. `None` is everyone's.
    pub fn principal_to_list(&self, named: &str) -> Result<Option<String>, ApiError> {
        match (named, self.reaches_all(Right::SeeAll)) {
            ("", true) => Ok(None),
            ("", false) => Ok(Some(self.principal.to_string())),
            (_, false) if named != &*self.principal => {
                Err(not_permitted(Some("principal"), "the token does not reach other principals' runs"))
            }
            _ => Ok(Some(named.to_owned())),
        }
    }

    /// Whether the caller may use `right` on other principals' runs, and not only on its own.
    pub fn reaches_all(&self, right: Right) -> bool {
        let controls = matches!(right, Right::Call | Right::Converse);
        self.is_known && (self.may(Right::ControlAll) || !controls && self.may(Right::SeeAll))
    }

    pub fn may_use_profile(&self, name: &str) -> bool {
        allows(&self.grant.profiles, name)
    }

    pub fn may_use_workspace(&self, name: &str) -> bool {
        allows(&self.grant.workspaces, name)
    }

    pub fn may_use_pool(&self, name: &str) -> bool {
        allows(&self.grant.pools, name)
    }

    /// Refuses `labels` if they give another value to one that the token fixes.
    pub(super) fn check_labels(&self, labels: &BTreeMap<String, String>) -> Result<(), ApiError> {
        match self.grant.labels.iter().find(|(key, fixed)| labels.get(*key).is_some_and(|asked| asked != *fixed)) {
            Some((key, _)) => {
                Err(not_permitted(Some(&format!("labels.{key}")), format!("the token fixes the label `{key}`")))
            }
            None => Ok(()),
        }
    }

    /// Whether any run could be outside its scopes.
    pub fn has_scopes(&self) -> bool {
        let Grant { profiles, workspaces, labels, .. } = &*self.grant;
        profiles.is_some() || workspaces.is_some() || !labels.is_empty()
    }

    /// Whether `run` is one that the token's scopes would let it start.
    pub fn has_in_scope(&self, run: &Run) -> bool {
        self.may_use_profile(&run.profile)
            && run.workspace_roots.iter().all(|root| self.may_use_workspace(root))
            && self.grant.labels.iter().all(|(key, value)| run.labels.get(key) == Some(value))
    }

    /// Whether it may do more or other things than release 0.1.0 can tell from its token.
    pub fn needs_format_2(&self) -> bool {
        self.has_scopes() || self.grant.pools.is_some() || self.only_converses() || self.expires.is_some()
    }

    pub(super) fn scopes(&self) -> Scopes {
        Scopes { workspaces: self.grant.workspaces.clone(), pools: self.grant.pools.clone() }
    }

    /// Whether the caller has the principal of `earlier`, and may do all that `earlier` could.
    pub(super) fn covers(&self, earlier: &Self) -> bool {
        let (now, then) = (&self.grant, &earlier.grant);
        let covers = |now: &Option<Vec<String>>, then: &Option<Vec<String>>| match then {
            None => now.is_none(),
            Some(names) => names.iter().all(|name| allows(now, name)),
        };
        now.principal == then.principal
            && then.may.iter().all(|right| self.may(*right))
            && covers(&now.profiles, &then.profiles)
            && covers(&now.workspaces, &then.workspaces)
            && covers(&now.pools, &then.pools)
            && now.labels.iter().all(|(key, value)| then.labels.get(key) == Some(value))
    }
}
