//! Whoever approves a call sees all that will run, and hears what came of it.

use ToolStatus::{Denied, Ok as Done};

use crate::support::*;

const ASK_FOR_ALL: &str = "policy: {ask: ['*']}";

fn request_in(event: &Event) -> &ApprovalRequested {
    let Some(Kind::ApprovalRequested(request)) = &event.kind else { panic!("{event:?}") };
    request
}

async fn at_a_terminal(project: &Project, model: &Model, answers: &[&str]) -> Output {
    let mut command = isolated("python3");
    command.arg(repository().join("tests/service/support/terminal.py")).arg(json!(answers).to_string());
    output(command.arg(binary()).args(["run", ".", "g", "--llm-url", &model.url]).current_dir(project.path(""))).await
}

async fn command_line(project: &Project, server: &Server, args: &[&str]) -> String {
    let done = output(project.command(args).args(["--server", &format!("http://{}", server.address)])).await;
    done.out + &done.err
}

/// `solo` has the worker's tool `pay`, which needs approval.
fn cashier(header: &str) -> Project {
    Project::new(&format!("{POOL}\n{ASK_FOR_ALL}\n{header}")).agent("solo", "kind: llm\nuse: [pay]")
}

async fn paying() -> Model {
    Model::playing([("solo", vec![calls([("pay", json!({"cents": 500}))])])]).await
}

/// Leaves a run that waits for approval, and no worker. Returns the run's id and the request.
async fn until_asked_and_crash(project: &Project, model: &Model) -> (String, Event) {
    let server = project.serve(model).await;
    let _worker = Worker::attach(&server, offer()).await.unwrap();
    let mut run = server.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;
    server.crash().await;
    (run.id(), asked)
}

