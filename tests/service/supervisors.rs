//! What each kind of supervisor does, and how answers are checked and corrected.

use crate::support::*;

const VERDICT: &str = r#"{"type": "object", "required": ["verdict"], "additionalProperties": false, "properties": {
    "verdict": {"enum": ["good", "bad"]}, "issues": {"type": "array", "default": []}}}"#;

#[tokio::test]
async fn a_router_is_told_each_mistake_in_its_plan_and_corrects_it() {
    let one = |extra: Json| {
        let mut delegation = json!({"id": "a", "agent": "worker", "instruction": "do it"});
        delegation.as_object_mut().unwrap().extend(extra.as_object().unwrap().clone());
        delegation
    };
    let wrong_plans = [
        (json!([]), "delegations", "too_short"),
        (json!([one(json!({"id": "A!"}))]), "delegations.0.id", "string_pattern_mismatch"),
        (json!([one(json!({"instruction": "x"}))]), "delegations.0.instruction", "string_too_short"),
        (json!([one(json!({"why": 1}))]), "delegations.0.why", "extra_forbidden"),
        (json!([{"id": "a", "agent": "worker"}]), "delegations.0.instruction", "missing"),
        (
            json!([one(json!({})), one(json!({"id": "b"})), one(json!({"id": "c"}))]),
            "delegations",
            "too_many_delegations",
        ),
        (json!([one(json!({})), one(json!({}))]), "delegations.1.id", "duplicate_id"),
        (json!([one(json!({"agent": "wroker"}))]), "delegations.0.agent", "unknown_agent"),
        (json!([one(json!({"depends_on": ["a"]}))]), "delegations.0.depends_on", "unknown_dependency"),
        (json!([one(json!({"inputs": ["@z"]}))]), "delegations.0.inputs", "unknown_reference"),
        (json!([one(json!({"inputs": ["nope"]}))]), "delegations.0.inputs", "unknown_key"),
        (json!([one(json!({"inputs": ["@b"]})), one(json!({"id": "b", "depends_on": ["a"]}))]), "delegations", "cycle"),
    ];
    let project = Project::team("", "max_delegations: 2\nsynthesize: false", &["worker"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => text(asked.last()),
        ("lead", _) => plan(&["a worker"]),
        _ => text("done"),
    })
    .await;
    let server = project.serve(&model).await;
    for (delegations, loc, code) in wrong_plans {
        let log = server.run(goal(&json!({"delegations": delegations}).to_string())).await;
        assert_eq!(log.ended(Outcome::Ok).notes, ["the plan needed 1 correction"]);
        let feedback = model.asked_by("lead").pop().unwrap().last().to_owned();
        assert!(feedback.contains(&format!("\"loc\": \"{loc}\",\n      \"type\": \"{code}\"")), "{code}: {feedback}");
    }
}

#[tokio::test]
async fn a_retry_shows_the_rejected_answers_and_runs_warmer_until_the_attempts_run_out() {
    let project = Project::team("", "", &["worker"]);
    let mut count = 0;
    let model = Model::start(move |_| (count += 1, text(format!("nonsense {count}"))).1).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(
        (log.ended(Outcome::Failed).code(), &*log.result().error.as_ref().unwrap().category),
        ("no_json", "llm_output")
    );
    let asked = model.asked();
    let temperatures: Vec<f64> = asked.iter().filter_map(|asked| asked.raw["temperature"].as_f64()).collect();
    assert_eq!(temperatures, if usual_api() == "openai" { &[0.1, 0.2, 0.3][..] } else { &[] });
    assert_eq!((asked[2].content(2), asked[2].content(4)), ("nonsense 1", "nonsense 2"));
    assert!(asked[0].body["response_format"] == json!({"type": "json_object"}) || usual_api() == "anthropic");
}

