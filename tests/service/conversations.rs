//! A conversation is a chain of runs, and each starts from what the one before it left.

use crate::support::*;

const PNG: &[u8] = include_bytes!("../mcp/dot.png");

fn after(run: &Log, said: &str) -> SpawnRequest {
    SpawnRequest { after_run_id: run.id().into(), ..message(said) }
}

/// Reads a file when it is told to, and thinks before each answer.
async fn reader() -> Model {
    Model::start(|asked| match asked.last_user_message().strip_prefix("read ") {
        Some(path) if !asked.follows_a_call() => calls([read(path)]).thinking("I should read it."),
        _ => text("noted").thinking("That will do."),
    })
    .await
}

#[tokio::test]
async fn turn_20_holds_the_tool_result_of_turn_2_and_begins_with_the_request_before_it() {
    let project = Project::coder("").file("repo/refund.txt", "reference R-4711");
    let model = reader().await;
    let mut server = project.serve(&model).await;
    let mut last = Log::default();
    for turn in 1..=20 {
        if turn == 10 {
            server.crash().await;
            server = project.serve(&model).await;
        }
        let said = if turn == 2 { "read refund.txt".to_owned() } else { format!("message {turn}") };
        last = server.run(message(&said)).await;
        last.ended(Outcome::Ok);
    }

    let asked = model.asked();
    assert_eq!((asked.len(), asked[20].tool_results()), (21, vec!["reference R-4711"]));
    for pair in asked.windows(2) {
        assert!(pair[1].begins_with(&pair[0]), "{:#}\n{:#}", pair[0].raw, pair[1].raw);
    }
    let on_record = server.prompt(last.id(), last.model_calls()[0].0).await.unwrap();
    assert_eq!(on_record["messages"].as_array().unwrap().len(), asked[20].messages().len());
    assert!(last.model_calls()[0].1.user_facing);
}

#[tokio::test]
async fn a_run_that_a_crash_cuts_off_makes_the_same_request_again() {
    let project = Project::solo("");
    let model = Model::answering([text("first"), held(), text("second")]).await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    let cut_off = server.spawn(message("two")).await.id();
    let queued = server.spawn(message("three")).await.id();
    model.holding(1).await;
    server.crash().await;

    let server = project.serve(&model).await;
    server.watch(&queued, 0).await.finish().await.ended(Outcome::Ok);
    server.watch(&cut_off, 0).await.finish().await.ended(Outcome::Ok);
    let asked = model.asked();
    assert_eq!(asked[2].body, asked[1].body);
    assert_eq!(asked[3].turns(), ["user: one", "assistant: first", "user: two", "assistant: second", "user: three"]);
}

#[tokio::test]
async fn a_later_run_has_todays_instructions() {
    let project = Project::solo("");
    let model = reader().await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    project.write("agents/solo/AGENT.md", "---\nkind: llm\n---\nI am solo. Be terse.");
    server.reload().await;
    server.run(message("two")).await.ended(Outcome::Ok);
    assert_eq!(model.last_asked().content(0), "I am solo. Be terse.");
    assert_eq!(model.last_asked().turns(), ["user: one", "assistant: noted", "user: two"]);
}

#[tokio::test]
async fn no_request_holds_a_message_that_was_edited_away() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let in_session = |request| SpawnRequest { session_id: "s".into(), ..request };
    let first = server.run(in_session(message("one"))).await;
    let regretted = server.run(in_session(message("a regret"))).await;
    server.run(in_session(after(&first, "two"))).await;
    server.run(in_session(message("three"))).await;

    assert!(model.asked()[2..].iter().all(|asked| !asked.holds("regret")));
    assert_eq!(server.said().await, ["one", "re one", "two", "re two", "three", "re three"]);
    assert_eq!(server.get_run(regretted.id()).await.run.unwrap().after_run_id, first.id());
    let of_it = ListRunsRequest { conversation_id: "c".into(), ..ListRunsRequest::default() };
    server.run(goal("elsewhere")).await;
    assert_eq!(server.client().list_runs(of_it).await.unwrap().into_inner().runs.len(), 4);
}

#[tokio::test]
async fn session_memory_does_not_repeat_what_the_transcript_holds() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = project.serve(&model).await;
    for request in [goal("outside"), message("one"), message("two")] {
        server.run(SpawnRequest { session_id: "s".into(), ..request }).await;
    }
    let turns = model.last_asked().turns();
    assert!(turns[0].contains("asked: outside"), "{turns:?}");
    assert_eq!(turns[2], "user: two");
}

