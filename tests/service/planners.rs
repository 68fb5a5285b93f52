//! The kind `planner`, with each of its backends and their fallbacks.

use crate::support::*;

fn notes(header: &str, planner: &str) -> Project {
    Project::new(&format!("skill_dirs: [skills]\n{header}"))
        .agent("taker", &format!("kind: planner\ndomains: [notes]\n{planner}"))
        .skill(
            "gist",
            "domain: notes\nruntime: prompt\ninputs: {minutes: {type: text}}\noutputs: {gist: {type: text}}",
            GIST,
        )
        .skill(
            "tasks",
            "domain: notes\nruntime: prompt\ninputs: {minutes: {type: text}}\noutputs: {tasks: {type: json}}",
            "## Instructions\nTasks in {inputs.minutes}",
        )
        .skill("hidden", "domain: notes\nenabled: no", "")
}

const GIST: &str = "## When to use\nAlways first.\n\nMore.\n## Avoid when\nNever.\n## Instructions\nGist of {inputs.minutes}\n## Common mistakes\nGiving it params.";

fn two_steps() -> Json {
    let steps = json!([{"id": "one", "component": "gist"}, {"id": "two", "component": "tasks", "inputs": {"minutes": "$inputs.Transcript"}}]);
    json!({"objective": "digest it", "steps": steps, "outputs": {"gist": "one.gist", "tasks": "two.tasks"}})
}

fn steps_answer(asked: &Asked) -> Option<Answer> {
    asked
        .content(0)
        .starts_with("You are one step")
        .then(|| text(json!({"gist": "They met.", "tasks": [{"owner": "the team"}]})))
}

fn on_minutes() -> SpawnRequest {
    with_input("Transcript", text_value("We met and agreed on several things."))
}

#[tokio::test]
async fn a_planned_run_is_the_same_with_a_byte_order_mark_and_crlf_in_every_file() {
    let minutes = "First line.\n".repeat(3000) + "The very end.";
    let mut seen = Vec::new();
    for windows in [false, true] {
        let project = notes("", "").file("minutes.txt", &minutes);
        for file in walkdir::WalkDir::new(project.path(""))
            .into_iter()
            .flatten()
            .filter(|file| windows && file.file_type().is_file())
        {
            std::fs::write(
                file.path(),
                format!("\u{feff}{}", std::fs::read_to_string(file.path()).unwrap().replace('\n', "\r\n")),
            )
            .unwrap();
        }
        let model = Model::start(|asked| steps_answer(asked).unwrap_or_else(|| text(two_steps()))).await;
        let args = [
            "run",
            "fabric.md",
            "Digest",
            "--input",
            "Transcript=minutes.txt",
            "--llm-url",
            &model.url,
            "--trace-out",
            "trace",
            "--out",
            "report",
        ];
        let run = project.tenter(&args).await;
        assert!(
            run.code == 0
                && run.out.contains("## taker.gist\n\nThey met.")
                && run.out.contains("\"owner\": \"the team\""),
            "{run}"
        );
        assert_eq!(
            project.trace("trace"),
            ["start Digest", "llm_call local-planner", "llm_call local-writer", "llm_call local-writer", "end ok"]
                .map(|rest| format!("taker {rest}"))
        );
        assert!(model.asked()[1..].iter().all(|asked| asked.holds(&minutes)));
        assert!(
            ["# Digest\n", "### Step two (ok)", "\"warnings\"", "### taker.tasks"]
                .iter()
                .all(|part| project.read("report").contains(part))
        );
        seen.push((run.out, model.asked().into_iter().map(|asked| asked.body).collect::<Vec<_>>()));
    }
    assert!(seen[0] == seen[1]);
}