#[tokio::test]
async fn dependents_of_a_failed_delegation_are_skipped_and_the_rest_go_on() {
    let project = Project::team("", "", &["good", "bad"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" if asked.is_plan() => plan(&["c good @b", "b good @a", "a bad", "d good"]),
        "bad" => refusal(),
        _ => text("fine"),
    })
    .await;
    let run =
        project.tenter(&["run", ".", "go", "--llm-url", &model.url, "--model", "m", "--trace-out", "trace"]).await;
    assert_eq!(run.code, 1, "{run}");
    let refusal = r#"lead/bad error dependency: the model server answered HTTP 400 Bad Request: {"error":{"message":"the mock refuses"}}"#;
    let expected = [
        "lead start go",
        "lead llm_call m",
        "lead delegate a -> bad",
        "lead/bad start task a",
        "lead/bad llm_call m",
        refusal,
        "lead/bad end failed",
        "lead/good skip depends on failed delegation(s) ['a']",
        "lead/good#2 skip depends on failed delegation(s) ['b']",
        "lead delegate d -> good",
        "lead/good#3 start task d",
        "lead/good#3 llm_call m",
        "lead/good#3 end ok",
        "lead llm_call m",
        "lead end partial",
    ];
    assert_eq!(project.trace("trace"), expected);
    assert!(model.asked().pop().unwrap().holds(
        r#"Results:
{"lead/good#2":{"status":"skipped""#
    ));
}

#[tokio::test]
async fn a_sequential_supervisor_carries_outputs_forward_past_a_failure() {
    let project = Project::team("", "strategy: sequential", &["a", "b", "c"]).agent("c", "kind: llm\ninputs: [second]");
    let model =
        Model::start(|asked| if asked.agent() == "b" { refusal() } else { text(format!("from {}", asked.agent())) })
            .await;
    let inputs = [("first".to_owned(), text_value("one")), ("second".to_owned(), text_value("two"))].into();
    let log = project.serve(&model).await.run(SpawnRequest { inputs, ..goal("the goal") }).await;
    assert_eq!(model.asked_by("b")[0].last(), "the goal\n\n[first]\none\n\n[second]\ntwo\n\n[lead/a]\nfrom a");
    assert_eq!(model.asked_by("c")[0].last(), "the goal\n\n[second]\ntwo\n\n[lead/a]\nfrom a");
    let statuses = json!({"lead/a": "ok", "lead/b": "failed", "lead/c": "ok"});
    let expected = json!({"strategy": "sequential", "rationale": "sequential", "delegations": statuses, "answer": {"text": "from lead"}});
    assert_eq!((log.ended(Outcome::Partial).json(), &*log.result().summary), (expected, "from lead"));
}

#[tokio::test]
async fn a_failed_synthesis_is_partial_keeps_the_outputs_and_triggers_no_fallback() {
    let project = Project::team("", "strategy: sequential\nfallback: rules", &["worker"]);
    let model =
        Model::start(|asked| text(if asked.agent() == "lead" { "Sales rose 85%" } else { "Sales rose 58%" })).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(log.ended(Outcome::Partial).code(), "ungrounded_number");
    assert_eq!(log.result().json()["outputs"]["lead/worker"]["text"], "Sales rose 58%");
    assert_eq!((log.paths("error"), log.paths("fallback")), (vec!["lead"], vec![]));
}

#[tokio::test]
async fn a_fallback_takes_over_with_an_event_and_a_note() {
    let project = Project::team("", "fallback: rules", &["a", "b"]);
    let model = Model::start(|asked| if asked.agent() == "lead" { refusal() } else { text("fine") }).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(log.briefs()[3..7], ["lead llm_result", "lead error", "lead fallback", "lead/a spawned"]);
    assert!(
        log.ended(Outcome::Ok).notes[0]
            .starts_with("fell back to `rules`: the backend `fabric` failed with dependency")
    );
    assert_eq!((&*log.result().summary, model.asked_by("lead").len()), ("fine | fine", 1));
}

#[tokio::test]
async fn an_ok_output_fits_the_profiles_schema() {
    let project = Project::team("root: lead", "strategy: sequential\noutput_schema: Verdict", &["judge"])
        .agent("judge", "kind: llm\noutput_schema: Verdict")
        .agent("by_rules", "kind: supervisor\nbackend: rules\nsub_agents: [judge]\noutput_schema: Verdict")
        .file("schemas/Verdict.json", VERDICT);
    let model = Model::start(|asked| {
        text(if asked.turn() == 1 { r#"{"verdict": "meh"}"# } else { "```json\n{\"verdict\": \"good\",}\n```" })
    })
    .await;
    let server = project.serve(&model).await;
    let log = server.run(goal("go")).await;
    for path in ["lead", "lead/judge"] {
        assert_eq!(log.result_of(path).json(), json!({"verdict": "good", "issues": []}));
    }
    assert!(
        model.asked()[0].content(0).contains(r#""enum":["good","bad"]"#)
            && model.asked()[1].last().contains("literal_error")
    );
    let unfit = server.run(SpawnRequest { profile: "by_rules".into(), ..goal("go") }).await;
    assert_eq!(unfit.ended(Outcome::Partial).code(), "output_schema");
}

#[tokio::test]
async fn a_child_that_wait_names_in_two_ways_is_reported_once() {
    let project = Project::team("", "backend: tools", &["a"]);
    let wait = ("wait", json!({"paths": ["a", "lead/a"]}));
    let model = Model::playing([("lead", vec![calls([in_background("a")]), calls([wait])])]).await;
    project.serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    let told = &model.results_of("lead")[1];
    assert_eq!(told.matches(r#""path":"lead/a""#).count(), 1, "{told}");
}

#[tokio::test]
async fn a_tools_supervisor_can_steer_wait_for_and_cancel_its_own_children() {
    let project = Project::team("budget: {max_parallel: 2}", "backend: pydantic_ai", &["keeper", "loser"]);
    let gate = Gate::default();
    let first_answer = text("draft").until(&gate);
    let model = Model::start(move |asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([in_background("keeper"), in_background("loser")]),
        ("lead", 2) => calls([
            ("steer", json!({"path": "keeper", "message": "be brief"})),
            ("cancel", json!({"path": "lead/loser"})),
        ]),
        ("lead", 3) => {
            (gate.open(), calls([("wait", json!({"paths": ["keeper"]})), ("cancel", json!({"path": "lead"}))])).1
        }
        ("lead", _) => text("done"),
        ("keeper", _) if asked.holds("be brief") => text("brief"),
        ("keeper", _) => first_answer.clone(),
        _ => held(),
    })
    .await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!(
        log.ended(Outcome::Ok).child_outcomes(),
        [("lead/keeper", Outcome::Ok), ("lead/loser", Outcome::Cancelled)]
    );
    let last = model.asked_by("lead").pop().unwrap();
    let offered: Vec<_> =
        last.body["tools"].as_array().unwrap().iter().map(|tool| tool["function"]["name"].as_str().unwrap()).collect();
    assert_eq!(offered, ["delegate", "wait", "steer", "cancel"]);
    assert_eq!(last.tool_results()[4], r#"{"path":"lead/keeper","outcome":"ok","agent_says":"brief"}"#);
    assert!(last.tool_results()[5].contains("is not a child of this agent"));
}

#[tokio::test]
async fn a_malformed_call_is_a_result_that_the_model_can_read_and_the_history_stays_valid() {
    let project = Project::team("", "backend: tools", &["worker"]);
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([
            ("delegate", json!("{\"agent\": \"wor")),
            ("delgate", json!({})),
            ("delegate", json!({"agent": "worker"})),
            ("delegate", json!({"agent": "worker", "goal": "x", "inputs": ["nope"]})),
            ("wait", json!("")),
        ]),
        _ => text("done"),
    })
    .await;
    project.serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    let told = [
        "it is not JSON",
        "did you mean `delegate`?",
        "`goal` is required",
        "there is no input `nope`",
        "no other result",
    ];
    let asked = model.asked().remove(1);
    assert!(
        asked.tool_results().iter().zip(told).all(|(result, told)| result.contains(told)),
        "{:#?}",
        asked.tool_results()
    );
}

#[tokio::test]
async fn a_model_that_repeats_a_failing_call_is_stopped() {
    let project = Project::team("limits: {repeated_failures: 4}", "backend: tools", &["worker"]);
    let model = Model::start(|_| calls([delegate("nobody")])).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    assert_eq!((log.ended(Outcome::Failed).code(), model.asked().len()), ("repeated_failures", 4));
}

#[tokio::test]
async fn results_are_bounded_singly_and_in_total_and_name_the_key_of_the_rest() {
    let project = Project::team("limits: {child_result_bytes: 1000}", "backend: tools", &["worker"]);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls(vec![delegate("worker"); 8]),
        ("lead", _) => text("done"),
        _ => text("x".repeat(5000)),
    })
    .await;
    project.serve(&model).await.run(goal("go")).await.ended(Outcome::Ok);
    let asked = model.asked_by("lead").remove(1);
    assert!(asked.tool_results().iter().all(|result| result.matches('x').count() == 500));
    assert!(asked.tool_results()[7].contains("4500 more bytes are stored under the key `lead/worker#8`"));
}