#[tokio::test]
async fn session_memory_has_no_message_that_was_edited_away() {
    let project = Project::solo("");
    let model = Model::answering([text("done")]).await;
    let server = project.serve(&model).await;
    let in_session = |request| SpawnRequest { session_id: "s".into(), ..request };
    let first = server.run(in_session(message("one"))).await;
    server.run(in_session(message("secret"))).await;
    server.run(in_session(SpawnRequest { after_run_id: first.id().into(), ..message("two") })).await;
    server.run(in_session(goal("outside"))).await;
    assert_eq!(["asked: one", "secret", "asked: two"].map(|line| model.last_asked().holds(line)), [true, false, true]);
}

#[tokio::test]
async fn the_first_message_can_be_edited() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let first = server.run(message("one")).await;
    let edited = || SpawnRequest { from_start: true, ..message("other") };
    server.run(edited()).await;
    server.run(message("two")).await;
    assert_eq!(model.last_asked().turns(), ["user: other", "assistant: re other", "user: two"]);
    assert_eq!(server.said().await, ["other", "re other", "two", "re two"]);
    for wrong in [
        SpawnRequest { after_run_id: first.id().into(), ..edited() },
        SpawnRequest { conversation_id: String::new(), ..edited() },
        SpawnRequest { discard_change: true, ..goal("g") },
    ] {
        assert_eq!(reason(server.client().spawn(wrong).await), "INVALID_FIELD");
    }
}

