//! An approver can correct a call, and an operator can let small ones through.

use crate::support::*;

const SMALL: &str =
    "harmless_when: {pay: {properties: {cents: {type: number, minimum: 0, maximum: 100}}, required: [cents]}}";

fn cashier(trust: &str, header: &str) -> Project {
    Project::new(&format!("workers: {{pool: {{tools: [pay], {trust}}}}}\n{header}"))
        .agent("solo", "kind: llm\nuse: [pay]")
}

/// Pays the arguments that the goal holds.
async fn paying() -> Model {
    Model::start(|asked| if asked.follows_a_call() { text("done") } else { calls([("pay", json!(asked.last()))]) })
        .await
}

fn work_of(call: &Call) -> (&str, Option<&str>) {
    let Some(call::Work::Tool(work)) = &call.work else { panic!("{call:?}") };
    (&work.arguments, work.approver.as_deref())
}

#[tokio::test]
async fn a_later_message_learns_of_an_edited_call_that_was_cut_off() {
    let project = cashier("", "limits: {remote_cancel_s: 0.1}");
    let model = Model::answering([calls([("pay", json!({"cents": 500}))]), text("done")]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let asked = server.spawn(message("pay")).await.until("solo approval_requested").await;
    server.approve_with(&asked, r#"{"cents": 50, "to": "a"}"#).await.unwrap();
    server.approve_with(&asked, r#"{"to": "a", "cents": 50}"#).await.unwrap();
    worker.call().await;
    server.run(SpawnRequest { when_busy: WhenBusy::Interrupt.into(), ..message("hello?") }).await;
    let told = model.last_asked().tool_results()[0].to_owned();
    assert!(told.contains("may or may not have had its effect") && told.contains(r#""cents":50,"#), "{told}");
}

#[tokio::test]
async fn the_approvers_arguments_run_and_both_versions_are_on_record() {
    for crashes in [false, true] {
        let project = cashier("", "");
        let model = paying().await;
        let mut server = project.serve(&model).await;
        let mut worker = Worker::attach(&server, offer()).await.unwrap();
        let asked = server.spawn(goal(r#"{"cents": 500}"#)).await.until("solo approval_requested").await;
        if crashes {
            server.crash().await;
            server = project.serve(&model).await;
        }
        let settled = server.approve_with(&asked, r#"{"cents": 9, "cents": 50}"#).await.unwrap();
        if crashes {
            server.crash().await;
            server = project.serve(&model).await;
            worker = Worker::attach(&server, offer()).await.unwrap();
        }
        let call = worker.call().await;
        assert_eq!(work_of(&call), (r#"{"cents":50}"#, Some("me")));
        worker.answer(&call, json!("paid"));

        let log = server.watch(&asked.run_id, 0).await.finish().await;
        assert_eq!(
            [&settled.arguments, &log.result().evidence.as_ref().unwrap().calls[0].arguments],
            [r#"{"cents":50}"#; 2]
        );
        assert!(format!("{log:?}").contains("500") && log.paths("approval_requested").len() == 1);
        assert!(model.results_of("solo")[0].ends_with(r#"replaced your arguments by these: {"cents":50}]"#));
        assert_eq!(server.approve_with(&asked, r#"{ "cents": 50 }"#).await.unwrap(), settled);
        assert_eq!(reason(server.approve(&asked, Decision::Allow).await), "APPROVAL_SETTLED");
    }
}

#[tokio::test]
async fn arguments_that_do_not_fit_are_refused_and_the_call_still_waits() {
    let project = cashier("", "");
    let model = paying().await;
    let server = project.serve(&model).await;
    let _worker = Worker::attach(&server, offer()).await.unwrap();
    let asked = server.spawn(goal(r#"{"cents": 500}"#)).await.until("solo approval_requested").await;
    for arguments in [r#"{"cents": "all"}"#, "[1]", "{", " "] {
        let (code, _, field) = refused(server.approve_with(&asked, arguments).await);
        assert_eq!((code, &*field), (Code::InvalidArgument, "arguments"), "{arguments}");
    }
    let Some(pending::Kind::Approval(waiting)) = server.pending().await.remove(0).kind else { panic!() };
    let denied = server.command(&project, &["approve", &waiting.approval_id, "--deny", "--arguments", "{}"]).await;
    assert_eq!(denied.code, 2);
    let edited = server.command(&project, &["approve", &waiting.approval_id, "--arguments", r#"{"cents": 1}"#]).await;
    assert_eq!(edited.code, 0, "{edited}");
}

#[tokio::test]
async fn policy_and_the_sandbox_bind_edited_arguments() {
    let guide = |name| format!("---\nname: {name}\ndescription: How to sound\n---\nThe text of {name}.");
    let project = Project::coder("skill_dirs: [skills]\npolicy: {ask: ['*'], skills: [open]}")
        .file("skills/open/SKILL.md", guide("open"))
        .file("skills/secret/SKILL.md", guide("secret"));
    let server_with = async |call| {
        let model = Model::playing([("solo", vec![calls([call])])]).await;
        (project.serve(&model).await, model)
    };
    for (call, edit, status) in [
        (("load_skill", json!({"name": "open"})), json!({"name": "secret"}), ToolStatus::Denied),
        (write("b.txt", "b"), json!({"path": "../../outside.txt", "content": "b"}), ToolStatus::Error),
        (shell("echo model"), json!({"command": "echo approver"}), ToolStatus::Ok),
    ] {
        let (server, model) = server_with(call).await;
        let mut run = server.spawn(goal("g")).await;
        server.approve_with(&run.until("solo approval_requested").await, edit).await.unwrap();
        assert_eq!(run.finish().await.statuses("solo"), [status]);
        assert!(!model.last_asked().holds("The text of secret") && !model.results_of("solo")[0].starts_with("model"));
        server.stop().await;
    }
}

#[tokio::test]
async fn a_check_cannot_be_edited() {
    let project = Project::coders("policy: {ask: [shell]}", "backend: tools", &["a"]);
    let delegation = ("delegate", json!({"agent": "a", "goal": "g", "checks": ["false"]}));
    let model = Model::playing([("lead", vec![calls([delegation])])]).await;
    let server = project.serve(&model).await;
    let asked = server.spawn(goal("g")).await.until("lead/a approval_requested").await;
    assert_eq!(reason(server.approve_with(&asked, json!({"command": "true"})).await), "ARGUMENTS_NOT_EDITABLE");
}

#[tokio::test]
async fn only_a_call_that_fits_harmless_when_needs_nobody() {
    let project = cashier(SMALL, "");
    let model = paying().await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let small = server.spawn(goal(r#"{"cents": 100}"#)).await;
    let call = worker.call().await;
    assert_eq!(work_of(&call), (r#"{"cents":100}"#, None));
    worker.answer(&call, json!("paid"));
    assert!(small.finish().await.result().evidence.as_ref().unwrap().calls[0].outside_effect);

    for arguments in [r#"{"cents": 101}"#, r#"{"cents": -1}"#, "{}", r#"{"cents": 1, "cents": 500}"#] {
        server.spawn(goal(arguments)).await.until("solo approval_requested").await;
    }
    let policy = Some(Policy { ask: vec!["pay".into()], ..Policy::default() });
    server.spawn(SpawnRequest { policy, ..goal(r#"{"cents": 1}"#) }).await.until("solo approval_requested").await;
}

#[tokio::test]
async fn a_condition_that_would_let_too_much_through_is_refused() {
    for (condition, problem) in [
        ("pay: {properties: {cents: {maximum: 100}}, required: [cents]}", "any other value would pass"),
        ("pay: {properties: {cents: {type: [number, string], maximum: 100}}, required: [cents]}", "add `type: number`"),
        ("pay: {anyOf: [{properties: {to: {pattern: '^a'}}}]}", "add `type: string`"),
        ("pay: {properties: {cents: {type: number, maximun: 100}}, required: [cents]}", "did you mean `maximum`"),
        ("pay: {cents: {type: number, maximum: 100}}", "`cents` is no rule"),
        ("pay: {type: money}", "invalid_schema"),
        ("pay: {}", "lets every call through"),
        ("pay: {allOf: [{properties: {cents: {type: number, maximum: 100}}}]}", "list it under `required`"),
        ("pay: {required: [to], properties: {to: {type: object, properties: {a: {const: 1}}}}}", "leaves `a` out"),
        ("pay: {$schema: 'http://json-schema.org/draft-04/schema#', required: [cents]}", "draft 2020-12"),
        ("pay: {then: {required: [cents]}}", "has no `if`"),
        ("pya: {}", "the pool has no tool `pya`"),
        ("pay: {properties: {cents: {type: number, maximum: 100}}}", "list it under `required`"),
    ] {
        let linted = cashier(&format!("harmless_when: {{{condition}}}"), "").tenter(&["lint", ".", "--strict"]).await;
        assert!(linted.code != 0 && linted.to_string().contains(problem), "{condition}: {linted}");
    }
    assert_eq!(cashier(SMALL, "").tenter(&["lint", ".", "--strict"]).await.code, 0);
}
