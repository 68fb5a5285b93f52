//! The kind `pipeline`: input mapping, prompt steps, nesting, failure and resuming.

use crate::support::*;

const TEXT: &str = "The river rose 12 metres. The bridge held.";

/// An agent that runs the pipeline `flow`, over the prompt skills `a` to `d`.
fn flow(header: &str, agent: &str, steps: &str) -> Project {
    let project = Project::new(&format!("skill_dirs: [skills]\nroot: runner\n{header}"))
        .agent("runner", &format!("kind: pipeline\npipeline: flow\n{agent}"))
        .skill("flow", &format!("kind: pipeline\ninputs: {{text: {{type: text}}}}\n{steps}"), "");
    ["a", "b", "c", "d"].into_iter().fold(project, Project::prompt_skill)
}

fn skill_of(asked: &Asked) -> &str {
    asked.content(1).split(' ').next().unwrap()
}

fn out(asked: &Asked) -> Answer {
    text(json!({"out": format!("made by {}", skill_of(asked))}))
}

fn on_text() -> SpawnRequest {
    with_input("report", text_value(TEXT))
}

const DIAMOND: &str = "steps:
  - {id: last, component: d, inputs: {text: left.out}, depends_on: [right]}
  - {id: left, component: a}
  - {id: right, component: b}
  - {id: aside, component: c}
outputs: {final: last.out, whole: $steps.aside.result}";

#[tokio::test]
async fn steps_run_in_dependency_order_and_are_reported_in_listed_order() {
    let project = flow("", "", DIAMOND);
    let model = Model::start(out).await;
    let server = project.serve(&model).await;
    let log = server.run(on_text()).await;
    assert_eq!(model.asked().iter().map(skill_of).collect::<String>(), "abdc");
    assert_eq!(model.asked()[2].last(), "d for the goal: made by a");

    let result = log.ended(Outcome::Ok);
    let keys = |json: &Json| json.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(
        (keys(&result.json()), keys(&result.json()["steps"])),
        ("pipeline steps results interpretations failures".into(), "last left right aside".into())
    );
    assert_eq!(
        result.json()["results"]["left"],
        json!({"warnings": [], "text": "made by a", "outputs": {"out": "made by a"}})
    );
    assert_eq!(result.summary, "made by d | made by a | made by b | made by c");
    assert_eq!(result.artifacts, ["runner", "runner.final", "runner.whole"]);
    assert_eq!(server.value(log.id(), "runner.final").await.unwrap(), "made by d");
}

#[tokio::test]
async fn independent_steps_run_together_within_max_parallel_even_across_nested_pipelines() {
    let outer = "steps: [{id: one, component: inner}, {id: two, component: inner}]";
    let project = flow("budget: {max_parallel: 2}", "", outer).skill(
        "inner",
        &format!("kind: pipeline\ninputs: {{text: {{}}}}\n{DIAMOND}"),
        "",
    );
    let gate = Gate::default();
    let steps = gate.clone();
    let model = Model::start(move |asked| out(asked).until(&steps)).await;
    let server = project.serve(&model).await;
    let run = server.spawn(on_text()).await;
    model.holding(2).await;
    gate.open();
    let output = run.finish().await.ended(Outcome::Ok).json();
    assert_eq!((model.most_open(), model.asked().len()), (2, 8));
    assert_eq!(output["results"]["two"]["step_results"]["last"]["text"], "made by d");
    assert!(
        model.asked().iter().all(|asked| asked.last().contains(" for the goal: ")),
        "the user's objective holds inside"
    );
}

#[tokio::test]
async fn a_failed_step_costs_its_dependents_or_under_fail_fast_all_later_steps() {
    let model = Model::start(|asked| if skill_of(asked) == "b" { refusal() } else { out(asked) }).await;
    for (agent, aside) in [("", "ok"), ("options: {fail_policy: fail_fast}", "skipped")] {
        let project = flow("", agent, DIAMOND);
        let log = project.serve(&model).await.run(on_text()).await;
        let result = log.ended(Outcome::Partial);
        assert_eq!(result.json()["steps"], json!({"last": "skipped", "left": "ok", "right": "failed", "aside": aside}));
        assert_eq!(result.causes()[..2], ["steps.last upstream_failed", "steps.right http_error"]);
    }
    let no_model = flow("", "", DIAMOND);
    assert_eq!(
        no_model.serve_without_model().await.run(on_text()).await.ended(Outcome::Failed).causes()[1],
        "steps.left no_llm_backend"
    );
}

