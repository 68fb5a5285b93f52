//! All that the commands on one copy share: a home, a temporary folder, dependencies, git and, where there are any,
//! namespaces. It is prepared before the first of them.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use super::command_dir::{CommandDir, open_root};
use super::confinement::Confinement;
use super::dependencies::{Dependencies, Ecosystem, cargo_sources};
use super::error::Result;
use super::folder::{Folder, if_there};
use super::git_in_copy::GitInCopy;
use super::history::History;
use super::layout::{self, Layout, RootToShow};
use super::linked_folders;
use super::repository::{Repository, Tree};
use super::snapshot::SnapshotLimits;
use super::users_git::outer_rules;
use super::walk::Walk;
use crate::process::in_home;
use crate::util::blocking::lock;

/// Each root's history, or why it could not be packed.
pub type Histories = BTreeMap<String, std::result::Result<History, String>>;
/// The folders of the skills that have files beside their `SKILL.md`, by the skill's name.
pub type SkillFolders = BTreeMap<String, PathBuf>;

pub struct Sandbox {
    pub(super) dir: CommandDir,
    pub(super) confinement: Arc<Confinement>,
    /// It lies beside the copy. Commands are given some of its subfolders, and never the folder itself.
    pub(super) private: PathBuf,
    pub(super) layout: Layout,
    pub(super) env: BTreeMap<String, OsString>,
    /// A marker file that says that the set-up commands have run. `None` for a copy that needs none.
    pub(super) set_up_mark: Option<PathBuf>,
    /// What the copy and `private` took before the first command, if that was measured.
    pub(super) disk_bytes_at_first: OnceLock<u64>,
    /// The user's folders that are shown in the copy, each below its root's name.
    pub dependencies: Vec<PathBuf>,
    remarks: Mutex<Vec<String>>,
}

/// What a sandbox is prepared from.
pub struct Preparation<'a> {
    pub dir: CommandDir,
    pub confinement: &'a Arc<Confinement>,
    pub limits: SnapshotLimits,
    pub data_folder: &'a Path,
    pub private: PathBuf,
    pub set_up_mark: Option<PathBuf>,
    /// The tree that git shows as the last commit.
    pub base: Tree,
    pub histories: &'a Histories,
    /// It gets a folder of git objects for each root.
    pub git_objects: PathBuf,
    /// For each root, the folder that holds its caches.
    pub caches: Vec<PathBuf>,
    pub skills: SkillFolders,
}

impl Preparation<'_> {
    pub fn prepare(self, repository: &Repository) -> Result<Sandbox> {
        let mut remarks = Vec::new();
        let mut roots = Vec::new();
        let mut ecosystems = BTreeSet::new();
        let is_new = !self.private.join("home").exists();
        for folder in ["home", "tmp"] {
            fs::create_dir_all(self.private.join(folder))?;
        }
        for index in 0..self.dir.roots.len() {
            let (root, found) = self.prepare_root(repository, index, &mut remarks)?;
            roots.push(root);
            ecosystems.extend(found);
        }

        let mut env = BTreeMap::new();
        let layout = if self.confinement.has_namespaces() {
            if let Some(sources) =
                ecosystems.contains(&Ecosystem::Cargo).then(cargo_sources).flatten().filter(|_| is_new)
            {
                fs::create_dir_all(self.private.join("home/.cargo"))?;
                fs::write(self.private.join("home/.cargo/config.toml"), sources)?;
            }
            layout::in_namespaces(&self.dir, &self.private, &roots, &ecosystems, &self.skills, &mut remarks)?
        } else {
            for root in &roots {
                linked_folders::link(root, &self.private, &repository.cancel)?;
            }
            if ecosystems.contains(&Ecosystem::Python) {
                env.insert("PYTHONPATH".to_owned(), linked_folders::redirect_python(&roots, &self.private)?.into());
            }
            // If a command deletes the copy's `.git`, git must not find the user's above it.
            env.insert("GIT_CEILING_DIRECTORIES".to_owned(), self.dir.copy_path.with_file_name("").into());
            layout::on_host(&self.dir, &self.private, &roots, self.skills)
        };
        env.extend(usual_variables(&layout));
        for (name, value) in self.dir.roots.iter().flat_map(|(_, workspace)| &workspace.env) {
            let own = env.remove(name).filter(|_| name == "PYTHONPATH");
            env.insert(
                name.clone(),
                [value.into()].into_iter().chain(own).collect::<Vec<OsString>>().join(":".as_ref()),
            );
        }
        Ok(Sandbox {
            dir: self.dir,
            confinement: self.confinement.clone(),
            private: self.private,
            layout,
            env,
            set_up_mark: self.set_up_mark,
            disk_bytes_at_first: OnceLock::new(),
            dependencies: roots.iter().flat_map(RootToShow::named_dependencies).collect(),
            remarks: Mutex::new(remarks),
        })
    }

    fn prepare_root(
        &self,
        repository: &Repository,
        index: usize,
        remarks: &mut Vec<String>,
    ) -> Result<(RootToShow, BTreeSet<Ecosystem>)> {
        let (name, workspace) = &self.dir.roots[index];
        let folder = open_root(&self.dir.copy, name)?;
        let base = repository.root_of(self.base, name)?;
        let outer_rules = &outer_rules(&workspace.path)?;
        let mut apart = workspace.kept_apart();
        let passed_over =
            [&apart[..], &Vec::from_iter(self.data_folder.strip_prefix(&workspace.path).map(Path::to_owned))];
        let walk = Walk {
            is_original: true,
            apart: &passed_over.concat(),
            outer_rules,
            ..self.limits.walk(&repository.cancel)
        };
        let Dependencies { folders, generated, ecosystems } = Dependencies::find(&workspace.path, &walk)?;

        let is_untracked =
            |path: &&PathBuf| repository.git.find_tree(base).is_ok_and(|tree| tree.get_path(path).is_err());
        // A set-up command makes the project's dependency folders itself, and could not replace a mount.
        let wanted = |path: &&PathBuf| workspace.setup.is_none() && is_untracked(path);
        let mut dependencies: Vec<PathBuf> = folders.iter().filter(wanted).cloned().collect();
        if !self.confinement.has_namespaces() && !dependencies.is_empty() {
            let names: Vec<_> = dependencies.drain(..).take(5).map(|path| format!("`{}`", path.display())).collect();
            let names = names.join(", ");
            remarks.push(format!("without namespaces, commands see {names} only if workspaces.{name}.share lists it"));
        }
        for file in generated.iter().filter(wanted) {
            copy_in(&workspace.path, file, &folder)?;
        }

        let history = match self.histories.get(name) {
            Some(Err(why)) => {
                remarks.push(format!("git has no history of `{name}`: {why}"));
                None
            }
            known => known.and_then(|history| history.as_ref().ok()),
        };
        let objects = self.git_objects.join(name);
        let objects_seen_at =
            if self.confinement.has_namespaces() { layout::git_objects_of(name) } else { objects.clone() };
        apart.extend(dependencies.iter().cloned());
        let git = GitInCopy {
            base,
            history,
            objects: &objects,
            objects_seen_at: &objects_seen_at,
            apart: &apart,
            outer_rules,
        };
        git.make(repository, &folder, &self.private.join("git"))?;

        dependencies.extend(workspace.shared_inside().map(Path::to_owned));
        let caches: Vec<_> =
            workspace.caches.iter().map(|inside| (inside.clone(), self.caches[index].join(inside))).collect();
        caches.iter().try_for_each(|(_, cache)| fs::create_dir_all(cache))?;
        let root = RootToShow {
            name: name.clone(),
            workspace: workspace.clone(),
            folder,
            copy_path: self.dir.copy_path.join(name),
            dependencies,
            caches,
            git_objects: objects,
        };
        Ok((root, ecosystems))
    }
}

