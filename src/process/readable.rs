//! The system's folders and the toolchains, which every sandboxed command may read.

use std::path::{Path, PathBuf};

/// Most of /etc is left out, since it holds keys. So is Maven's `settings.xml`.
const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /opt /nix/store /sys/devices/system/cpu /sys/fs/cgroup \
    /etc/alternatives /etc/ld.so.cache /etc/ld.so.conf /etc/ld.so.conf.d /etc/passwd /etc/group /etc/hosts /etc/resolv.conf \
    /etc/nsswitch.conf /etc/services /etc/protocols /etc/localtime /etc/timezone /etc/os-release /etc/mime.types \
    /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/ca-trust /etc/pki/tls/certs /etc/ca-certificates /etc/crypto-policies \
    /etc/fonts /etc/terminfo /etc/maven/m2.conf /etc/maven/logging";
/// The last three hold what links in `~/.local/bin` lead to.
const TOOLCHAINS_IN_HOME: [&str; 9] = [
    ".rustup",
    ".cargo/bin",
    ".pyenv",
    ".nvm/versions",
    ".local/share/uv/python",
    ".sdkman/candidates",
    ".local/lib/node_modules",
    ".local/share/pipx/venvs",
    ".local/share/uv/tools",
];
const TOOLCHAIN_VARIABLES: [&str; 4] = ["RUSTUP_HOME", "PYENV_ROOT", "JAVA_HOME", "GOROOT"];

/// The path of `folder` in the home directory, or `None` if it does not exist.
pub fn in_home(folder: &str) -> Option<PathBuf> {
    Some(std::env::home_dir()?.join(folder)).filter(|path| path.exists())
}

/// Whether `folder` is a virtual environment of Python's or conda's.
pub fn is_python_environment(folder: &Path) -> bool {
    folder.join("pyvenv.cfg").exists() || folder.join("conda-meta").exists()
}

/// Some may not exist.
pub fn system_and_toolchains() -> Vec<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path: Vec<PathBuf> = std::env::split_paths(&path).collect();
    let environments = on_path.iter().filter_map(|bin| bin.parent()).filter(|top| is_python_environment(top));
    let in_etc = std::fs::read_dir("/etc").into_iter().flatten().flatten().map(|entry| entry.path());

    let mut all: Vec<PathBuf> = SYSTEM.split_whitespace().map(PathBuf::from).collect();
    all.extend(in_etc.filter(|path| path.to_string_lossy().starts_with("/etc/java")));
    all.extend(TOOLCHAINS_IN_HOME.into_iter().filter_map(in_home));
    all.extend(TOOLCHAIN_VARIABLES.iter().filter_map(std::env::var_os).map(PathBuf::from));
    all.extend(environments.map(Path::to_owned));
    all.extend(on_path);
    all.retain(|path| path.is_absolute());
    all
}
