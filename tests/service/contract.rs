//! The RPCs beside the four verbs, and what every RPC does with a bad request.

use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, ServerReflectionResponse};

use crate::support::*;

#[tokio::test]
async fn a_malformed_or_oversized_spawn_names_the_field_and_starts_nothing() {
    let project = Project::solo("limits: {message_bytes: 100, value_bytes: 1000, request_bytes: 5000}");
    let model = Model::start(|_| text("done")).await;
    let server = project.serve(&model).await;
    let budget = |budget| SpawnRequest { budget: Some(budget), ..goal("go") };
    let invalid = "INVALID_FIELD";
    let large = "FIELD_TOO_LARGE";
    for (request, expected_reason, expected_field) in [
        (SpawnRequest::default(), invalid, "assignment.goal"),
        (goal(" \n"), invalid, "assignment.goal"),
        (goal(&"x".repeat(101)), large, "assignment.goal"),
        (goal(&"x".repeat(5001)), "REQUEST_TOO_LARGE", "request"),
        (SpawnRequest { request_id: "x".repeat(129), ..goal("go") }, large, "request_id"),
        (SpawnRequest { profile: "sollo".into(), ..goal("go") }, "PROFILE_NOT_FOUND", "profile"),
        (SpawnRequest { labels: [("k".into(), "x".repeat(1025))].into(), ..goal("go") }, large, "labels.k"),
        (SpawnRequest { history: vec![HistoryMessage::default()], ..goal("go") }, invalid, "history.0.role"),
        (SpawnRequest { parent_thread_id: "x".into(), ..goal("go") }, invalid, "profile"),
        (with_input("a", Value::default()), invalid, "inputs.a"),
        (with_input("a/b", text_value("x")), invalid, "inputs.a/b"),
        (with_input("a", json_value("{oops")), invalid, "inputs.a"),
        (with_input("a", csv_value("x,y\n1,2\n3,4\n5,6,7")), invalid, "inputs.a"),
        (with_input("a", json_value("[".repeat(65) + &"]".repeat(65))), invalid, "inputs.a"),
        (with_input("a", text_value("x".repeat(1001))), large, "inputs.a"),
        (budget(Budget { max_parallel: Some(0), ..Budget::default() }), invalid, "budget.max_parallel"),
        (budget(Budget { timeout_s: Some(f64::NAN), ..Budget::default() }), invalid, "budget.timeout_s"),
    ] {
        let (_, reason, field) = refused(server.client().spawn(request).await);
        assert_eq!((&*reason, &*field), (expected_reason, expected_field));
    }
    assert_eq!((server.runs().await.len(), model.asked().len()), (0, 0));
}

