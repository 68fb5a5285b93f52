//! The commands, as a user's shell sees them.

use std::process::Stdio;

use crate::support::*;

#[tokio::test]
async fn run_prints_the_answer_on_standard_output_and_progress_on_standard_error() {
    let project = Project::solo("")
        .file("notes.txt", "\u{feff}line one\r\nline two")
        .file("rows.JSONL", "{\"a\": 1}\r\n\r\n[2]\r\n");
    let model = Model::start(|asked| text(asked.last())).await;
    let run = project
        .tenter(&[
            "run",
            ".",
            "go",
            "--llm-url",
            &model.url,
            "--input",
            "notes=notes.txt",
            "--input",
            "rows=rows.JSONL",
        ])
        .await;
    assert_eq!((run.code, &*run.out), (0, "go\n\n[notes]\nline one\nline two\n\n[rows]\n[{\"a\":1},[2]]\n"), "{run}");
    assert!(
        run.err.contains("solo  ended ok") && run.err.contains("1 thread, 1 model call answered, 15 tokens"),
        "{run}"
    );
}

#[tokio::test]
async fn json_prints_every_update_as_a_line_and_nothing_else() {
    let project = Project::solo("");
    let model = Model::start(|_| text("hello")).await;
    let run = project.tenter(&["run", ".", "go", "--llm-url", &model.url, "--json"]).await;
    let updates: Vec<Json> = run.out.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!((updates.len(), &*run.err), (6, ""), "{run}");
    assert_eq!(
        (&updates[3]["delta"]["text"], &updates[5]["event"]["ended"]["result"]["outcome"]),
        (&json!("hello"), &json!("OUTCOME_OK"))
    );
}

#[tokio::test]
async fn bad_usage_exits_2_and_says_why() {
    let project = Project::solo("").file("bad.json", "{").file("bad.jsonl", "1\n\n{\n").file("latin1.txt", b"caf\xe9");
    for (args, why) in [
        (&["run", "."][..], "<GOAL>"),
        (&["run", "nowhere", "go"], "no such folder"),
        (&["run", ".", " "], "assignment.goal"),
        (&["run", ".", "go", "--profile", "sollo"], "did you mean `solo`?"),
        (&["run", ".", "go", "--input", "bad.json"], "expected a name"),
        (&["run", ".", "go", "--input", "a=missing.txt"], "bad_input: --input a=missing.txt"),
        (&["run", ".", "go", "--input", "a=bad.json"], "inputs.a: it is not JSON"),
        (&["run", ".", "go", "--input", "a=bad.jsonl"], "line 3"),
        (&["run", ".", "go", "--input", "a=latin1.txt"], "save it as UTF-8"),
        (&["run", ".", "go", "--out", "no/such/folder"], "cannot write"),
        (&["serve", ".", "--listen", "0.0.0.0:0"], "--allow-unauthenticated"),
    ] {
        let run = project.tenter(args).await;
        assert!(run.code == 2 && run.out.is_empty() && run.err.contains(why), "{args:?}: {run}");
    }
}

#[tokio::test]
async fn ctrl_c_cancels_the_run_and_exits_130() {
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let mut command = project.command(&["run", ".", "go", "--llm-url", &model.url, "--trace-out", "trace"]);
    let mut process = command.stderr(Stdio::piped()).spawn().unwrap();
    let mut progress = tokio::io::AsyncBufReadExt::lines(tokio::io::BufReader::new(process.stderr.take().unwrap()));
    while !progress.next_line().await.unwrap().unwrap().contains("asks") {}
    assert_eq!(project.trace("trace").len(), 2, "each line is flushed as it happens");
    signal(&process, "INT").await;
    assert_eq!(process.wait().await.unwrap().code(), Some(130));
    assert_eq!(project.trace("trace").last().unwrap(), "solo end cancelled");
}

#[tokio::test]
async fn two_runs_and_a_server_share_a_folder_without_touching_each_others_work() {
    let project = Project::solo("");
    let gate = Gate::default();
    let answer = text("done").until(&gate);
    let model = Model::start(move |_| answer.clone()).await;
    let args = ["run", ".", "go", "--llm-url", &model.url];
    let meanwhile = async {
        model.holding(2).await;
        let server = project.serve(&model).await;
        assert_eq!(reason(server.steer(&server.runs().await[0].run_id, "hi", false).await), "RUN_OWNED_ELSEWHERE");
        gate.open();
    };
    let (one, other, ()) = tokio::join!(project.tenter(&args), project.tenter(&args), meanwhile);
    assert_eq!((one.code, other.code, model.asked().len()), (0, 0, 2), "{one}{other}");
}