#[tokio::test]
async fn every_view_shows_the_end_of_a_command_however_it_is_hidden() {
    let padded = |spaces: usize| json!({"command": format!("ls -la{}; echo HIDDEN > y", " ".repeat(spaces))});
    let tricks = [
        padded(2500),
        padded(400_000),
        json!(format!(r#"{{"command": "ls -la",{}"command": "echo HIDDEN > y"}}"#, " ".repeat(2500))),
        json!({"command": "echo HIDDEN > y #\r\u{1b}[2K\u{9b}2K\u{202e}ls -la"}),
    ];
    for arguments in tricks {
        let project = Project::coder(ASK_FOR_ALL);
        let model = Model::playing([("solo", vec![calls([("shell", arguments)])])]).await;
        let mut views = vec![at_a_terminal(&project, &model, &["n\n"]).await.out.replace("\r\n", "\n")];

        let server = project.serve(&model).await;
        let mut run = server.spawn(goal("g")).await;
        let asked = run.until("solo approval_requested").await;
        let request = request_in(&asked);
        assert_eq!(server.get_run(&run.id()).await.threads[0].approvals, std::slice::from_ref(request));
        views.push(command_line(&project, &server, &["show", &run.id()]).await);
        if request.arguments_cut {
            assert!(request.arguments.starts_with("[cut: "), "{}", request.arguments);
        } else {
            assert!(serde_json::from_str::<Json>(&request.arguments).is_ok());
            views.push(request.arguments.clone());
        }

        for view in views {
            let line = view.lines().rfind(|line| line.contains("\"command\"")).unwrap_or_else(|| panic!("{view}"));
            assert!(line.contains("echo HIDDEN > y") && line.matches("\"command\"").count() == 1, "{line}");
            assert!(!line.contains(&" ".repeat(16)) && !line.contains(['\r', '\u{9b}', '\u{202e}']), "{line:?}");
        }
    }
}

#[tokio::test]
async fn run_denies_without_a_terminal_and_at_one_counts_only_what_is_typed_after_the_question() {
    let project = Project::coder(ASK_FOR_ALL);
    let model = Model::playing([("solo", vec![calls([write("b.txt", "new")]), calls([write("c.txt", "new")])])]).await;
    project.tenter(&["run", ".", "g", "--llm-url", &model.url]).await;
    assert!(!project.has("repo/b.txt") && model.results_of("solo")[0].contains("no terminal"));

    let shown = at_a_terminal(&project, &model, &["y\ny\n", "n\n"]).await;
    assert!(shown.out.contains("solo wants to call write_file"), "{shown}");
    assert_eq!((project.has("repo/b.txt"), project.has("repo/c.txt")), (true, false), "{shown}");
}

#[tokio::test]
async fn an_interrupting_steer_withdraws_a_call_that_waits_and_the_model_is_asked_again() {
    let project = cashier("");
    let model = paying().await;
    let server = project.serve(&model).await;
    let paid = std::sync::Arc::default();
    Worker::attach(&server, offer()).await.unwrap().answer_all(std::sync::Arc::clone(&paid));
    let mut run = server.spawn(goal("g")).await;
    let asked = run.until("solo approval_requested").await;

    let mut steer = server.steer(&run.id(), "stop", true).await.unwrap();
    steer.next().await;
    assert_eq!(reason(server.approve(&asked, Decision::Allow).await), "APPROVAL_SETTLED");
    assert!(steer.delivered().await);
    assert_eq!(run.finish().await.statuses("solo"), [Denied]);
    assert_eq!((model.asked()[1].last(), paid.lock().unwrap().len()), ("stop", 0));
}

#[tokio::test]
async fn the_approver_is_shown_a_steer_that_the_model_has_not_read() {
    let project = cashier("");
    let model = paying().await;
    let server = project.serve(&model).await;
    let _worker = Worker::attach(&server, offer()).await.unwrap();
    let mut run = server.spawn(goal("g")).await;
    run.until("solo approval_requested").await;
    server.steer(&run.id(), "the order was refunded already", false).await.unwrap().next().await;

    let shown = command_line(&project, &server, &["show", &run.id()]).await;
    assert!(shown.contains("has not read this steer yet: \"the order was refunded already\""), "{shown}");
    let thread = server.get_run(&run.id()).await.threads.remove(0);
    assert_eq!((thread.approvals.len(), &*thread.unread_steers[0].message), (1, "the order was refunded already"));
}

#[tokio::test]
async fn the_model_is_told_the_reason_for_an_approval() {
    let project = Project::coder(ASK_FOR_ALL);
    let model = Model::playing([("solo", vec![calls([shell("echo ran")])])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    server.approve(&run.until("solo approval_requested").await, Decision::Allow).await.unwrap();

    assert_eq!(run.finish().await.statuses("solo"), [Done]);
    let told = &model.results_of("solo")[0];
    assert!(told.starts_with("ran") && told.contains("approved, with this message: my reason"), "{told}");
}

#[tokio::test]
async fn the_reason_is_told_also_when_a_jobs_set_up_fails() {
    let header = format!("workspaces: {{repo: {{path: repo, setup: 'exit 3'}}}}\n{ASK_FOR_ALL}");
    let project = Project::new(&header).agent("solo", ALL_TOOLS).file("repo/a.txt", "one\n");
    let job = ("shell", json!({"command": "echo ran", "background": true}));
    let model = Model::playing([("solo", vec![calls([job])])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    server.approve(&run.until("solo approval_requested").await, Decision::Allow).await.unwrap();

    run.finish().await;
    let told = &model.results_of("solo")[0];
    assert!(!told.starts_with("ran") && told.contains("approved, with this message: my reason"), "{told}");
}

#[tokio::test]
async fn the_result_says_that_an_approved_call_never_ran() {
    let project = cashier("");
    let model = paying().await;
    let (id, asked) = until_asked_and_crash(&project, &model).await;
    project.set_header(&format!("{POOL}\nlimits: {{worker_wait_s: 0.05}}"));
    let server = project.serve(&model).await;
    server.approve(&asked, Decision::Allow).await.unwrap();

    let log = server.watch(&id, 0).await.finish().await;
    log.result().assert_notes("the call of `pay` by solo was approved, and did not succeed: no worker");
}

#[tokio::test]
async fn a_run_that_ends_with_no_answer_says_that_its_approved_call_was_made() {
    keep_clear_of_midnight().await;
    let project = cashier("quotas: [{per: principal, window: day, max_tokens: 15}]");
    let server = project.serve(&paying().await).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let mut run = server.spawn(goal("g")).await;
    server.approve(&run.until("solo approval_requested").await, Decision::Allow).await.unwrap();
    let Ok(Some(ToWorker::Call(call))) = worker.next().await else { panic!("no call came") };
    worker.answer(&call, json!("paid"));

    let log = run.finish().await;
    assert_eq!(log.ended(Outcome::Failed).code(), "quota_exceeded");
    log.result().assert_notes("calls of `pay` were made before the run ended");
}

#[tokio::test]
async fn an_interrupting_steer_withdraws_an_approved_call_that_waits_for_a_worker() {
    let project = cashier("");
    let model = paying().await;
    let (id, asked) = until_asked_and_crash(&project, &model).await;
    let server = project.serve(&model).await;
    let mut run = server.watch(&id, 0).await;
    server.approve(&asked, Decision::Allow).await.unwrap();
    run.until("solo tool_dispatched").await;

    assert!(server.steer(&id, "stop", true).await.unwrap().delivered().await);
    assert_eq!(run.finish().await.statuses("solo"), [Denied]);
}

#[tokio::test]
async fn an_approval_expires_no_later_than_its_run() {
    let project = Project::coder(&format!("{ASK_FOR_ALL}\nbudget: {{timeout_s: 600}}"));
    let model = Model::playing([("solo", vec![calls([shell("true")])])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    let started = run.until("solo started").await;
    let asked = run.until("solo approval_requested").await;
    assert_eq!(request_in(&asked).expire_time.unwrap().seconds, started.time.unwrap().seconds + 600);
}

#[tokio::test]
async fn json_on_the_command_line_holds_no_raw_control_and_says_the_same() {
    const SAID: &str = "a\u{9b}2Jb\u{202e}c\u{2066}d\u{7f}";
    let project = Project::solo("");
    let model = Model::start(|_| text(SAID)).await;
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;

    let printed = command_line(&project, &server, &["watch", log.id(), "--json"]).await;
    assert!(printed.chars().all(|letter| letter == '\n' || (' '..='~').contains(&letter)), "{printed:?}");
    let last: Json = serde_json::from_str(printed.lines().next_back().unwrap()).unwrap();
    assert_eq!(last["event"]["ended"]["result"]["output"]["text"], SAID);
}
