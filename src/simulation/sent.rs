//! A request as its model saw it.

use std::collections::BTreeSet;

use crate::model::{ModelRequest, Role};

pub struct Sent {
    /// Its tools, and each message that is no steer.
    pub parts: Vec<String>,
    /// A rejected answer and what was wrong with it, which only this request shows.
    pub correction: Vec<String>,
    pub steers: BTreeSet<String>,
}

impl Sent {
    pub fn of(request: &ModelRequest) -> Self {
        let (mut parts, mut steers) = (vec![format!("{:?}", request.tools)], BTreeSet::new());
        for message in &request.messages {
            if message.role == Role::User && message.text.starts_with("steer-") {
                steers.insert(message.text.clone());
            } else {
                parts.push(format!("{message:?}"));
            }
        }
        let corrects = parts.last().is_some_and(|last| last.contains("That answer was rejected"));
        let correction = parts.split_off(parts.len() - if corrects { 2 } else { 0 });
        Self { parts, correction, steers }
    }

    /// The first thing that `earlier` had and this lacks.
    pub fn lost_from<'a>(&'a self, earlier: &'a Self) -> Option<(&'a String, Option<&'a String>)> {
        let mut parts = earlier.parts.iter().enumerate().map(|(i, part)| (part, self.parts.get(i)));
        let lost_steer = earlier.steers.difference(&self.steers).next().map(|steer| (steer, None));
        parts.find(|(before, now)| Some(*before) != *now).or(lost_steer)
    }
}
