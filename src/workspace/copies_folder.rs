//! Where the copies lie.

use std::path::{Path, PathBuf};

use super::error::{FilesError, Result};
use crate::util::text::short_hash;

/// What tools look for in every folder above the one that they start in.
const SOUGHT_UPWARDS: &str = ".git .hg .cargo/config .cargo/config.toml Cargo.toml rust-toolchain rust-toolchain.toml go.mod \
    go.work package.json node_modules tsconfig.json pyproject.toml setup.cfg pytest.ini tox.ini conftest.py .python-version \
    pom.xml .mvn settings.gradle settings.gradle.kts Gemfile";

pub struct CopiesFolder {
    pub path: PathBuf,
    /// The other place that copies can have, if it exists. A run that began there goes on there.
    pub former: Option<PathBuf>,
}

impl CopiesFolder {
    /// Copies lie in the data folder, which outlasts a restart of the machine. They go under the temporary folder instead
    /// if that is inside a workspace, or if commands could see a project above it.
    pub fn choose(data: &Path, workspaces: &[&Path], sees_host: bool) -> Result<Self> {
        let in_data = data.join("copies");
        let name = format!("tenter-{}", short_hash(data.as_os_str().as_encoded_bytes()));
        let temporary = || private_folder(&std::env::temp_dir().canonicalize()?.join(&name), data);
        let has_project = |above: &Path| SOUGHT_UPWARDS.split_whitespace().any(|name| above.join(name).exists());
        let must_leave = workspaces.iter().any(|workspace| data.starts_with(workspace))
            || (sees_host && data.ancestors().any(has_project));
        Ok(match must_leave {
            true => Self { path: temporary()?, former: Some(in_data).filter(|folder| folder.exists()) },
            false if std::env::temp_dir().join(&name).exists() => Self { path: in_data, former: temporary().ok() },
            false => Self { path: in_data, former: None },
        })
    }

    pub fn of_run(&self, run: &str) -> PathBuf {
        let begun_elsewhere = self.former.as_ref().map(|former| former.join(run)).filter(|folder| folder.exists());
        begun_elsewhere.unwrap_or_else(|| self.path.join(run))
    }
}

/// Creates a folder that only the owner of `ours` can use. Anyone could have made that path first, so its owner and
/// mode are checked.
fn private_folder(path: &Path, ours: &Path) -> Result<PathBuf> {
    use std::os::unix::fs::{DirBuilderExt, MetadataExt};
    std::fs::DirBuilder::new().mode(0o700).recursive(true).create(path)?;
    let found = path.symlink_metadata()?;
    if !found.is_dir() || found.uid() != ours.metadata()?.uid() || found.mode() & 0o077 != 0 {
        return Err(FilesError::Other(format!("{} is not a private folder of this user", path.display())));
    }
    Ok(path.to_owned())
}
