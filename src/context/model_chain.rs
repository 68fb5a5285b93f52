//! The models that may answer one call, and when the next takes over. The chain is read from the current settings each
//! time, so a reload moves a call that waits.

use std::time::Duration;

use super::Context;
use crate::failure::{Category, Failure};
use crate::model::{Admission, CONTEXT_OVERFLOW, ModelRequest, Route, asks_for_less};
use crate::proto::Fallback;
use crate::run::{ModelCallTerms, keys};

pub struct Chain<'a> {
    cx: &'a Context,
    key: &'a str,
    /// The alias that the request names.
    asked_for: String,
    /// The fallbacks that have taken over so far.
    taken: Vec<String>,
}

impl<'a> Chain<'a> {
    pub fn new(cx: &'a Context, key: &'a str, alias: &str) -> Self {
        Self { cx, key, asked_for: alias.to_owned(), taken: Vec::new() }
    }

    /// The window of the model that is likely to answer a call of `alias` now.
    pub fn window_of(cx: &Context, alias: &str) -> Option<u64> {
        let models = &cx.host().settings().models;
        let mut routes: Vec<Route> = models.chain(alias).iter().map(|alias| models.route(alias)).collect();
        let last = routes.pop()?;
        routes.into_iter().find(|route| !route.endpoint.breaker.is_open(&route.name)).unwrap_or(last).context_window()
    }

    pub fn hand_over_to(&mut self, alias: String) {
        self.taken.push(alias);
    }

    /// The key of the current model's call.
    pub fn call_key(&self) -> String {
        match self.taken.len() {
            0 => self.key.to_owned(),
            number => keys::fallback_call(&keys::model_fallback(self.key, number)),
        }
    }

    /// The key of the event that would hand the call to the next model.
    pub fn fallback_key(&self) -> String {
        keys::model_fallback(self.key, self.taken.len() + 1)
    }

    pub fn alias(&self) -> String {
        self.taken
            .last()
            .cloned()
            .unwrap_or_else(|| self.cx.host().settings().models.first_for(&self.asked_for).to_owned())
    }

    pub fn route(&self) -> Route {
        self.cx.host().settings().models.route(&self.alias())
    }

    /// The names of the models that could take over.
    pub fn fallback_names(&self) -> Vec<String> {
        let models = &self.cx.host().settings().models;
        models.chain(&self.asked_for).iter().skip(1).map(|alias| models.route(alias).name).collect()
    }

    fn next(&self) -> Option<String> {
        let chain = self.cx.host().settings().models.chain(&self.asked_for);
        chain.into_iter().skip(1).find(|alias| !self.taken.contains(alias))
    }

    /// How long the current model may fail before the next takes over. `None` if it is the last.
    pub fn patience(&self) -> Option<Duration> {
        self.next().map(|_| self.route().fallback_after)
    }

    /// The last model of a chain is always asked.
    pub fn admission(&self) -> Admission {
        let Some(patience) = self.patience() else { return Admission::Free };
        let Route { endpoint, name, .. } = self.route();
        let now = self.cx.host().clock.now();
        match endpoint.pause_left(now) {
            Some(pause) if pause > patience => Admission::Barred,
            _ => endpoint.breaker.admit(&name, now),
        }
    }

    /// The fallback to take without asking the current model, if it is barred.
    pub fn instead_of_asking(&self, admission: Admission) -> Option<Fallback> {
        if admission != Admission::Barred {
            return None;
        }
        self.to_next(&format!("`{}` failed an earlier call", self.alias()))
    }

    /// A request was fitted to the window of the model that was likely to answer. If a fallback has a smaller one, the
    /// asker must shrink it first, since some servers cut a long prompt and do not refuse it.
    pub fn check_fits(&self, request: &ModelRequest, tokens: u64, terms: ModelCallTerms) -> Result<(), Failure> {
        match request.context_window.filter(|_| terms.can_shrink && !self.taken.is_empty()) {
            Some(window) if tokens > window => {
                let message = format!("the request has about {tokens} tokens, and `{}` takes {window}", self.alias());
                Err(Failure::new(Category::Dependency, CONTEXT_OVERFLOW, message))
            }
            _ => Ok(()),
        }
    }

    /// The fallback to take after `failure`. A bad answer is the asker's to correct, and so is a request that the asker
    /// can change.
    pub fn after(&self, failure: &Failure, terms: ModelCallTerms) -> Option<Fallback> {
        let can_be_mended = terms.can_shrink && asks_for_less(failure);
        self.to_next(failure.message()).filter(|_| failure.is(Category::Dependency) && !can_be_mended)
    }

    fn to_next(&self, reason: &str) -> Option<Fallback> {
        Some(Fallback { model: self.next()?, reason: reason.to_owned(), ..Fallback::default() })
    }
}
