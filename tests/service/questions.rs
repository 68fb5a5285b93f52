//! A model asks a person, at any depth, and what waits for people can be listed.

use crate::support::*;

fn interactive() -> SpawnRequest {
    SpawnRequest { interactive: true, ..goal("g") }
}

async fn asking() -> Model {
    Model::playing([("solo", vec![calls([("ask_user", json!({"question": "Which?", "options": ["red", "blue"]}))])])])
        .await
}

fn settled_in(log: &Log) -> Vec<&str> {
    let reasons = log.0.iter().filter_map(|event| match &event.kind {
        Some(Kind::QuestionSettled(answered)) => Some(&*answered.reason),
        _ => None,
    });
    reasons.collect()
}

#[tokio::test]
async fn a_childs_question_outlasts_crashes_and_its_answer_is_the_tools_result() {
    let project = Project::team("", "backend: tools", &["a"]);
    let model =
        Model::playing([("lead", vec![calls([delegate("a")])]), ("a", vec![calls([ask_user("Which order?")])])]).await;
    let mut server = project.serve(&model).await;
    let asked = server.spawn(interactive()).await.until("lead/a question_asked").await;
    for _ in 0..4 {
        server.crash().await;
        server = project.serve(&model).await;
    }
    let view = server.get_run(&asked.run_id).await;
    assert_eq!((view.run.unwrap().pending_questions, &*view.threads[1].questions[0].question), (1, "Which order?"));
    assert_eq!(view.threads[1].state(), ThreadState::Waiting);

    let answered = server.answer(&asked, "R-4711").await.unwrap();
    let log = server.watch(&asked.run_id, 0).await.finish().await;
    assert_eq!((model.results_of("a"), log.paths("question_asked").len()), (vec!["R-4711".to_owned()], 1));
    assert_eq!(server.answer(&asked, "R-4711").await.unwrap(), answered);
    assert_eq!(reason(server.answer(&asked, "another").await), "QUESTION_SETTLED");
    assert!(server.pending().await.is_empty());
}

#[tokio::test]
async fn ask_user_is_offered_only_where_someone_answers_and_policy_allows() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = project.serve(&model).await;
    let without = Some(Policy { tools: Some(Names { names: vec!["!ask_user".into()] }), ..Policy::default() });
    for request in [goal("g"), SpawnRequest { policy: without, ..interactive() }, interactive()] {
        server.run(request).await;
    }
    assert_eq!(model.asked().iter().map(|asked| asked.offered().join(" ")).collect::<Vec<_>>(), ["", "", "ask_user"]);
}

#[tokio::test]
async fn a_workers_tool_of_the_same_name_wins() {
    let project = Project::new("workers: {pool: {tools: [ask_user, handoff], read_only: ['*']}}")
        .agent("lead", "kind: supervisor\nbackend: tools\nuse: ['*']\nsub_agents: [a]\nhandoffs: [a]")
        .agent("a", "kind: llm");
    let model = Model::playing([("lead", vec![calls([ask_user("Which?"), handoff("a")])])]).await;
    let server = project.serve(&model).await;
    let tool =
        |name: &str| ToolOffer { name: name.into(), parameters: r#"{"type":"object"}"#.into(), ..Default::default() };
    let offer =
        Announcement { pool: "pool".into(), tools: vec![tool("ask_user"), tool("handoff")], ..Default::default() };
    Worker::attach(&server, offer).await.unwrap().answer_all(Default::default());
    let log = server.run(interactive()).await;
    assert_eq!(log.paths("spawned"), ["lead"]);
    for name in ["ask_user", "handoff"] {
        log.result().assert_notes(&format!("the built-in tool `{name}` was not offered"));
    }
    assert!(model.results_of("lead").iter().all(|result| result.contains("did")));
}

#[tokio::test]
async fn an_expiry_is_told_to_the_model() {
    let project = Project::solo("limits: {question_s: 0.05}");
    let model = asking().await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(interactive()).await;
    let asked = run.until("solo question_asked").await;
    assert_eq!(settled_in(&run.finish().await), ["it expired"]);
    assert_eq!(model.results_of("solo"), ["Nobody answered: it expired."]);
    assert_eq!(reason(server.answer(&asked, "late").await), "QUESTION_SETTLED");
}

#[tokio::test]
async fn a_cancel_an_interrupt_and_a_narrower_policy_each_settle_a_question() {
    let project = Project::solo("");
    let model = asking().await;
    let server = project.serve(&model).await;
    for why in ["the call ended first", "a steer interrupted", "does not allow the tool"] {
        let mut run = server.spawn(interactive()).await;
        run.until("solo question_asked").await;
        match why {
            "the call ended first" => drop(server.cancel(&run.id()).await),
            "a steer interrupted" => drop(server.steer(&run.id(), "never mind", true).await),
            _ => server.set_policy(&run.id(), Policy { tools: Some(Names::default()), ..Policy::default() }).await,
        }
        let log = run.finish().await;
        assert!(matches!(settled_in(&log)[..], [reason] if reason.contains(why)), "{:?}", settled_in(&log));
    }
}

#[tokio::test]
async fn a_bad_answer_changes_nothing() {
    let tokens = "tokens: [{principal: one, token: token-of-the-first}, {principal: two, token: token-of-the-second},
        {principal: desk, token: token-of-the-approver, may: [approve, see_all]}]";
    let project = Project::solo("").file("tokens.yaml", tokens);
    let model = asking().await;
    let server = Server::start(project.serving(&model).args(["--tokens", "tokens.yaml"])).await;
    let one = server.to("token-of-the-first").await;
    let two = server.to("token-of-the-second").await;
    let desk = server.to("token-of-the-approver").await;
    let asked = one.spawn(interactive()).await.until("solo question_asked").await;

    assert_eq!(refused(one.answer(&asked, " ").await).2, "text");
    assert_eq!(reason(two.answer(&asked, "red").await), "QUESTION_NOT_FOUND");
    assert_eq!(reason(desk.answer(&asked, "red").await), "NOT_PERMITTED");
    for question_id in ["nonsense".to_owned(), format!("{}-q99", asked.run_id)] {
        assert_eq!(
            reason(
                one.client()
                    .answer(AnswerRequest { question_id, text: "red".into(), ..AnswerRequest::default() })
                    .await
            ),
            "QUESTION_NOT_FOUND"
        );
    }
    assert_eq!([one.pending().await.len(), two.pending().await.len(), desk.pending().await.len()], [1, 0, 1]);
}

