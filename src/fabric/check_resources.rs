//! Checks the workspaces, MCP servers and hosts that a config names.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::authority::Network;
use super::parsed::{File, ParsedConfig};
use super::resources::{McpServer, Workspace, plain_name};
use crate::failure::detail;
use crate::run::flaw_in_host_pattern;

impl ParsedConfig {
    pub(super) fn add_workspaces(&mut self, folder: &Path, workspaces: BTreeMap<String, Workspace>) {
        for (name, mut workspace) in workspaces {
            let loc = |field: &str| format!("workspaces.{name}{field}");
            if plain_name(&name) != name {
                let invalid = detail(loc(""), "invalid_name", "a name is up to 64 letters, digits, `_` and `-`");
                self.error(File::Header, invalid);
            }
            let is_inside = |path: &&PathBuf| {
                path.components().all(|part| matches!(part, Component::Normal(_))) && path.file_name().is_some()
            };
            let shared = workspace.share.iter().filter(|path| path.is_relative()).map(|path| (".share", path));
            let caches = workspace.caches.iter().map(|path| (".caches", path));
            for (field, path) in shared.chain(caches).filter(|(_, path)| !is_inside(path)) {
                let message = format!("{} is not a folder inside the workspace", path.display());
                self.error(File::Header, detail(loc(field), "value_error", message));
            }
            for path in workspace.share.iter_mut().chain(&mut workspace.caches) {
                *path = path.components().collect();
            }
            match folder.join(&workspace.path).canonicalize().ok().filter(|path| path.is_dir()) {
                Some(path) => drop(self.workspaces.insert(name, Workspace { path, ..workspace })),
                None => self.error(
                    File::Header,
                    detail(loc(".path"), "missing_file", format!("there is no folder {}", workspace.path.display())),
                ),
            }
        }
    }

    pub(super) fn add_mcp_servers(&mut self, servers: BTreeMap<String, McpServer>) {
        for (name, mut server) in servers {
            let loc = format!("mcp.{name}");
            if server.command.is_some() == server.url.is_some() {
                self.error(File::Header, detail(&loc, "value_error", "give either `command` or `url`"));
            }
            if plain_name(&name) != name || name.contains("__") {
                self.error(File::Header, detail(&loc, "invalid_name", "a name is letters, digits, `-` and single `_`"));
            }
            for value in server.url.iter_mut().chain(server.headers.values_mut()).chain(server.env.values_mut()) {
                *value = self.expand(&loc, value).unwrap_or_default();
            }
            self.check_trust(&loc, &server.trust, None);
            self.mcp.insert(name, server);
        }
    }

    pub(super) fn check_hosts(&mut self, file: File, loc: &str, hosts: Option<&[String]>, network: Option<Network>) {
        let Some(hosts) = hosts else { return };
        for (i, flaw) in hosts.iter().enumerate().filter_map(|(i, pattern)| Some((i, flaw_in_host_pattern(pattern)?))) {
            self.error(file, detail(format!("{loc}.{i}"), "value_error", flaw));
        }
        if network == Some(Network::None) {
            let idle = detail(loc, "hosts_without_network", "commands have no network, so they reach none of these");
            self.warning(file, idle.hinting("set `network: all` under `policy` in fabric.md; `hosts` narrows that"));
        }
    }
}
