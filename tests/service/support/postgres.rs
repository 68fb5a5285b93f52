//! A PostgreSQL of a test's own, on loopback, with a password and TLS. `initdb` and `psql` must be on PATH.

use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::process::Command;

use super::{Model, Project, Server, free_port};

pub const DATABASE_PASSWORD: &str = "the-database-password";
/// If set, every `serve` of a project gets a database of its own on that server, which counts them in a sequence.
pub const SHARED_POSTGRES: &str = "TENTER_TEST_POSTGRES";
const NOBODY: u32 = 65_534;

pub struct Postgres {
    pub home: Project,
    pub url: String,
}

fn succeed(command: &mut Command) -> String {
    let done = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(done.status.success(), "{command:?}: {done:?}");
    String::from_utf8(done.stdout).unwrap().trim().to_owned()
}

pub fn psql(url: &str, arguments: &[&str]) -> String {
    succeed(Command::new("psql").args([url, "-XqAt", "-v", "ON_ERROR_STOP=1"]).args(arguments))
}

impl Postgres {
    pub fn start() -> Self {
        let home = Project::without_deadline().file("password", DATABASE_PASSWORD);
        let port = free_port();
        home.certify("db");
        std::fs::set_permissions(home.path("db.key"), PermissionsExt::from_mode(0o600)).unwrap();
        for path in ["", "db.key"].into_iter().filter(|_| rustix::process::geteuid().is_root()) {
            std::os::unix::fs::chown(home.path(path), Some(NOBODY), None).unwrap();
        }
        let this = Self { home, url: format!("postgres://tenter:{DATABASE_PASSWORD}@127.0.0.1:{port}/postgres") };
        this.run(
            "initdb",
            &["-U", "tenter", "--pwfile", "password", "-A", "scram-sha-256", "--no-sync", "--no-locale"],
        );
        let settings = format!(
            "port = {port}\nlisten_addresses = '127.0.0.1'\nunix_socket_directories = ''\nfsync = off\n\
             ssl = on\nssl_cert_file = '../db.pem'\nssl_key_file = '../db.key'\n"
        );
        this.home.write("data/postgresql.auto.conf", settings);
        this.control("start");
        this
    }

    /// It refuses to run as root.
    fn run(&self, program: &str, arguments: &[&str]) {
        let mut command = Command::new(program);
        if rustix::process::geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        succeed(command.current_dir(self.home.path("")).args(["-D", "data"]).args(arguments));
    }

    /// `start`, `stop` or `restart`.
    pub fn control(&self, action: &str) {
        self.run("pg_ctl", &["-l", "log", "-m", "fast", "-w", action]);
    }

    pub fn sql(&self, statement: &str) -> String {
        psql(&self.url, &["-c", statement])
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        if self.home.has("data/postmaster.pid") {
            self.control("stop");
        }
    }
}

impl Project {
    /// Set if `SHARED_POSTGRES` is.
    pub fn shared_database_url(&self) -> Option<String> {
        let server = std::env::var(SHARED_POSTGRES).ok()?;
        Some(format!("{}/{}", server.rsplit_once('/').unwrap().0, self.database_name()))
    }

    fn database_name(&self) -> String {
        format!("test{}", hex::encode(self.path("").file_name().unwrap().as_encoded_bytes()))
    }

    /// Creates it if need be. These tests have one server at a time, so an earlier one's lease is ended here and not
    /// waited for.
    pub fn shared_database(&self) -> Option<String> {
        let url = self.shared_database_url()?;
        let server = std::env::var(SHARED_POSTGRES).unwrap();
        let name = self.database_name();
        if self.has("database") {
            psql(&url, &["-c", "DELETE FROM tenter_replicas"]);
        } else {
            psql(&server, &["-c", &format!("CREATE DATABASE {name}"), "-c", "SELECT nextval('databases_made')"]);
            self.write("database", "");
        }
        Some(url)
    }
}

/// The databases of all the tests together would take gigabytes.
impl Drop for Project {
    fn drop(&mut self) {
        if let Some(server) = std::env::var(SHARED_POSTGRES).ok().filter(|_| self.has("database")) {
            // One that is still in use stays, which is no reason to fail its test.
            let statement = format!("DROP DATABASE {} WITH (FORCE)", self.database_name());
            let _ = Command::new("psql").args([&server, "-Xqc", &statement]).output();
        }
    }
}

pub async fn replicas<const N: usize>(project: &Project, model: &Model, postgres: &Postgres) -> [Server; N] {
    let start = async |n: usize| {
        let mut command = project.telling_of_sleep(model);
        Server::start(command.env("TENTER_DATABASE", &postgres.url).args(["--data", &format!("data-{n}")])).await
    };
    futures::future::join_all((0..N).map(start)).await.try_into().ok().unwrap()
}