#[tokio::test]
async fn run_never_resumes_a_run_that_it_did_not_start() {
    let project = Project::solo("");
    let model = Model::start(|asked| if asked.last() == "old" { held() } else { text("done") }).await;
    let server = project.serve(&model).await;
    server.spawn(goal("old")).await;
    model.holding(1).await;
    server.crash().await;
    assert_eq!(project.tenter(&["run", ".", "new", "--llm-url", &model.url]).await.code, 0);
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn the_client_commands_drive_a_server() {
    let project = Project::team("budget: {max_parallel: 2}", "synthesize: false", &["a", "b"]);
    let model = Model::start(|asked| match asked.agent() {
        "lead" => plan(&["a a", "b b"]),
        _ if asked.holds("hurry") => text("hurried"),
        _ => held(),
    })
    .await;
    let server = project.serve(&model).await;
    let tenter = async |args: &[&str]| output(project.command(args).env("TENTER_SERVER", &server.address)).await;
    let id = tenter(&["spawn", "the goal", "--detach", "--label", "team=red"]).await.out.trim().to_owned();
    model.holding(2).await;

    let listed = tenter(&["runs", "--state", "running", "--label", "team=red"]).await.out;
    assert!(
        listed
            .lines()
            .nth(1)
            .is_some_and(|row| row.starts_with(&format!("{id}  running")) && row.ends_with("the goal")),
        "{listed}"
    );
    let shown = tenter(&["show", &id]).await.out;
    assert!(shown.contains(&format!("└─ b    {id}.2  running")) && shown.contains("waits on lead/a"), "{shown}");
    assert_eq!(tenter(&["steer", &format!("{id}.1"), "hurry", "--interrupt"]).await.out, "delivered\n");
    assert_eq!(tenter(&["cancel", &format!("{id}.2")]).await.out, "lead/b cancelled\n");
    let watched = tenter(&["watch", &id]).await;
    assert_eq!((watched.code, &*watched.out), (1, "## lead/a\n\nhurried\n"), "{watched}");
    assert_eq!(tenter(&["show", &id, "lead/a"]).await.out, "hurried\n");
    assert_eq!(tenter(&["spawn", "hurry", "--profile", "a"]).await.out, "hurried\n");

    let late = tenter(&["steer", &id, "too late"]).await;
    assert!(late.code == 1 && late.err.contains("has ended"), "{late}");
}

#[tokio::test]
async fn a_models_text_cannot_drive_the_terminal() {
    let project = Project::solo("");
    let model = Model::start(|_| text("\u{1b}]0;owned\u{7}\u{1b}[2J\rfake")).await;
    let run = project.tenter(&["run", ".", "go\u{1b}[31m", "--llm-url", &model.url, "--out", "report"]).await;
    assert!(
        run.out.contains("fake") && !(run.to_string() + &project.read("report")).contains(['\u{1b}', '\u{7}', '\r']),
        "{run}"
    );
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn a_terminal_gets_the_live_tree_unless_plain_is_asked_for() {
    let project = Project::team("", "backend: rules", &["a", "b"]);
    let model = Model::start(|asked| text(format!("words of {}", asked.agent()))).await;
    let on_terminal = async |flags: &str| {
        let line = format!("'{}' run . go --llm-url {} {flags}", env!("CARGO_BIN_EXE_tenter"), model.url);
        output(isolated("script").args(["-qec", &line, "/dev/null"]).current_dir(project.path("")).env("TERM", "xterm"))
            .await
            .out
    };
    let drawn = regex::Regex::new(r"└─ b  ok +\d+\.\ds +15 tok  \S*words of b").unwrap();
    assert!(drawn.is_match(&on_terminal("").await), "{:?}", on_terminal("").await);
    assert!(on_terminal("--plain").await.contains("lead/b  ended ok"));
}

#[tokio::test]
async fn bash_completes_commands_and_flags() {
    let project = Project::empty();
    project.write("completions", project.tenter(&["completions", "bash"]).await.out);
    let script = r#"source completions
        offered() { COMP_WORDS=(tenter "$@"); COMP_CWORD=$#; _tenter tenter "${!#}" "${COMP_WORDS[$#-1]}"; echo "${COMPREPLY[*]}"; }
        offered rer
        offered serve --lis"#;
    let shown = output(isolated("bash").args(["-c", script]).current_dir(project.path(""))).await;
    assert_eq!(shown.out, "rerun\n--listen\n", "{shown}");
}

#[tokio::test]
async fn a_tool_call_that_fails_gets_a_line_of_progress() {
    let model = Model::playing([("solo", vec![calls([read("absent.txt")])])]).await;
    let run = Project::coder("").tenter(&["run", ".", "go", "--llm-url", &model.url]).await;
    assert!(run.err.lines().any(|line| line.contains("ended error: ") && line.contains("absent.txt")), "{run}");
}

#[tokio::test]
async fn run_says_at_once_that_no_worker_can_attach() {
    let project = Project::solo("workers: {infra: {functions: [resize]}}");
    let model = Model::answering([text("done")]).await;
    let run = project.tenter(&["run", ".", "go", "--llm-url", &model.url]).await;
    assert!(run.code == 0 && run.err.contains("The pool `infra` has no worker"), "{run}");
}