async fn call_raw<Q, A>(server: &Server, path: &'static str, request: Q) -> tonic::Result<A>
where
    Q: prost::Message + 'static,
    A: prost::Message + Default + 'static,
{
    let mut client = tonic::client::Grpc::new(server.channel.clone());
    client.ready().await.unwrap();
    let response =
        client.unary(tonic::Request::new(request), path.parse().unwrap(), tonic_prost::ProstCodec::default()).await;
    response.map(tonic::Response::into_inner)
}

#[tokio::test]
async fn a_request_that_cannot_be_decoded_names_the_field_too() {
    #[derive(prost::Message)]
    struct NotUtf8 {
        #[prost(bytes, tag = "3")]
        assignment: Vec<u8>,
    }
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    let outcome =
        call_raw::<_, Update>(&server, "/tenter.v1.AgentService/Spawn", NotUtf8 { assignment: vec![0x0a, 1, 0xff] })
            .await;
    assert_eq!(refused(outcome), (Code::InvalidArgument, "INVALID_FIELD".into(), "assignment.goal".into()));
}

#[tokio::test]
async fn what_does_not_exist_is_not_found() {
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let server = project.serve(&model).await;
    let id = server.spawn(goal("go")).await.id();
    for thread_id in ["nope".to_owned(), format!("{id}.1"), format!("{id}.0"), format!("{id}.x")] {
        assert_eq!(reason(server.steer(&thread_id, "hi", false).await), "THREAD_NOT_FOUND");
        assert_eq!(
            reason(server.client().cancel(CancelRequest { thread_id: thread_id.clone(), ..Default::default() }).await),
            "THREAD_NOT_FOUND"
        );
        assert_eq!(
            reason(server.client().watch(WatchRequest { thread_id, ..Default::default() }).await),
            "THREAD_NOT_FOUND"
        );
    }
    assert_eq!(reason(server.value("nope", "key").await), "RUN_NOT_FOUND");
    assert_eq!(reason(server.value(&id, "key").await), "VALUE_NOT_FOUND");
}

#[tokio::test]
async fn reflection_knows_just_the_public_contract() {
    let project = Project::solo("");
    let server = project.serve_without_model().await;
    for path in [
        "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
        "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
    ] {
        for (symbol, public) in [
            ("tenter.v1.AgentService", true),
            ("google.rpc.ErrorInfo", true),
            ("grpc.health.v1.Health", true),
            ("tenter.store.v1.Record", false),
        ] {
            let request = ServerReflectionRequest {
                host: String::new(),
                message_request: Some(MessageRequest::FileContainingSymbol(symbol.into())),
            };
            let response = call_raw::<_, ServerReflectionResponse>(&server, path, request)
                .await
                .ok()
                .and_then(|response| response.message_response);
            assert_eq!(matches!(response, Some(MessageResponse::FileDescriptorResponse(_))), public, "{symbol}");
        }
    }
}

#[tokio::test]
async fn inputs_and_history_reach_the_root_and_its_children_whole() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let model = Model::start(|asked| {
        if asked.agent() == "lead" && asked.tool_results().is_empty() {
            calls([delegate("worker")])
        } else {
            text("done")
        }
    })
    .await;
    let notes = "long ".repeat(10_000) + "THE-END";
    let order = r#"{"id":123456789012345678901234567890}"#;
    let say = |role: Role, text: &str| HistoryMessage { role: role.into(), text: text.into() };
    let request = SpawnRequest {
        inputs: [("notes".to_owned(), text_value(&notes)), ("order".to_owned(), json_value(order))].into(),
        history: vec![say(Role::User, "earlier question"), say(Role::Assistant, "earlier answer")],
        ..goal("go")
    };
    project.serve(&model).await.run(request).await.ended(Outcome::Ok);

    let lead = model.asked_by("lead").remove(0);
    let worker = model.asked_by("worker").remove(0);
    assert_eq!(
        lead.messages()[1..3],
        [
            json!({"role": "user", "content": "earlier question"}),
            json!({"role": "assistant", "content": "earlier answer"})
        ]
    );
    assert!([&lead, &worker].iter().all(|asked| asked.last().contains(&notes) && asked.last().contains(order)));
    assert!(
        worker.messages().len() == 2
            && worker.last().contains("[history]\n[{\"role\":\"user\",\"text\":\"earlier question\"}")
    );
}

#[tokio::test]
async fn a_reference_may_have_any_key_that_get_value_takes() {
    let project = Project::solo("");
    let model = Model::start(|_| text("ok")).await;
    let server = project.serve(&model).await;
    let first = server.run(goal("go")).await;
    for (length, code) in [(2048, Code::NotFound), (2049, Code::InvalidArgument)] {
        let key = "k".repeat(length);
        assert_eq!(refused(server.value(first.id(), &key).await).0, code);
        let reference = Reference { run_id: first.id().into(), key, ..Reference::default() };
        let input = Value { kind: Some(value::Kind::Reference(reference.into())) };
        assert_eq!(refused(server.client().spawn(with_input("a", input)).await).0, code);
    }
}

#[tokio::test]
async fn large_values_travel_by_reference() {
    let large = "größer ".repeat(700_000).trim().to_owned();
    let answer = stream([chunk(json!({"content": large}), None), ending("stop")]);
    let project = Project::solo("");
    let model = Model::start(move |asked| if asked.holds("[cut:") { text("ok") } else { answer.clone() }).await;
    let server = project.serve(&model).await;
    // This client keeps gRPC's default limit of 4 MiB a message.
    let log = server.run(SpawnRequest { deltas: true, ..goal("go") }).await;
    let output = log.ended(Outcome::Ok).output.clone().unwrap();
    let Some(value::Kind::Reference(reference)) = &output.kind else { panic!("not a reference") };
    assert_eq!(reference.size_bytes, large.len() as u64);
    assert!(
        server.value(log.id(), &reference.key).await.unwrap() == large
            && server.value(log.id(), "solo").await.unwrap() == large
    );

    let next = server.run(with_input("earlier", output)).await;
    assert!(model.asked()[1].last().ends_with("more bytes are stored under the key `earlier`]"));
    assert!(next.ended(Outcome::Ok).notes[0].contains("of `earlier`"));
    assert!(server.value(next.id(), "earlier").await.unwrap() == large);
}

