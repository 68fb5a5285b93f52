//! Checks the workspaces and MCP servers that a config names.

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use super::parsed::{File, ParsedConfig};
use super::resources::{McpServer, Workspace, plain_name};
use crate::failure::detail;

impl ParsedConfig {
    pub(super) fn add_workspaces(&mut self, folder: &Path, workspaces: BTreeMap<String, Workspace>) {
        for (name, mut workspace) in workspaces {
            let loc = |field: &str| format!("workspaces.{name}{field}");
            if plain_name(&name) != name {
                self.error(
                    File::Header,
                    detail(loc(""), "invalid_name", "a name is up to 64 letters, digits, `_` and `-`"),
                );
            }
            let is_inside = |path: &&PathBuf| {
                path.components().all(|part| matches!(part, Component::Normal(_))) && path.file_name().is_some()
            };
            let shared = workspace.share.iter().filter(|path| path.is_relative()).map(|path| (".share", path));
            for (field, path) in
                shared.chain(workspace.caches.iter().map(|path| (".caches", path))).filter(|(_, path)| !is_inside(path))
            {
                self.error(
                    File::Header,
                    detail(
                        loc(field),
                        "value_error",
                        format!("{} is not a folder inside the workspace", path.display()),
                    ),
                );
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
}