/// Copies one of the user's files, unless something is in its place or its folder is gone.
fn copy_in(workspace: &Path, file: &Path, copy: &Folder) -> Result<()> {
    let mut original = Folder::open(workspace)?.open_file(file)?;
    if if_there(copy.entry(file))?.is_none()
        && let Some(mut new) = if_there(copy.replace_file(file))?
    {
        std::io::copy(&mut original, &mut new)?;
    }
    Ok(())
}

fn usual_variables(layout: &Layout) -> BTreeMap<String, OsString> {
    // Java takes its home from /etc/passwd. And Maven refuses a file that came from a mirror which only the user's settings
    // name, unless it does not find its record of that.
    let home = layout.home.to_str().filter(|home| !home.contains(' ')).map(|home| format!("-Duser.home={home} "));
    let of_maven =
        "-Daether.enhancedLocalRepository.trackingFilename=_tenter -Daether.connector.http.useSystemProperties=true";
    let mut all: Vec<(&str, OsString)> = vec![
        ("HOME", layout.home.clone().into()),
        ("TMPDIR", layout.temporary.clone().into()),
        ("MAVEN_OPTS", (home.unwrap_or_default() + of_maven).into()),
        // Compiled Python would otherwise show up in the change of any project that does not ignore it.
        ("PYTHONDONTWRITEBYTECODE", "1".into()),
        ("GIT_CONFIG_NOSYSTEM", "1".into()),
        ("npm_config_update_notifier", "false".into()),
    ];
    if std::env::var_os("RUSTUP_HOME").is_none() {
        all.extend(in_home(".rustup").map(|rustup| ("RUSTUP_HOME", rustup.into())));
    }
    all.into_iter().map(|(name, value)| (name.to_owned(), value)).collect()
}

impl Sandbox {
    /// What commands lack that they were meant to have. Each is returned once.
    pub fn take_remarks(&self) -> Vec<String> {
        std::mem::take(&mut lock(&self.remarks))
    }

    /// The set-up commands that have yet to run, each with its root.
    pub fn setup(&self) -> Vec<(String, String)> {
        let roots = self.dir.roots.iter().filter(|_| self.set_up_mark.as_ref().is_some_and(|mark| !mark.exists()));
        roots.filter_map(|(root, workspace)| Some((workspace.setup.clone()?, root.clone()))).collect()
    }

    pub fn mark_as_set_up(&self) -> std::io::Result<()> {
        self.set_up_mark.iter().try_for_each(|mark| fs::write(mark, ""))
    }
}
