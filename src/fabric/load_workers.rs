//! Adds what started workers announce to a config, and checks its pools.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::Value as Json;

use super::authority::BUILT_IN_TOOLS;
use super::parsed::{File, ParsedConfig};
use super::problem::Problem;
use super::schema::OutputSchema;
use super::source::Source;
use super::workers::WorkerPool;
use crate::failure::detail;
use crate::proto::Announcement;

/// Reserved beside the built-in tools. A worker's tool may be named `handoff`, `hand_back` or `ask_user`, and then
/// takes the place of Tenter's own.
const OTHER_TOOLS: [&str; 6] = ["delegate", "wait", "steer", "cancel", "accept", "check"];

fn file_of(worker: &Announcement, inside: &str) -> std::path::PathBuf {
    Path::new(&format!("<worker {}>", worker.pool)).join(inside)
}

pub(super) fn skill_sources(started: &[Announcement]) -> impl Iterator<Item = (&str, Source)> {
    started.iter().flat_map(|worker| {
        let source = |name, text| Source::new(&file_of(worker, &format!("{name}/SKILL.md")), text);
        worker.skills.iter().map(move |skill| (&*skill.name, source(&skill.name, &skill.markdown)))
    })
}

impl ParsedConfig {
    /// Call this after reading the config's own schemas, which win over a worker's of the same name.
    pub(super) fn add_started_workers(&mut self, started: &[Announcement]) {
        for worker in started {
            let declared = self.definition.workers.remove(&worker.pool).unwrap_or_default();
            if let Some((place, message)) = declared.lacking_in(worker) {
                self.error(File::Header, detail(format!("workers.{}.{place}", worker.pool), "not_offered", message));
            }
            let pool = WorkerPool { trust: declared.trust, ..WorkerPool::offered_by(worker) };
            self.definition.workers.insert(worker.pool.clone(), pool);
            for schema in &worker.schemas {
                let source = Source::new(&file_of(worker, &format!("{}.json", schema.name)), &schema.json);
                let json = OutputSchema::load(&source, &mut self.problems).unwrap_or(Json::Bool(true));
                self.definition.schemas.entry(schema.name.clone()).or_insert(json);
            }
        }
        self.check_worker_names();
    }

    fn check_worker_names(&mut self) {
        let pools = self.definition.workers.clone();
        let mut first_pool = BTreeMap::new();
        for (pool, offers) in &pools {
            // A pool that lists nothing may be one that a started worker fills in.
            let tools = Some(&offers.tools[..]).filter(|tools| !tools.is_empty());
            self.check_trust(&format!("workers.{pool}"), &offers.trust, tools);
            for (group, names) in offers.groups() {
                for (i, name) in names.iter().enumerate() {
                    let is_reserved = BUILT_IN_TOOLS.iter().chain(&OTHER_TOOLS).any(|tool| tool == name);
                    let message = match first_pool.insert((group, name), pool) {
                        Some(other) => format!("`{name}` is among the {group} of the pool `{other}` too"),
                        None if group == "tools" && (is_reserved || name.starts_with("mcp__")) => {
                            format!("the tool name `{name}` is Tenter's own")
                        }
                        None => continue,
                    };
                    let wrong = detail(format!("workers.{pool}.{group}.{i}"), "duplicate_name", message);
                    match offers.announced {
                        Some(_) => {
                            self.problems.push(Problem::with_file(Path::new(&format!("<worker {pool}>")), wrong))
                        }
                        None => self.error(File::Header, wrong),
                    }
                }
            }
        }
    }
}