#[tokio::test]
async fn a_nested_pipelines_failures_are_located_inside_it() {
    let model = Model::start(|_| refusal()).await;
    let project = flow("", "", "steps: [{id: outer, component: document_summary}]");
    let server = project.serve(&model).await;
    assert_eq!(server.run(on_text()).await.ended(Outcome::Partial).causes(), ["steps.outer.pipeline.sum http_error"]);
    let short = server.run(with_input("text", text_value("Too short."))).await;
    assert_eq!(short.result().causes()[0], "steps.outer.pipeline.kw.inputs.text text_too_short");
}

#[tokio::test]
async fn a_budget_that_runs_out_keeps_the_finished_steps() {
    let project = flow("budget: {max_llm_calls: 2}", "", DIAMOND);
    let model = Model::start(out).await;
    let log = project.serve(&model).await.run(on_text()).await;
    assert_eq!(
        log.ended(Outcome::Partial).json()["steps"],
        json!({"last": "failed", "left": "ok", "right": "ok", "aside": "failed"})
    );
}

#[tokio::test]
async fn steps_have_spans_and_resume_after_a_crash_without_repeating() {
    let outer = "steps: [{id: first, component: c}, {id: second, component: inner}]";
    let project = flow("llm: {model: m}", "", outer).skill(
        "inner",
        "kind: pipeline\ninputs: {text: {}}\nsteps: [{id: x, component: a}, {id: y, component: b}]",
        "",
    );
    let model = Model::start(|asked| if skill_of(asked) == "b" { held() } else { out(asked) }).await;
    let before = Collector::start("grpc").await;
    let after = Collector::start("grpc").await;
    let server = Server::start(before.receives_from(&mut project.serving(&model))).await;
    let id = server.spawn(on_text()).await.id();
    model.holding(1).await;
    server.crash().await;

    let model = Model::start(out).await;
    let server = Server::start(after.receives_from(&mut project.serving(&model))).await;
    let log = server.watch(&id, 0).await.finish().await;
    server.stop().await;
    assert_eq!(
        (model.asked().iter().map(skill_of).collect::<String>(), log.paths("step_started").len()),
        ("b".into(), 4)
    );
    assert_eq!(log.ended(Outcome::Ok).json()["results"]["second"]["steps"], json!({"x": "ok", "y": "ok"}));
    assert_eq!(after.lineages().last().unwrap(), "invoke_agent runner > run_step inner > run_step b > chat m");
}

