//! `tenter eval`. The Python client's tests run the suite of `examples/support`, whose tools are a Python worker.

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::support::*;

const GREETS: &str = "cases:\n  - name: greets\n    goal: Greet.\n    expect: {output: {contains: hello}}\n";

async fn eval(project: &Project, flags: &[&str]) -> Output {
    project.tenter(&[&["eval", ".", "cases.yaml"], flags].concat()).await
}

/// Each case's failures, by its name.
async fn failures(project: &Project, flags: &[&str]) -> std::collections::BTreeMap<String, String> {
    let done = eval(project, &[flags, &["--json"]].concat()).await;
    let failures_in = |line: &str| {
        let case: Json = line.parse().unwrap();
        let failures = case["failures"].as_array().unwrap().iter().map(|failure| failure.as_str().unwrap());
        (case["name"].as_str().unwrap().to_owned(), failures.collect::<Vec<_>>().join("\n"))
    };
    assert!(done.code < 2, "{done}");
    done.out.lines().map(failures_in).collect()
}

#[tokio::test]
async fn recordings_stand_in_for_the_model_until_a_request_changes() {
    let project = Project::coder("").file("cases.yaml", GREETS);
    let model =
        Model::playing([("solo", vec![calls([shell("date +%s%N")]).thinking("I look first."), text("Hello!")])]).await;
    let recorded = eval(&project, &["--record", "--llm-url", &model.url, "--model", "openai/big"]).await;
    assert_eq!((recorded.code, model.asked().len()), (0, 2), "{recorded}");
    let file = project.read("cases.recorded.json");
    project.write("cases.recorded.json", format!("\u{feff}{}", file.replace('\n', "\r\n")));
    let replayed = eval(&project, &[]).await;
    assert!(replayed.code == 0 && replayed.out.contains("Paid for: 0 model calls"), "{replayed}");
    eval(&project, &["--record", "--llm-url", &model.url]).await;
    assert_eq!((project.read("cases.recorded.json"), model.asked().len()), (file.clone(), 2));

    project.write("agents/solo/AGENT.md", project.read("agents/solo/AGENT.md") + "Never greet anyone.");
    let changed = eval(&project, &["--llm-url", &model.url, "--junit", "junit.xml"]).await;
    let named = "request 1 of solo has no recorded answer. It differs from the recorded one in:\n      system message:\n      + Never greet anyone.";
    assert!(
        changed.code == 1 && changed.out.contains(named) && changed.out.contains("Paid for: 0 model calls"),
        "{changed}"
    );
    assert!(project.read("junit.xml").contains(r#"<failure message="request 1 of solo"#));
    assert_eq!(model.asked().len(), 2);

    let down = Model::answering([refusal()]).await;
    let failed = eval(&project, &["--record", "--fresh", "--llm-url", &down.url]).await;
    assert!(failed.code == 1 && failed.err.contains("is not recorded"), "{failed}");
    assert_eq!(project.read("cases.recorded.json"), file, "an outage costs no recording");
    assert!(!project.has(".tenter"));
}

#[tokio::test]
async fn each_expectation_passes_and_fails() {
    let project = Project::coder("llm: {model: m, models: {m: {prices: {input: 1000, output: 1000}}}}");
    let turns = vec![
        calls([read("a.txt"), write("b.txt", "b")]),
        calls([read("b.txt")]),
        text(r#"{"sum": 6.0, "Of": [1, 5]}"#),
    ];
    let model = Model::playing([("solo", turns)]).await;
    let expectations = [
        ("outcome: ok", "outcome: failed", "the outcome is ok, and not failed"),
        (
            "output: {contains: [of], excludes: [seven]}",
            "output: {contains: [seven], excludes: [of]}",
            "lacks `seven`, and has `of`",
        ),
        (r"output: {matches: '\d, \d'}", "output: {matches: '^sum'}", "does not match"),
        ("output: {json: {sum: 6}}", "output: {json: {sum: 7}}", "is not JSON with"),
        (r#"output: {equals: '{"sum": 6.0, "Of": [1, 5]}'}"#, "output: {equals: sum}", "is not `sum`"),
        (
            "tool_calls: {exact: [read_file, write_file, read_file]}",
            "tool_calls: {exact: [read_file, write_file]}",
            "there are 3 tool calls",
        ),
        (
            "tool_calls: {in_order: [write_file, read_file]}",
            "tool_calls: {in_order: [write_file, {tool: read_file, arguments: {path: a.txt}}]}",
            "after `write_file`",
        ),
        (
            "tool_calls: {any_order: ['*_file', {tool: read_file, arguments: {path: a.txt}}]}",
            "tool_calls: {any_order: [write_file, write_file]}",
            "no further call",
        ),
        (
            "tool_calls: {never: [shell, {tool: read_file, agent: worker}]}",
            "tool_calls: {never: write_file}",
            "must never be called",
        ),
        (
            "tool_calls: {never: {tool: read_file, arguments: {path: '*.md'}}}",
            "tool_calls: {never: {tool: read_file, arguments: {path: '*.txt'}}}",
            "never be called",
        ),
        ("outcome: ok", "tool_calls: {never: {tool: shell, arguments: {comand: ls}}}", "did you mean `command`"),
        ("max_llm_calls: 3", "max_llm_calls: 2", "3 model calls"),
        ("max_tokens: 45", "max_tokens: 44", "45 tokens"),
        ("max_cost_usd: 0.045", "max_cost_usd: 0.04", "it cost $0.045"),
    ];
    let case = |name: String, expect: &str| format!("  - {{name: {name}, goal: Add., expect: {{{expect}}}}}\n");
    let cases = expectations
        .iter()
        .enumerate()
        .map(|(i, (holds, fails, _))| case(format!("good{i}"), holds) + &case(format!("bad{i}"), fails));
    project.write("cases.yaml", format!("cases:\n{}", cases.collect::<String>()));
    let failures = failures(&project, &["--llm-url", &model.url]).await;
    for (i, (holds, fails, why)) in expectations.iter().enumerate() {
        assert_eq!(failures[&format!("good{i}")], "", "{holds}");
        assert!(failures[&format!("bad{i}")].contains(why), "{fails}: {}", failures[&format!("bad{i}")]);
    }
    assert!(!project.has("repo/b.txt"));
}

#[tokio::test]
async fn stubs_answers_and_approvals_come_from_the_case() {
    let cases = "defaults:
  stubs: [{tool: shell, error: It is down.}]
cases:
  - name: stubbed
    goal: Work.
    answers: [the red one]
    approve: [write_file]
    stubs:
      - {tool: shell, arguments: {command: ls}, result: {files: 1}}
      - {tool: shell, result: second}
  - {name: by default, goal: Work., answers: [blue]}
  - {name: unanswered, goal: Work., answers: []}";
    let project = Project::coder("policy: {ask: [write_file]}").file("cases.yaml", cases);
    let model = Model::start(|asked| match asked.turn() {
        1 => calls([shell("ls"), shell("ls"), shell("pwd"), write("b.txt", "b"), ask_user("Which?")]),
        _ => text("done"),
    })
    .await;
    let told = async |name: &str| {
        assert_eq!(failures(&project, &["--llm-url", &model.url, "--case", name]).await[name], "");
        model.results_of("solo")
    };
    let stubbed = told("stubbed").await;
    assert!(stubbed[..3] == [r#"{"files":1}"#, "second", "second"] && stubbed[4] == "the red one", "{stubbed:?}");
    let by_default = told("by default").await;
    assert!(
        by_default[0].contains("It is down.")
            && by_default[3].contains("not approved")
            && !stubbed[3].contains("not approved")
    );
    assert!(failures(&project, &["--llm-url", &model.url]).await["unanswered"].contains("solo asks: Which?"));
}

#[tokio::test]
async fn a_judge_reads_the_whole_conversation_and_its_verdict_is_recorded() {
    let cases =
        "judge_model: strict\ncases:\n  - {name: talk, conversation: [one, two], expect: {rubric: It is polite.}}";
    let project = Project::solo("").file("cases.yaml", cases);
    let model = Model::start(|asked| match asked.holds("It is polite.") {
        true => text(json!({"reasons": "It never says <please>.", "verdict": "fail"})),
        false => text(format!("re {}", asked.last_user_message())),
    })
    .await;
    let live = failures(&project, &["--llm-url", &model.url, "--record"]).await;
    assert_eq!(live["talk"], "the judge finds the rubric not met: It never says <please>.");
    let judged = model.last_asked();
    assert!(judged.body["model"] == "strict" && judged.holds("re one") && judged.holds("re two"));
    assert_eq!(failures(&project, &["--junit", "junit.xml"]).await, live);
    assert!(project.read("junit.xml").contains("&lt;please&gt;"));
}

#[tokio::test]
async fn a_baseline_shows_what_changed_and_an_unchanged_request_is_paid_for_once() {
    let agent = |more: &str| format!("---\nkind: llm\ndescription: Greets\n---\nI am solo.\n{more}");
    let project =
        Project::empty().file("agents/solo/AGENT.md", agent("Be gruff.")).file("old/agents/solo/AGENT.md", agent(""));
    let project = project.agent("other", "kind: llm").file("cases.yaml", "");
    project.write("old/agents/other/AGENT.md", project.read("agents/other/AGENT.md"));
    project.write("cases.yaml", format!("{GREETS}    profile: solo\n  - {{name: same, goal: Greet., profile: other}}"));
    let model = Model::start(|asked| text(if asked.holds("Be gruff.") { "Hm." } else { "Hello!" })).await;
    let done = eval(&project, &["--baseline", "old", "--llm-url", &model.url]).await;
    for said in
        ["passed in the baseline", "+ Be gruff.", "- Hello!\n      + Hm.", "as in the baseline", "0 fixed, 1 broken"]
    {
        assert!(done.out.contains(said), "{said}: {done}");
    }
    assert_eq!((done.code, model.asked().len()), (1, 3));
}

#[tokio::test]
async fn a_real_conversation_becomes_a_case_that_repeats_no_effect() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let old = "# Mine.\r\ncases:\r\n-   name: greets\r\n    goal: Greet.\r\ndefaults:\r\n  labels: {team: red}\r\n";
    project.write("cases.yaml", old);
    let model = Model::start(|asked| match asked.last_user_message().starts_with("Yes") && !asked.follows_a_call() {
        true => calls([pay(500)]),
        false => text("No: \"not\" now\n# ever"),
    })
    .await;
    let server = project.serve(&model).await;
    server.effects().await;
    let photo = media_value("lamp.png", &std::fs::read(repository().join("examples/support/lamp.png")).unwrap());
    let inputs = [("photo".to_owned(), photo), ("rows".to_owned(), csv_value("a,b\n1,2\n"))].into();
    server.run(SpawnRequest { inputs, ..message("Look: this") }).await;
    let run = server.run(message("Yes")).await;
    let added = server.command(&project, &["eval", ".", "cases.yaml", "--from-run", run.id(), "--name", "pays"]).await;
    assert_eq!(added.code, 0, "{added}");

    let new = project.read("cases.yaml");
    let (before, after) = old.split_at(old.find("defaults").unwrap());
    assert!(new.starts_with(before) && new.ends_with(after) && !new.replace("\r\n", "").contains('\n'), "{new}");
    assert!(new.contains("- goal: \"Yes\"\r\n") && new.contains(r#"result: '{"did":"pay"}'"#), "{new}");
    assert!(new.contains("lamp.png") && new.contains("rows.csv"), "{new}");
    assert_eq!(eval(&project, &["--list"]).await.out, "greets\npays\n");
}

#[tokio::test]
async fn a_mistake_in_the_cases_is_found_before_any_runs_with_its_place_and_a_suggestion() {
    let project = Project::coder("");
    let model = Model::answering([text("done")]).await;
    for (mistake, place, suggestion) in [
        ("expcet: {}", "4:5", "did you mean `expect`"),
        ("expect: {outcome: okay}", "4:23", "did you mean `ok`"),
        ("expect: {tool_calls: {never: [shel]}}", "4:35", "did you mean `shell`"),
        ("expect: {output: {matches: ['(']}}", "4:33", "use `contains`"),
        ("profile: slo", "4:14", "did you mean `solo`"),
        ("answers: [Yes]", "4:15", "put it in quotes"),
        ("stubs: [{tool: shell}]", "4:13", "give one of `result`"),
        ("stubs: [{tool: delegate, result: r}]", "4:20", "cannot have a stub"),
        ("inputs: {notes: missing.txt}", "4:21", "relative to this file"),
        ("conversation: [Hello.]", "3:11", "move this to one of its messages"),
        ("expect: {output: {contains: }}", "4:23", "must be in quotes"),
        ("stubs: [{tool: shell, agent: slo, result: r}]", "4:34", "did you mean `solo`"),
        ("variables: {who: me}", "4:17", "no agent declares"),
    ] {
        project.write("cases.yaml", format!("cases:\n  - name: greets\n    goal: Greet.\n    {mistake}\n"));
        let done = eval(&project, &["--llm-url", &model.url]).await;
        let is_told = done.err.contains(&format!("cases.yaml:{place}\n")) && done.err.contains(suggestion);
        assert!(done.code == 2 && is_told && done.err.contains("1 error,"), "{mistake}: {done}");
    }
    project.write("cases.yaml", GREETS);
    let unknown = eval(&project, &["--case", "greet"]).await;
    assert!(unknown.code == 2 && unknown.err.contains("did you mean `greets`"), "{unknown}");
    assert!(model.asked().is_empty());
}

#[tokio::test]
async fn a_long_eval_shows_its_progress_and_an_interrupt_keeps_what_was_paid_for() {
    let project = Project::solo("").file("cases.yaml", format!("{GREETS}  - {{name: slow, goal: Think.}}"));
    let model = Model::start(|asked| if asked.holds("Think.") { held() } else { text("Hello!") }).await;
    let mut command =
        project.command(&["eval", ".", "cases.yaml", "--record", "--junit", "junit.xml", "--llm-url", &model.url]);
    let mut running =
        command.stdout(std::process::Stdio::piped()).stderr(std::process::Stdio::piped()).spawn().unwrap();
    let mut results = BufReader::new(running.stdout.take().unwrap()).lines();
    assert!(soon("a result", results.next_line()).await.unwrap().unwrap().starts_with("[1/2] ok     greets"));
    let mut progress = BufReader::new(running.stderr.take().unwrap()).lines();
    while !soon("progress", progress.next_line()).await.unwrap().unwrap().ends_with("still running: slow") {}
    signal(&running, "INT").await;
    assert_eq!(soon("it exits", running.wait()).await.unwrap().code(), Some(130));
    assert!(project.read("junit.xml").contains(r#"tests="2" failures="1""#));
    assert_eq!(eval(&project, &["--case", "greets"]).await.code, 0);
}

#[tokio::test]
async fn an_outage_fails_a_case_whatever_it_expects_and_whatever_falls_back() {
    let cases = "cases: [{name: falls back, goal: first, profile: lead}, {name: fails, goal: Go., profile: first, expect: {outcome: failed}}]";
    let project = Project::team("", "fallback: rules\nsynthesize: false", &["first"]).file("cases.yaml", cases);
    let model =
        Model::start(|asked| if asked.is_plan() || asked.holds("Go.") { refusal() } else { text("done") }).await;
    let failures = failures(&project, &["--llm-url", &model.url, "--record"]).await;
    assert!(
        failures.len() == 2 && failures.values().all(|why| why.contains("got no answer from its model")),
        "{failures:?}"
    );
    assert!(!project.has("cases.recorded.json"));
}

#[tokio::test]
async fn each_thread_has_the_stubs_to_itself_and_a_call_that_misses_them_is_never_made() {
    let cases = "cases:
  - {name: shared, goal: Go., stubs: [{tool: shell, result: first}, {tool: shell, result: second}]}
  - {name: pinned, goal: Go., stubs: [{tool: shell, agent: 'lead/a#2', result: own}, {tool: shell, agent: a, result: usual}]}
  - {name: missed, goal: Go., stubs: [{tool: shell, arguments: {command: pwd}, result: r}]}
  - {name: none, goal: Go.}";
    let project = Project::coders("policy: {network: all}\nbudget: {max_parallel: 2}", "backend: tools", &["a"])
        .file("cases.yaml", cases);
    let model = Model::start(|asked| match (asked.agent(), asked.turn()) {
        ("lead", 1) => calls([delegate("a"), delegate("a")]),
        ("a", 1) => calls([shell("echo really ran")]),
        ("a", _) => text(format!("<{}>", asked.last())),
        _ => text(asked.tool_results().join(" ")),
    })
    .await;
    let result_of = async |name: &str, flags: &[&str]| {
        eval(&project, &[&["--llm-url", &model.url, "--json", "--case", name], flags].concat())
            .await
            .out
            .parse::<Json>()
            .unwrap()
    };
    assert_eq!(result_of("shared", &[]).await["output"].to_string().matches("<first>").count(), 2);
    let pinned = result_of("pinned", &[]).await["output"].to_string();
    assert!(pinned.contains("<usual>") && pinned.find("<usual>") < pinned.find("<own>"), "{pinned}");
    let missed = result_of("missed", &["--live-tools"]).await;
    assert!(
        missed["failures"][0].to_string().contains("no stub fits")
            && !missed["output"].to_string().contains("really ran")
    );
    let unstubbed = result_of("none", &[]).await;
    assert!(
        unstubbed["passed"] == true && unstubbed["notes"][0].to_string().contains("for want of a stub"),
        "{unstubbed}"
    );
}

#[tokio::test]
async fn recording_again_drops_the_results_of_calls_that_are_no_longer_made() {
    let project = Project::coder("policy: {network: all}").file("cases.yaml", GREETS);
    let model = Model::start(|asked| match asked.turn() {
        1 if !asked.holds("Do not look.") => calls([shell("echo what it saw")]),
        _ => text("Hello!"),
    })
    .await;
    let flags = ["--record", "--live-tools", "--llm-url", &model.url];
    eval(&project, &flags).await;
    assert!(project.read("cases.recorded.json").contains("what it saw"));
    project.write("agents/solo/AGENT.md", project.read("agents/solo/AGENT.md") + "Do not look.");
    assert_eq!(eval(&project, &flags).await.code, 0);
    assert!(!project.read("cases.recorded.json").contains("what it saw"));
}