#[tokio::test]
async fn an_input_that_was_cut_can_be_read_in_a_later_run() {
    let project = Project::solo("").agent("solo", "kind: llm\nuse: [read_value]");
    let model = Model::start(|asked| match asked.last() {
        "read on" => {
            let key = asked.content(1).rsplit('`').nth(1).unwrap();
            calls([("read_value", json!({"key": key, "offset": 400_000}))])
        }
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    let long = text_value("x".repeat(400_000) + "the end");
    server.run(SpawnRequest { conversation_id: "c".into(), ..with_input("log", long) }).await;
    server.run(message("read on")).await;
    assert!(model.last_asked().last().contains("the end"), "{}", model.last_asked().last());
}

#[tokio::test]
async fn a_cancelled_run_leaves_a_result_for_each_of_its_calls() {
    let project = Project::coder("policy: {ask: [write_file]}");
    let first = calls([read("a.txt"), write("b.txt", "b"), ("no such tool", json!({}))]);
    let model = Model::answering([first, text("done")]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(message("one")).await;
    run.until("solo approval_requested").await;
    server.cancel(&run.id()).await;

    server.run(message("two")).await.ended(Outcome::Ok);
    let asked = model.last_asked();
    assert_eq!(asked.tool_results().len(), 3);
    assert!(asked.tool_results()[0].contains("one") && asked.tool_results()[1].ends_with("It did not run."));
    assert!(asked.holds("without an answer. Its outcome: cancelled, so it is not to be taken up"));
}

#[tokio::test]
async fn a_failed_run_leaves_its_message() {
    let project = Project::solo("");
    let model = Model::answering([refusal(), text("done")]).await;
    let server = project.serve(&model).await;
    server.run(message("one")).await.ended(Outcome::Failed);
    server.run(message("two")).await.ended(Outcome::Ok);
    let notice = "assistant: [This turn ended here, without an answer. Its outcome: failed.]";
    assert_eq!(model.last_asked().turns(), ["user: one", notice, "user: two"]);
    let messages = server.conversation(Default::default()).await.unwrap().messages;
    let outcomes: Vec<_> = messages.iter().map(|message| (message.role(), message.outcome())).collect();
    assert_eq!(outcomes, [(Role::User, Outcome::Failed), (Role::User, Outcome::Ok), (Role::Assistant, Outcome::Ok)]);
}

#[tokio::test]
async fn history_opens_a_conversation_and_is_refused_later() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let history = [(Role::User, "long ago"), (Role::Assistant, "yes")]
        .map(|(role, text)| HistoryMessage { role: role.into(), text: text.into() })
        .to_vec();
    let with_history = |said| SpawnRequest { history: history.clone(), ..message(said) };
    server.run(with_history("one")).await;
    assert_eq!(refused(server.client().spawn(with_history("two")).await).2, "history");
    server.run(message("two")).await;
    assert_eq!(
        model.last_asked().turns(),
        ["user: long ago", "assistant: yes", "user: one", "assistant: re one", "user: two"]
    );
    assert_eq!(server.said().await, ["long ago", "yes", "one", "re one", "two", "re two"]);
}

#[tokio::test]
async fn a_root_with_no_tool_loop_gets_the_earlier_goals_and_answers() {
    let project = Project::team("", "strategy: sequential\nsynthesize: false", &["a"]).agent("solo", "kind: llm");
    let model = Model::start(|asked| text(format!("by {}", asked.agent()))).await;
    let server = project.serve(&model).await;
    let to = |profile: &str, said| SpawnRequest { profile: profile.into(), ..message(said) };
    server.run(to("solo", "one")).await;
    let second = server.run(to("lead", "two")).await;
    assert!(model.last_asked().holds(r#"[{"role":"user","text":"one"},{"role":"assistant","text":"by solo"}]"#));

    server.run(to("solo", "three")).await;
    let answer = format!("assistant: {}", written(&second.result().output));
    assert_eq!(model.last_asked().turns(), ["user: one", "assistant: by solo", "user: two", &answer, "user: three"]);
}

#[tokio::test]
async fn a_root_with_no_tools_reads_earlier_calls_as_text() {
    let project = Project::coder("").agent("plain", "kind: llm");
    let model = reader().await;
    let server = project.serve(&model).await;
    server.run(SpawnRequest { profile: "solo".into(), ..message("read a.txt") }).await;
    server.run(SpawnRequest { profile: "plain".into(), ..message("two") }).await.ended(Outcome::Ok);
    let asked = model.last_asked();
    assert!(asked.tool_results().is_empty() && asked.holds("Called read_file") && asked.holds("result]\none"));
}

#[tokio::test]
async fn a_photo_stays_in_sight_until_a_model_refuses_it() {
    let project = Project::solo("");
    let no_images = || status(400, json!({"error": {"message": "This model does not support image input."}}));
    let model = Model::start(move |asked| match asked.last_user_message() {
        "three" if !asked.files().is_empty() => no_images(),
        _ => text("seen"),
    })
    .await;
    let server = project.serve(&model).await;
    server.run(SpawnRequest { inputs: [("photo".into(), media_value("a.png", PNG))].into(), ..message("one") }).await;
    server.run(message("two")).await;
    assert_eq!(model.last_asked().files().len(), 1);
    server.run(message("three")).await.ended(Outcome::Ok).assert_notes("an earlier message");
}

#[tokio::test]
async fn a_message_is_read_back_with_its_photos() {
    let project = Project::solo("");
    let model = Model::answering([text("seen")]).await;
    let server = project.serve(&model).await;
    let inputs = [("photo".into(), media_value("a.png", PNG)), ("order".into(), text_value("1002"))].into();
    server.run(SpawnRequest { inputs, ..message("one") }).await;

    let messages = server.conversation(GetConversationRequest::default()).await.unwrap().messages;
    let ([photo], []) = (&messages[0].media[..], &messages[1].media[..]) else { panic!("{messages:?}") };
    assert_eq!((&*photo.media_name, &*photo.media_type), ("a.png", "image/png"));
    assert_eq!(photo.run_id, messages[0].run_id);
    let request = GetValueRequest { run_id: photo.run_id.clone(), key: photo.key.clone() };
    let read = server.client().get_value(request).await.unwrap().into_inner().message().await.unwrap().unwrap();
    assert!(matches!(read.piece.unwrap().kind, Some(value::Kind::Media(file)) if file.data == PNG));
    assert!(server.command(&project, &["conversations", "c"]).await.out.contains("  [a.png (image/png, "));
}

#[tokio::test]
async fn output_that_an_earlier_run_cut_can_still_be_read() {
    let project = Project::coder("limits: {tool_shown_bytes: 400}");
    let model = Model::start(|asked| match (asked.last_user_message(), asked.follows_a_call()) {
        ("one", false) => calls([shell("seq 1000")]),
        ("two", false) => {
            let key = asked.tool_results()[0].split('`').nth(1).unwrap();
            calls([("read_value", json!({"key": key, "offset": 1888}))])
        }
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    server.run(message("two")).await;
    assert!(model.last_asked().tool_results()[1].starts_with("500\n"), "{:?}", model.last_asked().tool_results());
}

#[tokio::test]
async fn a_long_conversation_is_compacted_and_the_summary_is_carried_on() {
    let project = Project::solo("llm: {model: m, models: {m: {context_window: 4000}}}");
    let model = Model::start(|asked| text(if asked.is_summary() { "A summary.".into() } else { "word ".repeat(100) }))
        .await
        .with_window(4000);
    let server = project.serve(&model).await;
    for turn in 1..=80 {
        server.run(message(&format!("message {turn}"))).await.ended(Outcome::Ok);
    }
    let summaries = model.asked().iter().filter(|asked| asked.is_summary()).count();
    assert!((2..15).contains(&summaries) && model.overflows() == 0, "{summaries}");
    let last = model.last_asked();
    assert!(last.holds("A summary.") && last.holds("message 79") && !last.turns().contains(&"user: message 1".into()));
    assert_eq!(server.said().await.len(), 160);
}

#[tokio::test]
async fn messages_are_paged_in_either_order() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let first = server.run(message("0")).await;
    for turn in 1..20 {
        server.run(message(&turn.to_string())).await;
    }
    let mut all = server.said().await;
    let mut token = String::new();
    for newest_first in [false, true] {
        let mut request = GetConversationRequest { page_size: 3, newest_first, ..Default::default() };
        let mut paged = Vec::new();
        loop {
            let page = server.conversation(request.clone()).await.unwrap();
            paged.extend(page.messages.into_iter().map(|message| message.text));
            if page.next_page_token.is_empty() {
                break;
            }
            request.page_token.clone_from(&page.next_page_token);
            token = if paged.len() == 3 { page.next_page_token } else { token };
        }
        assert_eq!((paged.len(), &paged), (40, &all));
        all.reverse();
    }
    server.run(after(&first, "again")).await;
    let stale = GetConversationRequest { page_token: token, newest_first: true, ..Default::default() };
    assert_eq!(refused(server.conversation(stale).await).2, "page_token");
}

#[tokio::test]
async fn conversations_are_listed_by_their_newest_message() {
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last() == "hold" { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    for (id, said) in [("a", "first of a"), ("b", "first of b"), ("c", "first of c")] {
        server.run(SpawnRequest { conversation_id: id.into(), ..goal(said) }).await;
    }
    let live = server.spawn(SpawnRequest { conversation_id: "a".into(), ..goal("hold") }).await;
    let list = async |page_token| {
        server
            .client()
            .list_conversations(ListConversationsRequest { page_size: 2, page_token })
            .await
            .unwrap()
            .into_inner()
    };
    let first = list(String::new()).await;
    let second = list(first.next_page_token.clone()).await;
    let brief = |one: &Conversation| (one.goal.clone(), one.busy);
    let listed: Vec<_> = first.conversations.iter().chain(&second.conversations).map(brief).collect();
    assert_eq!(listed, [("first of a".into(), true), ("first of c".into(), false), ("first of b".into(), false)]);
    assert_eq!((&first.conversations[0].last_run_id, &*second.next_page_token), (&live.id(), ""));
}

#[tokio::test]
async fn a_deleted_conversation_leaves_its_text_in_no_row() {
    const SECRET: &str = "a-secret-of-the-customer";
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last() == "hold" { held() } else { text(asked.last()) }).await;
    let server = project.serve(&model).await;
    let marked =
        |request| SpawnRequest { session_id: "s".into(), labels: [("l".into(), SECRET.into())].into(), ..request };
    let first = server.run(marked(message(&SECRET.repeat(100)))).await;
    server.run(marked(message("passed over"))).await;
    server.run(marked(after(&first, SECRET))).await;
    let live = server.spawn(message("hold")).await;
    assert_eq!(reason(server.delete_conversation().await), "CONVERSATION_BUSY");
    assert_eq!(reason(server.delete(first.id()).await), "RUN_IS_CONTINUED");
    server.cancel(&live.id()).await;
    assert!(project.stores(SECRET));

    server.delete_conversation().await.unwrap();
    assert!(!project.stores(SECRET) && server.runs().await.is_empty());
    assert_eq!(reason(server.delete_conversation().await), "CONVERSATION_NOT_FOUND");
    server.run(message("anew")).await;
    assert_eq!(model.last_asked().turns(), ["user: anew"]);
}

#[tokio::test]
async fn deleting_the_last_run_takes_its_message_back() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    server.delete(server.run(message("oops")).await.id()).await.unwrap();
    server.run(message("two")).await;
    assert_eq!(model.last_asked().turns(), ["user: one", "assistant: re one", "user: two"]);
}

#[tokio::test]
async fn retention_takes_a_conversation_whole_and_only_once_it_is_idle() {
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last() == "hold" { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    server.run(message("one")).await;
    let live = server.spawn(message("hold")).await.id();
    server.run(goal("of no conversation")).await;
    server.crash().await;

    project.set_header("limits: {retention_s: 0.2}");
    let server = project.serve(&model).await;
    until("the lone run is deleted", async || (server.runs().await.len() == 2).then_some(())).await;
    assert_eq!(server.said().await, ["one", "done", "hold"]);
    let _ = server.client().cancel(CancelRequest { thread_id: live, ..Default::default() }).await;
    until("the conversation is deleted", async || server.runs().await.is_empty().then_some(())).await;
}

#[tokio::test]
async fn bad_input_is_refused_and_starts_nothing() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    let server = project.serve(&model).await;
    let outsider = server.run(goal("of no conversation")).await;
    let other = server.run(SpawnRequest { conversation_id: "other".into(), ..goal("g") }).await;
    let invalid = |field: &str| (Code::InvalidArgument, "INVALID_FIELD".to_owned(), field.to_owned());
    let not_found = (Code::NotFound, "RUN_NOT_FOUND".to_owned(), "after_run_id".to_owned());
    for (request, refusal) in [
        (after(&outsider, "g"), not_found.clone()),
        (after(&other, "g"), not_found.clone()),
        (SpawnRequest { after_run_id: "no\0run".into(), ..message("g") }, not_found),
        (SpawnRequest { after_run_id: other.id().into(), ..goal("g") }, invalid("after_run_id")),
        (SpawnRequest { when_busy: WhenBusy::Reject.into(), ..goal("g") }, invalid("when_busy")),
        (SpawnRequest { when_busy: 9, ..message("g") }, invalid("when_busy")),
        (SpawnRequest { conversation_id: " ".into(), ..goal("g") }, invalid("conversation_id")),
        (
            SpawnRequest { parent_thread_id: other.id().into(), profile: "solo".into(), ..message("g") },
            invalid("conversation_id"),
        ),
    ] {
        assert_eq!(refused(server.client().spawn(request).await), refusal);
    }
    assert_eq!(reason(server.conversation(Default::default()).await), "CONVERSATION_NOT_FOUND");
    assert_eq!(server.runs().await.len(), 2);
}

#[tokio::test]
async fn each_principal_has_conversations_of_its_own() {
    let tokens = "tokens: [{principal: one, token: token-of-the-first}, {principal: two, token: token-of-the-second},
        {principal: ops, token: token-of-the-operator, may: [call, control_all]}]";
    let project = Project::solo("").file("tokens.yaml", tokens);
    let model = Model::echoing().await;
    let server = Server::start(project.serving(&model).args(["--tokens", "tokens.yaml"])).await;
    let one = server.to("token-of-the-first").await;
    let two = server.to("token-of-the-second").await;
    let private = one.run(message("private")).await;
    let of_one = || GetConversationRequest { principal: "one".into(), ..Default::default() };

    assert_eq!(reason(two.conversation(Default::default()).await), "CONVERSATION_NOT_FOUND");
    assert_eq!(reason(two.conversation(of_one()).await), "NOT_PERMITTED");
    assert_eq!(reason(two.delete_conversation().await), "CONVERSATION_NOT_FOUND");
    assert_eq!(reason(two.client().spawn(after(&private, "g")).await), "RUN_NOT_FOUND");
    two.run(message("mine")).await;
    assert_eq!(model.last_asked().turns(), ["user: mine"]);
    assert_eq!(
        two.client()
            .list_conversations(ListConversationsRequest::default())
            .await
            .unwrap()
            .get_ref()
            .conversations
            .len(),
        1
    );
    assert_eq!(server.to("token-of-the-operator").await.conversation(of_one()).await.unwrap().messages.len(), 2);
}

#[tokio::test]
async fn the_command_line_holds_a_conversation() {
    let project = Project::solo("");
    let model = Model::echoing().await;
    for said in ["one", "two"] {
        let done = project.tenter(&["run", ".", said, "--conversation", "c", "--llm-url", &model.url]).await;
        assert_eq!(done.out.trim(), format!("re {said}"), "{done}");
    }
    assert_eq!(model.last_asked().turns().len(), 3);

    let server = project.serve(&model).await;
    let first = server.command(&project, &["spawn", "three", "--conversation", "d", "--detach"]).await.out;
    server.command(&project, &["spawn", "four", "--conversation", "d"]).await;
    server.command(&project, &["spawn", "five", "--conversation", "d", "--after-run", first.trim()]).await;
    let shown = server.command(&project, &["conversations", "d"]).await.out;
    assert!(shown.contains("  re three\n") && shown.contains("  re five\n") && !shown.contains("four"), "{shown}");
    assert!(server.command(&project, &["conversations"]).await.out.contains("three"));
    assert_eq!(server.command(&project, &["delete", "--conversation", "d"]).await.code, 0);
    assert_eq!(server.command(&project, &["runs", "--conversation", "d"]).await.out.lines().count(), 1);
}