#[tokio::test]
async fn get_run_says_what_each_thread_is_doing_and_pages() {
    let project = Project::team("llm: {model: small}", "backend: tools", &["worker"]);
    let model =
        Model::start(|asked| if asked.agent() == "lead" { calls(vec![delegate("worker"); 2]) } else { held() }).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("go")).await;
    let call = run.until("lead/worker llm_call").await;

    let view = server.get_run(&run.id()).await;
    assert_eq!(
        view.threads.iter().map(Thread::state).collect::<Vec<_>>(),
        [ThreadState::Waiting, ThreadState::Running, ThreadState::Queued]
    );
    assert_eq!(view.threads[1].waiting_on, [Wait { on: Some(wait::On::Model("small".into())), since: call.time }]);
    assert_eq!(view.threads[0].waiting_on.last().unwrap().on, Some(wait::On::Child("lead/worker#2".into())));
    assert_eq!((view.last_seq, view.threads[0].usage.unwrap().llm_calls), (call.seq, 2));

    server.cancel(&run.id()).await;
    let page = async |page_token| {
        server
            .client()
            .get_run(GetRunRequest { run_id: run.id(), page_size: 2, page_token })
            .await
            .unwrap()
            .into_inner()
    };
    let first = page(String::new()).await;
    let second = page(first.next_page_token.clone()).await;
    assert_eq!([first.threads, second.threads].concat(), server.get_run(&run.id()).await.threads);
    assert_eq!((second.next_page_token.as_str(), second.run.unwrap().outcome()), ("", Outcome::Cancelled));
}

#[tokio::test]
async fn list_runs_filters_and_pages_newest_first() {
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last().starts_with("run 6") { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    for n in 0..7 {
        let labels = [("parity".to_owned(), (n % 2).to_string()), ("it's".to_owned(), "' OR 1=1 --".to_owned())].into();
        let run =
            server.spawn(SpawnRequest { labels, session_id: format!("s{}", n % 3), ..goal(&format!("run {n}")) }).await;
        if n < 6 {
            run.finish().await;
        }
    }
    let pages = async |mut request: ListRunsRequest| {
        let mut pages = Vec::new();
        loop {
            let page = server
                .client()
                .list_runs(ListRunsRequest { page_size: 3, ..request.clone() })
                .await
                .unwrap()
                .into_inner();
            pages.push(page.runs.iter().map(|run| &run.goal[4..]).collect::<String>());
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                return pages;
            }
        }
    };
    let even = ListRunsRequest {
        labels: [("parity".into(), "0".into()), ("it's".into(), "' OR 1=1 --".into())].into(),
        ..Default::default()
    };
    assert_eq!(pages(ListRunsRequest::default()).await, ["654", "321", "0"]);
    assert_eq!(pages(even.clone()).await, ["642", "0"]);
    assert_eq!(pages(ListRunsRequest { state: RunState::Ended.into(), ..even.clone() }).await, ["420"]);
    assert_eq!(pages(ListRunsRequest { state: RunState::Running.into(), ..Default::default() }).await, ["6"]);
    assert_eq!(pages(ListRunsRequest { session_id: "s1".into(), ..Default::default() }).await, ["41"]);

    let page_token =
        server.client().list_runs(ListRunsRequest { page_size: 1, ..even }).await.unwrap().into_inner().next_page_token;
    assert_eq!(
        refused(server.client().list_runs(ListRunsRequest { page_token, ..Default::default() }).await).2,
        "page_token"
    );
    assert_eq!(
        refused(server.client().list_runs(ListRunsRequest { page_size: -1, ..Default::default() }).await).2,
        "page_size"
    );
}

#[tokio::test]
async fn profiles_are_listed_and_a_config_with_several_roots_needs_one_named() {
    let project = Project::team("", "", &["worker"]).agent("loner", "kind: llm");
    let server = project.serve_without_model().await;
    let listed = server.client().list_profiles(ListProfilesRequest::default()).await.unwrap().into_inner();
    let cards: Vec<_> =
        listed.profiles.iter().map(|profile| (&*profile.name, &*profile.kind, profile.sub_agents.len())).collect();
    assert_eq!(
        (cards, &*listed.root),
        (
            vec![
                ("default", "supervisor", 2),
                ("explorer", "llm", 0),
                ("lead", "supervisor", 1),
                ("loner", "llm", 0),
                ("worker", "llm", 0)
            ],
            ""
        )
    );
    assert_eq!(reason(server.client().spawn(goal("go")).await), "AMBIGUOUS_ROOT");
}

#[tokio::test]
async fn runs_past_the_limit_queue_and_then_are_refused_with_a_delay() {
    use tonic_types::StatusExt;
    let project = Project::solo("limits: {live_runs: 1, queued_runs: 1}");
    let model = Model::start(|asked| if asked.last() == "first" { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    let first = server.spawn(goal("first")).await;
    let second = server.spawn(goal("second")).await;
    assert_eq!(server.runs().await.iter().map(Run::state).collect::<Vec<_>>(), [RunState::Queued, RunState::Running]);
    let third = server.client().spawn(goal("third")).await.unwrap_err();
    assert!(third.code() == Code::ResourceExhausted && third.get_details_retry_info().is_some());
    server.cancel(&first.id()).await;
    second.finish().await.ended(Outcome::Ok);
}