#[tokio::test]
async fn inputs_are_mapped_by_name_then_by_type() {
    let ports = "kind: pipeline\ninputs: {text: {type: text}, extra: {type: json, required: false}}";
    let project = Project::new("skill_dirs: [skills]\nroot: runner")
        .agent("runner", "kind: pipeline\npipeline: flow")
        .agent("mapped", "kind: pipeline\npipeline: flow\noptions: {input_map: {text: two}}")
        .agent("picky", "kind: pipeline\npipeline: flow\ninputs: [absent]")
        .agent("chain", "kind: supervisor\nbackend: rules\nsub_agents: [talker, runner]")
        .agent("talker", "kind: llm")
        .skill("flow", &format!("{ports}\nsteps: [{{id: s, component: show, inputs: {{extra: $inputs.extra}}}}]"), "")
        .skill(
            "show",
            &ports.replace("kind: pipeline", "runtime: prompt"),
            "## Instructions\n{inputs.text}|{inputs.extra}",
        );
    let model = Model::start(|asked| text(if asked.agent() == "talker" { "chatter" } else { asked.last() })).await;
    let server = project.serve(&model).await;
    let run = async |profile: &str, inputs: &[(&str, Value)]| {
        let inputs = inputs.iter().map(|(name, value)| ((*name).to_owned(), value.clone())).collect();
        let log = server.run(SpawnRequest { profile: profile.into(), inputs, ..goal("the goal") }).await;
        log.result().causes().first().cloned().unwrap_or_else(|| model.asked().pop().unwrap().last().to_owned())
    };
    let one = ("one", text_value("first"));
    let two = ("two", text_value("second"));
    assert_eq!(run("", &[one.clone(), ("text", text_value("named"))]).await, "named|");
    assert_eq!(run("", &[one.clone(), ("list", json_value("[1]"))]).await, "first|[1]");
    assert_eq!(run("", &[one.clone(), two.clone()]).await, "inputs.text missing_pipeline_input");
    assert_eq!(run("mapped", &[one.clone(), two]).await, "second|");
    assert_eq!(run("chain", std::slice::from_ref(&one)).await, r#"first|{"text":"chatter"}"#);
    assert_eq!(run("picky", &[one]).await, "inputs.absent missing_input");
}

#[tokio::test]
async fn a_template_is_filled_in_one_pass_with_the_skills_own_model_and_temperature() {
    let params = "params: {list: {description: x, default: [a, null, yes]}, word: {description: x, required: true}}";
    let project = flow("", "temperature: 0.9", "params: {w: {description: x, default: plain}}\nsteps: [{id: s, component: own, params: {word: $params.w}}]").skill(
        "own",
        &format!("runtime: prompt\nprompt: {{model: special, temperature: 0}}\ninputs: {{text: {{}}}}\n{params}"),
        "## Task\n{{{params.word}}} {params.list}\n```\n## Not a section\n```\n{inputs.text}\n## Pitfalls\nNot in the prompt.",
    );
    let model = Model::start(|_| text("free text")).await;
    project.serve(&model).await.run(with_input("text", text_value("{objective} {{"))).await.ended(Outcome::Ok);
    let asked = model.asked().remove(0);
    assert_eq!(asked.last(), "{plain} [\"a\",null,true]\n```\n## Not a section\n```\n{objective} {{");
    assert_eq!(
        (&asked.body["model"], asked.body["temperature"].as_f64(), asked.body.get("response_format")),
        (&json!("special"), Some(0.0), None)
    );
    assert!(!asked.holds("I am runner"));
}

#[tokio::test]
async fn a_prompt_steps_answer_is_corrected_until_it_has_its_outputs() {
    let project = flow("llm: {max_correction_attempts: 5}", "", "steps: [{id: s, component: a}]");
    let mut answers = [
        json!([]),
        json!({}),
        json!({"out": 12}),
        json!({"out": "13 metres"}),
        json!({"out": "12 metres", "more": 99}),
    ]
    .into_iter();
    let model = Model::start(move |_| text(answers.next().unwrap())).await;
    let output = project.serve(&model).await.run(on_text()).await.ended(Outcome::Ok).json();
    for (asked, code) in
        model.asked()[1..].iter().zip(["not_an_object", "missing", "wrong_artifact_type", "ungrounded_number"])
    {
        assert!(asked.last().contains(&format!("\"type\": \"{code}\"")), "{}", asked.last());
    }
    assert_eq!(output["interpretations"][0]["caveats"], json!(["dropped keys that are not outputs: more"]));
    assert_eq!(output["interpretations"][0]["confidence"], "medium");
}

#[tokio::test]
async fn a_model_interprets_each_step_and_rules_stand_in_where_it_cannot() {
    let project =
        flow("", "interpret: llm", "steps: [{id: size, component: text_stats}, {id: kw, component: keywords}]");
    let model = Model::start(|asked| {
        let headline = if asked.holds("Step: size") { "It has 7 words" } else { "It scores 250" };
        text(json!({"headline": headline, "findings": ["short"], "confidence": "high", "extra": 1}))
    })
    .await;
    project.write("report.txt", TEXT);
    let run = project
        .tenter(&["run", ".", "go", "--input", "text=report.txt", "--llm-url", &model.url, "--trace-out", "trace"])
        .await;
    assert!(
        run.code == 0 && run.out.contains("**size**: It has 7 words") && run.out.contains("**kw**: Top terms: river"),
        "{run}"
    );
    assert!(project.trace("trace").contains(&"runner fallback rule interpretation for kw".to_owned()));

    let silent = flow("", "interpret: none", "steps: [{id: size, component: text_stats}]");
    assert_eq!(
        silent.serve_without_model().await.run(on_text()).await.ended(Outcome::Ok).summary,
        "1 of 1 step succeeded"
    );
}

#[tokio::test]
async fn a_failed_step_is_repaired_once_and_a_failed_repair_loses_nothing() {
    let steps = "steps: [{id: size, component: text_stats}, {id: kw, component: keywords, params: {min_length: 30}}]";
    let project = flow("", "model: own\noptions: {repair: yes}", steps);
    let cases = [
        (text(json!({"params": {"min_length": "5"}})), "repaired"),
        (text(json!({"params": {}})), "failed"),
        (refusal(), "failed"),
    ];
    for (answer, status) in cases.into_iter().chain([(text(json!({"params": {"min_length": 30}})), "failed")]) {
        let model = Model::start(move |_| answer.clone()).await;
        let server = project.serve(&model).await;
        let log = server.run(on_text()).await;
        server.crash().await;
        assert_eq!(log.result().json()["steps"], json!({"size": "ok", "kw": status}));
        assert_eq!(
            log.result().causes(),
            if status == "failed" { &["steps.kw.params.min_length no_candidates"][..] } else { &[] }
        );
        let asked = model.asked();
        assert!(asked.len() == 1 && asked[0].body["model"] == "local-fast" && asked[0].holds("longer than every word"));
    }
}

#[tokio::test]
async fn a_tables_columns_are_checked_against_their_roles() {
    let roles = "[{role: response, param: y, dtype: numeric, max_count: 1},
      {role: factors, param: groups, dtype: categorical, min_count: 2, max_levels: 3, optional: true}]";
    let params = "params: {y: {description: x}, groups: {description: x}}";
    let project = Project::new("skill_dirs: [skills]").agent("planner", "kind: planner\nmax_retries: 1").skill(
        "fit",
        &format!("runtime: prompt\n{params}\ninputs: {{data: {{type: dataframe, constraints: {{min_rows: 4, roles: {roles}}}}}}}"),
        "## Instructions\n{inputs.data}",
    );
    let model = Model::start(|asked| match asked.last().strip_prefix("Objective: ") {
        Some(rest) => text(format!(
            r#"{{"objective": "fit", "steps": [{{"id": "s", "component": "fit", "params": {}}}]}}"#,
            rest.lines().next().unwrap()
        )),
        None => text("fine"),
    })
    .await;
    let server = project.serve(&model).await;
    let table =
        "y,flat,holes,gap,g,h,many\n1.5,7,,1,a,true,p\n2.5,7,,2,b,false,q\n3.5,7,1,3,a,true,r\n4.5,7,2,,b,true,s\n";
    for (params, rows, cause) in [
        (json!({}), 4, "steps.0.params.y role_missing"),
        (json!({"y": ["y", "flat"]}), 4, "steps.0.params.y too_many_columns"),
        (json!({"y": "y", "groups": ["g"]}), 4, "steps.0.params.groups too_few_columns"),
        (json!({"y": "Y"}), 4, "steps.0.params.y column_not_found"),
        (json!({"y": "g"}), 4, "steps.0.params.y wrong_dtype"),
        (json!({"y": "holes"}), 4, "steps.0.params.y too_many_missing"),
        (json!({"y": "y", "groups": ["g", "many"]}), 4, "steps.0.params.groups too_many_levels"),
        (json!({"y": "y", "groups": ["g", "g"]}), 4, "steps.0.params.groups duplicate_role"),
        (json!({"y": "y"}), 3, "steps.0.inputs.data too_few_rows"),
        (json!({"y": "gap"}), 4, "steps.s.inputs.data too_few_complete_rows"),
        (json!({"y": "flat"}), 4, "steps.s.params.y constant_column"),
        (json!({"y": "y", "groups": ["g", "h"]}), 4, ""),
    ] {
        let inputs =
            [("trial".to_owned(), csv_value(&table.split_inclusive('\n').take(rows + 1).collect::<String>()))].into();
        assert_eq!(
            server.run(SpawnRequest { inputs, ..goal(&params.to_string()) }).await.result().causes().join(", "),
            cause
        );
    }
    assert!(model.asked().pop().unwrap().holds("- holes: numeric, 50% missing, 2 distinct, such as 1, 2\n"));
}