#[tokio::test]
async fn what_waits_is_paged_across_runs_whole_and_with_unread_steers() {
    let project = Project::coder("policy: {ask: [read_file]}");
    let long = "x".repeat(40_000);
    let model = Model::playing([("solo", vec![calls([ask_user("Which?"), read(&long), ask_user("And?")])])]).await;
    let server = project.serve(&model).await;
    let mut runs = Vec::new();
    for number in 0..3 {
        runs.push(server.spawn(SpawnRequest { conversation_id: format!("c{number}"), ..interactive() }).await.id());
    }
    until("all wait", async || (server.pending().await.len() == 9).then_some(())).await;
    server.steer(&runs[2], "the other one", false).await.unwrap().next().await;

    let mut request = ListPendingRequest { page_size: 2, ..ListPendingRequest::default() };
    let mut paged = Vec::new();
    loop {
        let page = server.client().list_pending(request.clone()).await.unwrap().into_inner();
        paged.extend(page.pending);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            break;
        }
    }
    assert_eq!((&paged, &paged[0].run_id), (&server.pending().await, &runs[2]));
    let Some(pending::Kind::Approval(approval)) = &paged[1].kind else { panic!("{:?}", paged[1].kind) };
    assert!(!approval.arguments_cut && approval.arguments.contains(&long));
    assert_eq!(paged[1].unread_steers[0].message, "the other one");
    let of_one = ListPendingRequest { conversation_id: "c1".into(), ..ListPendingRequest::default() };
    assert_eq!(server.client().list_pending(of_one).await.unwrap().into_inner().pending, paged[3..6]);
}

#[tokio::test]
async fn the_command_line_shows_and_answers_a_question() {
    let project = Project::solo("");
    let model = asking().await;
    let server = project.serve(&model).await;
    let id = server.command(&project, &["spawn", "g", "--interactive", "--detach"]).await.out;
    let mut run = server.watch(id.trim(), 0).await;
    run.until("solo question_asked").await;
    let listed = server.command(&project, &["pending"]).await.out;
    assert!(listed.contains("solo asks: Which? [red] [blue]"), "{listed}");
    assert!(server.command(&project, &["show", id.trim()]).await.out.contains(listed.trim()));
    let question_id = listed.split_whitespace().nth_back(1).unwrap();
    assert_eq!(server.command(&project, &["answer", question_id, "green"]).await.code, 0);
    run.finish().await;
    assert_eq!(model.results_of("solo"), ["green"]);
}

#[tokio::test]
async fn run_asks_at_the_terminal_and_needs_one() {
    let project = Project::solo("");
    let model = asking().await;
    let run = ["run", ".", "g", "--interactive", "--llm-url", &model.url];
    let refused = project.tenter(&run).await;
    assert!(refused.code == 2 && refused.err.contains("needs a terminal"), "{refused}");

    let mut command = isolated("python3");
    command.arg(repository().join("tests/service/support/terminal.py")).arg(json!(["2\n"]).to_string());
    output(command.arg(binary()).args(run).current_dir(project.path(""))).await;
    assert_eq!(model.results_of("solo"), ["blue"]);
}

#[tokio::test]
async fn the_command_line_says_why_a_message_may_be_queued() {
    use tokio::io::AsyncBufReadExt;

    let project = Project::solo("");
    let model = asking().await;
    let server = project.serve(&model).await;
    server.spawn(SpawnRequest { interactive: true, ..message("one") }).await.until("solo question_asked").await;
    let mut command = project.command(&["spawn", "red", "--conversation", "c", "--server", &server.address]);
    let mut waiting = command.stderr(std::process::Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let mut lines = tokio::io::BufReader::new(waiting.stderr.take().unwrap()).lines();
    assert!(soon("a hint", lines.next_line()).await.unwrap().unwrap().contains("`tenter pending`"));
}
