//! `tenter doctor`.

use crate::support::*;

fn healthy(asked: &Asked) -> Answer {
    match asked.turn() {
        1 if !asked.offered().is_empty() => calls([("get_weather", json!({"city": "Paris"}))]),
        _ if asked.holds("JSON") => text(json!({"capital": "Paris"})),
        _ => text("Hello."),
    }
}

#[tokio::test]
async fn it_tries_text_a_tool_and_json_over_every_api_and_needs_no_config() {
    for api in APIS {
        let model = Model::start(healthy).await;
        let project = Project::empty();
        let doctor = project.tenter(&["doctor", "--llm-url", &model.url, "--llm-api", api, "--model", "m"]).await;
        let expected = [&format!("api {api}"), "ok    text", "ok    a tool call", "ok    JSON", "Everything works."];
        assert!(doctor.code == 0 && expected.iter().all(|line| doctor.out.contains(line)), "{doctor}");
        assert!(model.asked().len() == 4 && !project.has(".tenter"));
    }
}

#[tokio::test]
async fn it_says_what_to_change_for_each_model_and_server_that_fails() {
    let (_socket, closed) = closed_port();
    let good = Model::start(healthy).await;
    let locked = Model::answering([status(401, "bad key planted-secret")]).await;
    let chatty = Model::answering([text("Well, it depends.")]).await;
    let alias = |name: &str, url: &str| format!("    {name}: {{base_url: '{url}', api_key: planted-secret}}\n");
    let aliases =
        [alias("good", &good.url), alias("locked", &locked.url), alias("chatty", &chatty.url), alias("down", &closed)];
    let notes = repository().join("tests/mcp/notes.cjs");
    let project = Project::solo(&format!(
        "llm:\n  model: good\n  models:\n{}mcp:
  notes: {{command: node, args: ['{}', done.txt, save, list], read_only: [lst]}}
  absent: {{command: no-such-program}}
  crashing: {{command: sh, args: [-c, exit 7]}}
  unsplit: {{command: node server.js}}
  far: {{url: '{closed}'}}",
        aliases.concat(),
        notes.display()
    ))
    .agent("solo", "kind: llm\nuse: [mcp__notes__safe]");
    let doctor = project.tenter(&["doctor", "."]).await;

    let about = |title: &str| {
        doctor.out.split("\n\n").find(|section| section.starts_with(title)).unwrap_or_else(|| panic!("{doctor}"))
    };
    for (title, advice) in [
        ("model locked", "Check the key"),
        ("model down", "Start the server"),
        ("model chatty", "need a model that calls them"),
        ("model chatty", "need JSON"),
        ("MCP server notes", "it offers 2 tools"),
        ("MCP server notes", "did you mean `list`?"),
        ("MCP server notes", "FAIL  agent `solo`: there is no tool `mcp__notes__safe`"),
        ("MCP server notes", "will wait to be allowed: save, list"),
        ("MCP server unsplit", "and put the rest under `args`"),
        ("MCP server absent", "cannot start `no-such-program`"),
        ("MCP server crashing", "exit status: 7"),
        ("MCP server far", "correct `url`"),
    ] {
        assert!(about(title).contains(advice), "{title}: {doctor}");
    }
    assert!(
        doctor.code == 1 && !about("model good").contains("FAIL") && !doctor.to_string().contains("planted"),
        "{doctor}"
    );
    assert!(!project.has("done.txt"));
}

#[tokio::test]
async fn with_no_model_it_says_once_how_to_set_one() {
    let doctor = Project::team("", "", &["worker"]).tenter(&["doctor", "."]).await;
    assert!(doctor.code == 1 && doctor.out.matches("anthropic/NAME").count() == 1, "{doctor}");
}

#[tokio::test]
async fn it_asks_with_an_agents_own_settings() {
    let model = Model::start(|asked| match asked.raw["temperature"].as_f64() {
        Some(_) => status(400, "this model takes no temperature"),
        None => healthy(asked),
    })
    .await;
    let project = Project::new("").agent("solo", "kind: llm\ntemperature: 0.7");
    let doctor = project.tenter(&["doctor", ".", "--llm-url", &model.url]).await;
    assert!(doctor.code == 1 && doctor.out.contains("Remove `temperature`"), "{doctor}");
}

#[tokio::test]
async fn one_lost_answer_is_no_fault() {
    let mut is_first = true;
    let lost = steps([Step::Text("Hel".into())]);
    let model =
        Model::start(move |asked| if std::mem::take(&mut is_first) { lost.clone() } else { healthy(asked) }).await;
    let doctor = Project::empty().tenter(&["doctor", "--llm-url", &model.url]).await;
    assert_eq!(doctor.code, 0, "{doctor}");
}

#[tokio::test]
async fn a_key_in_an_mcp_servers_path_is_not_shown_when_the_server_redirects() {
    use tokio::io::AsyncWriteExt;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/planted-key/mcp", listener.local_addr().unwrap());
    let redirect = format!("HTTP/1.1 307 Temporary Redirect\r\nlocation: {url}/\r\ncontent-length: 0\r\n\r\n");
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let mut socket = tokio::io::BufReader::new(socket);
            if crate::support::http::receive(&mut socket).await.is_some() {
                socket.write_all(redirect.as_bytes()).await.unwrap();
            }
        }
    });
    let doctor = Project::solo(&format!("mcp: {{s: {{url: '{url}'}}}}")).tenter(&["doctor", "."]).await;
    assert!(doctor.out.contains("HTTP 307") && !doctor.to_string().contains("planted"), "{doctor}");
}
