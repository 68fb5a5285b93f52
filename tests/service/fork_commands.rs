//! `tenter fork`, `rerun` and `compare`, with a server and with none.

use crate::support::*;

const SCRIPT: &str = "replies:
  - {path: solo, when: in French, text: Bonjour.}
  - {path: solo, turn: 1, tool_calls: [{name: write_file, arguments: {path: b.txt, content: b}}]}
  - {path: solo, text: Hello.}";

/// The newest run of the data folder.
async fn newest(project: &Project) -> String {
    let listed = project.tenter(&["runs", "--data", ".tenter", "--json", "--limit", "1"]).await;
    listed.out.parse::<Json>().unwrap()["runId"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_run_of_tenter_run_is_forked_rerun_and_compared_with_no_server_and_no_flags() {
    let project = Project::empty().agent("solo", ALL_TOOLS).file("repo/a.txt", "one\n").file("script.yaml", SCRIPT);
    let ran =
        project.tenter(&["run", ".", "Greet.", "--script", "script.yaml", "--workspace", "repo", "--dry-run"]).await;
    assert_eq!(ran.code, 0, "{ran}");
    let source = newest(&project).await;

    let rerun = project.tenter(&["rerun", &source]).await;
    assert!(rerun.code == 0 && rerun.out == ran.out && rerun.err.contains("2 recorded answers reused"), "{rerun}");
    let same = project.tenter(&["compare", &source, &newest(&project).await]).await;
    assert!(same.out.contains("2 (2 reused)") && same.out.contains("are the same"), "{same}");

    let events = project.tenter(&["watch", &source, "--plain"]).await.err;
    let last_call = events.rsplit("(call ").next().unwrap().split(')').next().unwrap();
    let forked = project.tenter(&["fork", &source, "--at", last_call, "--steer", ".=Say it in French."]).await;
    assert!(forked.out.starts_with("Bonjour.") && !forked.err.contains("calls write_file"), "{forked}");
    let fork = newest(&project).await;
    assert!(project.tenter(&["show", &fork]).await.out.contains(&format!("a fork of {source}")));
    let compared = project.tenter(&["compare", &source, &fork]).await;
    let sections = "  user message, which is new:\n  + Say it in French.\n\nOutput of solo\n  - Hello.\n  + Bonjour.\n";
    assert!(compared.out.ends_with(sections), "{compared}");

    assert!(!project.has("repo/b.txt"));
    assert_eq!(project.tenter(&["accept", &fork]).await.code, 0);
    assert_eq!(project.read("repo/b.txt"), "b");
}

#[tokio::test]
async fn a_servers_run_is_rerun_there_or_on_its_folder_once_it_has_stopped() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([pay(if asked.holds("Tip well.") { 90 } else { 10 })]),
        _ => text("paid"),
    })
    .await;
    let server = project.serve(&model).await;
    server.effects().await;
    let source = server.run(goal("pay")).await;
    project.write("agents/solo/AGENT.md", project.read("agents/solo/AGENT.md") + "Tip well.");
    server.reload().await;
    assert_eq!(server.command(&project, &["rerun", source.id()]).await.out, "paid\n");
    let ignored = server.command(&project, &["rerun", source.id(), "--model", "other"]).await;
    assert!(ignored.code == 2 && ignored.err.contains("--config"), "{ignored}");

    let rerun = server.runs().await.remove(0).run_id;
    let compared =
        server.command(&project, &["compare", source.id(), &rerun, "--json"]).await.out.parse::<Json>().unwrap();
    assert_eq!(compared["first_different_request"]["changes"], json!(["system message:", "+ Tip well."]));
    assert_eq!(compared["tool_calls"], json!([r#"- solo: pay {"cents":10}"#, r#"+ solo: pay {"cents":90} (denied)"#]));
    server.stop().await;
    if project.shared_database_url().is_none() {
        let last_event = source.0.len().to_string();
        let forked = project.tenter(&["fork", source.id(), "--at", &last_event, "--config", "."]).await;
        assert_eq!((forked.code, &*forked.out), (0, "paid\n"), "{forked}");
        assert_eq!(project.tenter(&["compare", source.id(), &rerun, "--data", ".tenter"]).await.code, 0);
    }
}

#[tokio::test]
async fn what_may_hold_a_secret_is_not_stored_and_must_be_given_again() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    project.tenter(&["run", ".", "the goal", "--llm-url", &model.url]).await;
    assert!(!project.stores(&model.url));
    let source = newest(&project).await;
    let lacking = project.tenter(&["rerun", &source]).await;
    assert!(lacking.code == 2 && lacking.err.contains("--llm-url"), "{lacking}");
    assert_eq!(project.tenter(&["rerun", &source, "--llm-url", &model.url]).await.out, "done\n");

    let nowhere = project.tenter(&["rerun", &source, "--config", ".", "--data", "typo"]).await;
    assert!(nowhere.code == 2 && nowhere.err.contains("no data folder") && !project.has("typo"), "{nowhere}");
}
