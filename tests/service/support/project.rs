//! A config folder in a temporary directory, and the binary run on it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use tokio::process::Command;

use super::{Json, Model, Server, soon};

pub struct Project {
    folder: tempfile::TempDir,
    _deadline: Option<super::deadline::Deadline>,
}

pub struct Output {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl std::fmt::Display for Output {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "exit {}\n--- stdout\n{}\n--- stderr\n{}", self.code, self.out, self.err)
    }
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

/// `TENTER_BIN` names another build, to record stores with it or to see a test fail on it.
pub fn binary() -> PathBuf {
    std::env::var_os("TENTER_BIN").map_or_else(|| env!("CARGO_BIN_EXE_tenter").into(), PathBuf::from)
}

/// A command with none of the developer's endpoints, keys, proxies or collectors.
pub fn isolated(program: impl AsRef<std::ffi::OsStr>) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("PATH", std::env::var_os("PATH").unwrap()).stdin(Stdio::null()).kill_on_drop(true);
    command.envs(std::env::var_os("TENTER_TEST_API").map(|api| ("TENTER_LLM_API", api)));
    command
}

pub async fn output(command: &mut Command) -> Output {
    let done = soon("the command exits", command.output()).await.unwrap();
    Output {
        code: done.status.code().unwrap(),
        out: String::from_utf8(done.stdout).unwrap(),
        err: String::from_utf8(done.stderr).unwrap(),
    }
}

impl Project {
    /// `header` is the frontmatter of fabric.md.
    pub fn new(header: &str) -> Self {
        Self::empty().file("fabric.md", format!("---\n{header}\n---\n"))
    }

    pub fn empty() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), _deadline: Some(super::deadline::Deadline::of_this_test()) }
    }

    /// For a folder that outlasts many tests.
    pub fn without_deadline() -> Self {
        Self { folder: tempfile::tempdir().unwrap(), _deadline: None }
    }

    /// A `lead` of this kind over `llm` agents.
    pub fn team(header: &str, lead: &str, workers: &[&str]) -> Self {
        let project =
            Self::new(header).agent("lead", &format!("kind: supervisor\n{lead}\nsub_agents: [{}]", workers.join(", ")));
        workers.iter().fold(project, |project, name| project.agent(name, "kind: llm"))
    }

    pub fn solo(header: &str) -> Self {
        Self::new(header).agent("solo", "kind: llm")
    }

    pub fn agent(self, name: &str, frontmatter: &str) -> Self {
        self.file(
            &format!("agents/{name}/AGENT.md"),
            format!("---\n{frontmatter}\ndescription: Does {name} work\n---\nI am {name}.\n"),
        )
    }

    /// In the folder `skills`, which the header must list.
    pub fn skill(self, name: &str, frontmatter: &str, body: &str) -> Self {
        let common = format!("name: {name}\nversion: 1.0.0\ndescription: Does {name} when it is asked to");
        self.file(&format!("skills/{name}/SKILL.md"), format!("---\n{common}\n{frontmatter}\n---\n{body}"))
    }

    /// A prompt skill from the port `text` to the port `out`, whose request starts with its name.
    pub fn prompt_skill(self, name: &str) -> Self {
        let ports = "runtime: prompt\ninputs: {text: {type: text}}\noutputs: {out: {type: text}}";
        self.skill(name, ports, &format!("## Instructions\n{name} for {{objective}}: {{inputs.text}}"))
    }

    /// Replaces the frontmatter of fabric.md.
    pub fn set_header(&self, header: &str) {
        self.write("fabric.md", format!("---\n{header}\n---\n"));
    }

    pub fn file(self, path: &str, content: impl AsRef<[u8]>) -> Self {
        self.write(path, content);
        self
    }

    pub fn write(&self, path: &str, content: impl AsRef<[u8]>) {
        std::fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        std::fs::write(self.path(path), content).unwrap();
    }

    pub fn read(&self, path: &str) -> String {
        std::fs::read_to_string(self.path(path)).unwrap()
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.folder.path().join(path)
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = isolated(binary());
        command.current_dir(self.folder.path()).args(args);
        command.envs(
            (args.first() == Some(&"serve")).then(|| Some(("TENTER_DATABASE", self.shared_database()?))).flatten(),
        );
        command
    }

    pub async fn tenter(&self, args: &[&str]) -> Output {
        output(&mut self.command(args)).await
    }

    /// A connection of the test's own to the SQLite store.
    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.path(".tenter/tenter.db")).unwrap()
    }

    /// Of every file below `folder`.
    pub fn bytes_in(&self, folder: &str) -> Vec<u8> {
        let files = walkdir::WalkDir::new(self.path(folder)).into_iter().flatten();
        files.flat_map(|file| std::fs::read(file.path())).flatten().collect()
    }

    /// `--trace-out` lines as `path event detail`.
    pub fn trace(&self, path: &str) -> Vec<String> {
        let line = |line: &str| {
            let entry: Json = serde_json::from_str(line).unwrap();
            ["path", "event", "detail"].map(|key| entry[key].as_str().unwrap()).join(" ")
        };
        self.read(path).lines().map(line).collect()
    }

    pub fn serving(&self, model: &Model) -> Command {
        self.command(&["serve", ".", "--listen", "127.0.0.1:0", "--llm-url", &model.url])
    }

    pub async fn serve(&self, model: &Model) -> Server {
        Server::start(&mut self.serving(model)).await
    }

    pub async fn serve_over(&self, api: &str, model: &Model) -> Server {
        Server::start(self.serving(model).args(["--llm-api", api])).await
    }

    pub async fn serve_without_model(&self) -> Server {
        Server::start(&mut self.command(&["serve", ".", "--listen", "127.0.0.1:0"])).await
    }
}