#[tokio::test]
async fn a_table_is_stored_once_and_passed_by_reference() {
    let project = Project::team("", "backend: rules", &["a", "b"])
        .agent("a", "kind: function\nfunction: describe")
        .agent("b", "kind: function\nfunction: collect");
    let server = project.serve_without_model().await;
    let table = csv_value("name,score\nfirst,1\nUNIQUE-CELL,2\nthird,3\nfourth,4\nLAST-CELL,5");
    let log = server
        .run(SpawnRequest {
            inputs: [("one".into(), table.clone()), ("two".into(), table.clone())].into(),
            ..goal("go")
        })
        .await;
    assert!(log.result_of("lead/a").json()["two"].as_str().unwrap().starts_with("a table of 5 rows and 2 columns"));
    log.ended(Outcome::Ok);

    let mut pieces = server
        .client()
        .get_value(GetValueRequest { run_id: log.id().into(), key: "one".into() })
        .await
        .unwrap()
        .into_inner();
    assert_eq!(pieces.message().await.unwrap().unwrap().piece, Some(table));
    server.stop().await;
    // A server may exit with its last commits still in the write-ahead log.
    project.database().execute_batch("PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let stored = String::from_utf8_lossy(&std::fs::read(project.path(".tenter/tenter.db")).unwrap()).into_owned();
    assert_eq!(stored.matches("LAST-CELL").count(), 1);
}
