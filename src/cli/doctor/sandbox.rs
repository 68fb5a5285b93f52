//! Finds how far this machine confines commands, and runs one in a copy of each workspace.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::report::{Finding, Section};
use crate::fabric::{Limits, Workspace};
use crate::run::{Hosts, Permit};
use crate::util::text::counted;
use crate::workspace::{CapKind, CommandLine, Confinement, FilesError, Output, TempFolder, WorkingCopy, Workspaces};

const RUN: &str = "doctor";

pub async fn examine(configured: BTreeMap<String, Workspace>, limits: &Limits) -> anyhow::Result<Vec<Section>> {
    let data = TempFolder::new_in(&std::env::temp_dir())?;
    let files = Arc::new(Workspaces::new(configured, data.path(), limits, true)?);
    let findings = level_and_caps(&files.confinement, !files.names().is_empty());
    let mut sections = vec![Section { title: "Sandbox".to_owned(), findings }];
    for root in files.names() {
        let mut findings = Vec::new();
        if let Err(error) = try_workspace(&files, &root, limits, &mut findings).await {
            let advice = "Correct that, or ignore in .gitignore what agents do not need.".to_owned();
            findings.push(Finding::Fails { what: error.to_string(), advice });
        }
        files.clear(RUN);
        sections.push(Section { title: format!("Workspace {root}"), findings });
    }
    Ok(sections)
}

fn level_and_caps(confinement: &Confinement, is_needed: bool) -> Vec<Finding> {
    if let Some(what) = confinement.refusal(true) {
        let advice = "Use Linux 6.2 or later, with Landlock among its security modules.".to_owned();
        return vec![if is_needed { Finding::Fails { what, advice } } else { Finding::Remark(what) }];
    }
    let mut findings = match confinement.lack_of_namespaces() {
        None => vec![Finding::Works("level: namespaces, Landlock and seccomp".to_owned())],
        Some(lack) => vec![Finding::Works("level: Landlock and seccomp".to_owned()), Finding::Remark(lack)],
    };
    let [of_processes, of_memory] = confinement.kinds_of_caps();
    for (key, kind) in [("command_processes", of_processes), ("command_memory_bytes", of_memory)] {
        findings.push(match kind {
            Some(CapKind::ControlGroup) => Finding::Works(format!("limits.{key} is available, by a control group")),
            Some(CapKind::ResourceLimit) => Finding::Works(format!("limits.{key} is available, by a resource limit")),
            None => Finding::Remark(format!("limits.{key} is not available, since no control group can be made")),
        });
    }
    findings.push(Finding::Works("limits.command_disk_bytes is available, by measuring".to_owned()));
    let advice = "Give Tenter a control group of its own, as systemd's Delegate=yes does.";
    findings
        .extend(confinement.caps_not_kept().into_iter().map(|what| Finding::Fails { what, advice: advice.to_owned() }));
    findings
}

async fn try_workspace(
    files: &Arc<Workspaces>,
    root: &str,
    limits: &Limits,
    findings: &mut Vec<Finding>,
) -> Result<(), FilesError> {
    let roots = vec![root.to_owned()];
    let (tree, left_out) = files.snapshot_originals(RUN, &roots).await?;
    let count = files.work(move |_, repository| repository.count_files(tree)).await?;
    findings.push(Finding::Works(format!("a copy has {}", counted(count, "file"))));
    findings.extend(left_out.into_iter().map(Finding::Remark));
    if !files.confinement.is_enforced() {
        return Ok(());
    }

    let (histories, _locks) = files.histories(&roots).await?;
    let working_copy = WorkingCopy::new(files.clone(), RUN, 0, roots, tree, tree);
    let (sandbox, _copy) =
        files.work(move |_, repository| working_copy.throwaway(repository, tree, &histories)).await?;
    if !sandbox.dependencies.is_empty() {
        let shown =
            sandbox.dependencies.iter().map(|folder| folder.strip_prefix(root).unwrap_or(folder).display().to_string());
        findings.push(Finding::Works(format!("commands also see {}", shown.collect::<Vec<_>>().join(", "))));
    }
    findings.extend(sandbox.take_remarks().into_iter().map(Finding::Remark));
    let line = CommandLine {
        command: "git rev-list --count HEAD".to_owned(),
        root: String::new(),
        permit: Permit { must_ask: false, may_write: true, has_network: false, hosts: Hosts::default() },
        skills: Vec::new(),
        timeout: limits.shell_s.duration(),
    };
    let output = Output::new(2000);
    sandbox.run(&line, &output, std::future::pending()).await?;
    let printed = output.take();
    findings.push(match printed.trim().parse() {
        Ok(commits) => Finding::Works(format!("a command runs, and its git sees {}", counted(commits, "commit"))),
        Err(_) => Finding::Remark(format!("a command runs, but git does not: {printed}")),
    });
    Ok(())
}
