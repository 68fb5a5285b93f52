//! A store keeps no more than it needs, and a read that fails is tried again.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::support::*;

fn in_session() -> SpawnRequest {
    SpawnRequest { session_id: "one".into(), ..goal("g") }
}

/// `count` is given the name of a table.
async fn check_upkeep(project: &Project, database: Option<&str>, count: impl Fn(&str) -> u32) {
    let model = Model::start(|_| text("done")).await;
    let server = Server::start(project.serving(&model).envs(database.map(|url| ("TENTER_DATABASE", url)))).await;
    let old = [server.run(goal("g")).await, server.run(goal("g")).await];
    project.set_header("budget: {max_llm_calls: 7}");
    server.reload().await;
    let mut new = Vec::new();
    for _ in 0..6 {
        new.push(server.run(in_session()).await);
    }
    assert_eq!((count("memories"), count("pins")), (3, 2));

    for (logs, pins_left) in [(&old[..1], 2), (&old[1..], 1), (&new[..], 0)] {
        for log in logs {
            server.delete(log.id()).await.unwrap();
        }
        assert_eq!(count("pins"), pins_left);
    }
    server.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(count("pins"), 1, "the config in use is pinned again");
}

#[tokio::test]
async fn sqlite_keeps_three_lines_of_memory_and_only_the_configs_of_its_runs() {
    let project = Project::solo("");
    let count = |table: &str| {
        project.database().query_row(&format!("SELECT count(*) FROM {table}"), [], |row| row.get(0)).unwrap()
    };
    check_upkeep(&project, None, count).await;
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn postgres_keeps_three_lines_of_memory_and_only_the_configs_of_its_runs() {
    let postgres = Postgres::start();
    let count = |table: &str| postgres.sql(&format!("SELECT count(*) FROM tenter_{table}")).parse().unwrap();
    check_upkeep(&Project::solo(""), Some(&postgres.url), count).await;
}

/// Passes connections on, and drops the first that sends `statement`. Returns its own address.
async fn dropping_once(statement: &'static str, address: String) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let own = listener.local_addr().unwrap();
    let once = std::sync::Arc::new(tokio::sync::SetOnce::new());
    tokio::spawn(async move {
        while let Ok((mut client, _)) = listener.accept().await {
            let mut database = TcpStream::connect(&address).await.unwrap();
            let once = once.clone();
            tokio::spawn(async move {
                let (mut from_client, mut to_client) = client.split();
                let (mut from_database, mut to_database) = database.split();
                let pass_on = async {
                    let mut sent = Vec::with_capacity(1 << 16);
                    while from_client.read_buf(&mut sent).await? > 0
                        && !(String::from_utf8_lossy(&sent).contains(statement) && once.set(()).is_ok())
                    {
                        to_database.write_all(&sent).await?;
                        sent.clear();
                    }
                    std::io::Result::Ok(())
                };
                tokio::select! {
                    _ = pass_on => {}
                    _ = tokio::io::copy(&mut from_database, &mut to_client) => {}
                }
            });
        }
    });
    own.to_string()
}

#[tokio::test]
#[ignore = "needs PostgreSQL"]
async fn a_read_whose_connection_drops_is_tried_again() {
    let postgres = Postgres::start();
    let project = Project::solo("");
    let model = Model::start(|_| text("done")).await;
    let address = postgres.url.split(['@', '/']).nth(3).unwrap();
    let flaky = dropping_once("SELECT line FROM tenter_memories", address.to_owned()).await;
    let url = format!("{}?sslmode=disable", postgres.url.replace(address, &flaky));
    let server = Server::start(project.serving(&model).env("TENTER_DATABASE", url)).await;

    server.run(in_session()).await.ended(Outcome::Ok);
    eventually("the warning", || server.log.lock().unwrap().contains("a read failed").then_some(())).await;
}