#[tokio::test]
async fn a_planner_sees_its_own_domains_and_is_told_what_is_wrong_with_a_plan() {
    let project = notes("", "");
    let wrong = json!({"objective": "digest it", "steps": [
        {"id": "one", "component": "gist", "params": {"tone": "dry"}}, {"id": "two", "component": "keywords"}, {"id": "three", "component": "hidden"},
    ]});
    let model = Model::start(move |asked| {
        steps_answer(asked).unwrap_or_else(|| text(if asked.turn() == 1 { wrong.clone() } else { two_steps() }))
    })
    .await;
    let log = project.serve(&model).await.run(on_minutes()).await;

    let first = model.asked().remove(0);
    let catalogue: Json = serde_json::from_str(first.last().split_once("Catalogue:\n").unwrap().1).unwrap();
    assert_eq!(catalogue.as_array().unwrap().iter().map(|card| &card["name"]).collect::<Vec<_>>(), ["gist", "tasks"]);
    assert_eq!(
        (&catalogue[0]["when_to_use"], &catalogue[0]["avoid_when"]),
        (&json!("Always first."), &json!("Never."))
    );
    assert!(first.holds("I am taker.") && first.holds("$inputs.Transcript (text): 7 words"));

    let output = log.ended(Outcome::Ok).json();
    let feedback: Json = serde_json::from_str(output["rejected_plans"][0].as_str().unwrap()).unwrap();
    let errors = feedback["errors"].as_array().unwrap();
    assert_eq!(
        errors.iter().map(|error| &error["type"]).collect::<Vec<_>>(),
        ["extra_forbidden", "unknown_component", "component_out_of_scope"]
    );
    assert!(errors[0]["hint"].as_str().unwrap().ends_with("Giving it params."));
    assert_eq!(
        (&output["planner"], &log.result().notes[..]),
        (&json!("llm"), &["the plan needed 1 correction".to_owned()][..])
    );
}

#[tokio::test]
async fn pydantic_ai_asks_for_the_plan_in_each_of_its_three_modes() {
    for (mode, format, has_tool) in
        [("prompted", json!("json_object"), false), ("native", json!("json_schema"), false), ("tool", Json::Null, true)]
    {
        let project = notes(&format!("llm: {{pydantic_ai_output_mode: {mode}}}"), "backend: pydantic_ai");
        let model = Model::start(|asked| {
            let plan = if asked.turn() == 1 { json!({"steps": []}) } else { two_steps() };
            steps_answer(asked).unwrap_or_else(|| match asked.body["tools"][0]["function"]["name"].as_str() {
                Some(tool) => calls([(tool, plan)]),
                None => text(plan),
            })
        })
        .await;
        let log = project.serve(&model).await.run(on_minutes()).await;
        let Asked { body, raw, .. } = model.asked().remove(0);
        // The Messages API has no such field, and gets a schema in its instructions.
        let format = if usual_api() == "anthropic" { Json::Null } else { format };
        assert_eq!((&body["response_format"]["type"], body.get("tools").is_some()), (&format, has_tool));
        assert!(raw.to_string().contains("maxItems"), "each mode hands over the plan's schema");
        assert_eq!(
            (&log.ended(Outcome::Ok).json()["planner"], log.paths("llm_call").len()),
            (&json!("pydantic_ai"), 4)
        );
    }
}

#[tokio::test]
async fn a_fallback_at_load_or_at_run_time_gives_a_note_and_an_event() {
    let model = Model::start(|_| refusal()).await;
    for (backend, reason, calls) in [("stats_rules", "runs in a worker", 0), ("fabric", "the mock refuses", 1)] {
        let project = notes(
            "",
            &format!(
                "backend: {backend}\nfallback: template\noptions: {{pipeline: document_digest, params: {{top_k: 2}}}}"
            ),
        );
        let log = project.serve(&model).await.run(on_minutes()).await;
        let result = log.ended(Outcome::Ok);
        assert!(
            result.notes[0].starts_with("fell back to `template`") && result.notes[0].contains(reason),
            "{:?}",
            result.notes
        );
        assert_eq!((log.paths("fallback").len(), log.paths("llm_call").len()), (1, calls));
        assert_eq!(
            (&result.json()["planner"], &result.json()["plan"]["objective"]),
            (&json!("template:document_digest"), &json!("the goal"))
        );
        assert_eq!(result.json()["results"]["kw"]["keywords"].as_array().unwrap().len(), 2);
    }
}

#[tokio::test]
async fn skills_can_come_from_the_command_line_and_a_folder_named_twice_is_read_once() {
    let project = Project::solo("").prompt_skill("extra");
    assert!(!project.tenter(&["catalog", "."]).await.out.contains("extra "));
    let listed = project.tenter(&["catalog", ".", "--skills", "skills", "--skills", "./skills/extra"]).await;
    assert_eq!(
        listed.out.lines().filter(|line| line.starts_with("extra ") && line.contains("text -> result, out")).count(),
        1,
        "{listed}"
    );
    assert!(project.tenter(&["lint", ".", "--skills", "absent"]).await.out.contains("missing_skill_dir"));
}
