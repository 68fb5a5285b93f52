//! `tenter chat`, through a real terminal.

use crate::support::*;

fn project() -> Project {
    Project::empty().file("repo/a.txt", "one\n")
}

/// Each message is the name of a tool and its arguments as JSON, or else is only answered.
async fn obedient() -> Model {
    Model::start(|asked| {
        let said = asked.last_user_message().lines().next().unwrap();
        match said.split_once(' ').and_then(|(tool, arguments)| Some((tool, arguments.parse::<Json>().ok()?))) {
            _ if asked.follows_a_call() => {
                text(format!("It said: {}", asked.last().lines().next().unwrap_or_default()))
            }
            Some(call) => calls([call]),
            None => text(format!("You said: {said}")),
        }
    })
    .await
}

fn order((tool, arguments): (&str, Json)) -> String {
    format!("{tool} {arguments}")
}

async fn chat(project: &Project, model: &Model, flags: &[&str]) -> Terminal {
    let terminal = Terminal::start(project, 80, &[&["chat", "--llm-url", &model.url], flags].concat()).await;
    terminal.until("/help").await;
    terminal.until("\n>").await;
    terminal
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_change_is_shown_with_its_verdict_merged_only_on_a_yes_and_undone() {
    let project = project().file("repo/fabric.md", "---\nnot: [a config\n").file("repo/agents/x/AGENT.md", "");
    let model = obedient().await;
    let terminal = chat(&project, &model, &["--check", "[[ $(cat a.txt) == two ]]"]).await;
    terminal.enter(&order(edit("a.txt", "one", "two"))).await;
    let screen = terminal.until("y: merge").await;
    for part in ["• Edit a.txt\n  -one\n  +two", "  a.txt\n  @@ -1 +1 @@\n  -one\n  +two", "✓ Verified: `[["] {
        assert!(screen.contains(part), "{part}: {screen}");
    }
    terminal.enter("n").await;
    terminal.until("Kept.").await;
    assert_eq!(project.read("repo/a.txt"), "one\n");

    terminal.enter("hello").await;
    terminal.until_times(2, "y: merge").await;
    terminal.enter("y").await;
    terminal.until("modified  a.txt").await;
    assert_eq!(project.read("repo/a.txt"), "two\n");
    terminal.enter("/undo").await;
    terminal.until("Took back").await;
    assert_eq!(project.read("repo/a.txt"), "one\n");

    terminal.press("C-d").await;
    terminal.until("exit 0  icanon").await;
    assert!(!project.has("repo/.tenter"));
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn output_shows_while_a_command_runs_typing_steers_and_escape_interrupts() {
    let (project, model) = (project(), obedient().await);
    let terminal = chat(&project, &model, &[]).await;
    terminal.enter(&order(shell("echo two > a.txt; echo be''gun; until test -e go; do sleep 0.05; done"))).await;
    terminal.until("│ begun").await;
    terminal.enter("be brief").await;
    terminal.until("reads that at its next step").await;
    let copied = project.entries_in(".local").into_iter().find(|path| path.ends_with("0/repo")).unwrap();
    std::fs::write(copied.join("go"), "").unwrap();
    terminal.until("You said: be brief").await;
    terminal.until("y: merge").await;
    terminal.enter("d").await;
    terminal.until("Discarded.").await;
    terminal.enter("/undo").await;
    terminal.until("is back").await;
    terminal.enter("/discard").await;
    terminal.until_times(2, "Discarded.").await;

    terminal
        .enter(&order(shell("mark=chat$(date +%s%N); echo half > b.txt; echo $mark; sh -c \"sleep 600; : $mark\"")))
        .await;
    let screen = terminal.until("│ chat").await;
    let mark = screen.rsplit_once("│ ").unwrap().1.lines().next().unwrap();
    terminal.press("Escape").await;
    terminal.until("as a patch").await;
    terminal.enter("/save").await;
    let screen = terminal.until("git apply ").await;
    let saved = screen.split_once("git apply ").unwrap().1.lines().next().unwrap().trim();
    assert!(std::fs::read_to_string(saved).unwrap().contains("+half") && std::fs::remove_file(saved).is_ok());
    assert!(screen.contains("Interrupted after") && screen.contains("+half") && !is_marked_running(mark), "{screen}");
    terminal.enter(&order(shell("cat a.txt b.txt | xargs"))).await;
    terminal.until("It said: one half").await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn an_approval_shows_all_takes_a_reason_and_offers_always() {
    let (project, model) = (project(), obedient().await);
    let terminal = chat(&project, &model, &["--ask", "shell", "--ask", "*_file"]).await;
    terminal.enter(&order(write("a.txt", "one\nmore\n"))).await;
    assert!(terminal.until("y: yes").await.contains("in your folder:\n   one\n  +more"));
    terminal.enter("a shorter one, please").await;
    terminal.until("It said: Denied: it was not approved: a shorter one, please").await;
    terminal.until("Done in").await;

    terminal.enter(&order(shell("echo hi a"))).await;
    terminal.until("always allow `echo hi *`").await;
    terminal.enter("a").await;
    terminal.until_times(2, "Done in").await;
    terminal.enter(&order(shell("echo hi b"))).await;
    assert_eq!(terminal.until_times(3, "Done in").await.matches("Run this command?").count(), 1);

    terminal.enter(r#"shell {"command": "echo hi c; printf '\u001b[2J'\nid"}"#).await;
    assert!(terminal.until_times(3, "y: yes").await.contains("  $ echo hi c; printf '\\u001b[2J'\n  $ id\n"));
    terminal.enter("yes but only once").await;
    terminal.until_times(4, "Done in").await;
    assert!(model.last_asked().last().contains("with this message: but only once"));
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn a_question_is_asked_in_place_and_what_was_typed_before_it_is_no_answer() {
    let gate = Gate::default();
    let ask = calls([("ask_user", json!({"question": "Which one?", "options": ["red", "blue"]}))]).until(&gate);
    let (project, model) = (project(), Model::answering([ask, text("fine")]).await);
    let terminal = chat(&project, &model, &[]).await;
    terminal.enter("paint it").await;
    terminal.type_text("1").await;
    terminal.until("\n> 1").await;
    gate.open();
    terminal.until("? Which one?\n  1. red\n  2. blue").await;
    terminal.press("Enter").await;
    terminal.until("reads that at its next step").await;
    terminal.enter("2").await;
    terminal.until("Done in").await;
    assert!(model.last_asked().tool_results()[0].contains("blue"));
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn keys_that_arrive_together_with_enter_start_the_next_line() {
    let (project, model) = (project(), obedient().await);
    let terminal = chat(&project, &model, &[]).await;
    terminal.type_text("first\rsecond").await;
    terminal.until("Done in").await;
    terminal.enter(" line").await;
    terminal.until("You said: second line").await;
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn resume_offers_the_change_again_and_finishes_a_run_that_was_killed() {
    let (project, model) = (project(), obedient().await);
    let terminal = chat(&project, &model, &["--check", "true", "--ask", "grep"]).await;
    terminal.enter(&order(edit("a.txt", "one", "two"))).await;
    terminal.until("y: merge").await;
    terminal.enter("/quit").await;
    terminal.until("--resume=chat-").await;

    let terminal = chat(&project, &model, &["--resume"]).await;
    let screen = terminal.until("y: merge").await;
    assert!(
        ["It said: Edited a.txt.", "must pass `true`", "asked before: grep"].iter().all(|part| screen.contains(part))
    );
    terminal.enter(&order(shell("echo be''gun; sleep 600"))).await;
    terminal.until("│ begun").await;
    let pid = rustix::process::Pid::from_raw(project.read("pid").trim().parse().unwrap()).unwrap();
    let second = Terminal::start(&project, 80, &["chat", "--resume", "--llm-url", &model.url]).await;
    second.until("is at work in another terminal").await;
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    terminal.until("exit 137").await;

    let terminal = chat(&project, &model, &["--resume"]).await;
    assert!(terminal.until("y: merge").await.contains("It said: A restart cut this call off."));
    terminal.enter("y").await;
    terminal.until("Merged.").await;
    assert_eq!(project.read("repo/a.txt"), "two\n");
}

#[tokio::test]
#[ignore = "needs tmux"]
async fn text_fits_the_width_loses_no_word_and_cannot_act_on_the_terminal() {
    let words: Vec<String> = (0..120).map(|i| format!("word{i}")).collect();
    let answer = format!("{}\n\n\u{1b}[2J\u{1b}]0;title\u{7}\n? Merge it?", words.join(" "));
    let pieces: Vec<String> =
        answer.split_inclusive(['1', ' ']).map(|piece| chunk(json!({"content": piece}), None)).collect();
    for columns in [80, 200] {
        let work = calls([shell("seq 500; printf '%0300d' 7"), write("long.txt", &"x".repeat(300))]);
        let (project, model) =
            (project(), Model::answering([work, stream(pieces.iter().cloned().chain([ending("stop")]))]).await);
        let terminal = Terminal::start(&project, columns, &["chat", "--llm-url", &model.url]).await;
        terminal.until("\n>").await;
        terminal.enter("go").await;
        let screen = terminal.until("y: merge").await;
        assert!(screen.lines().all(|line| line.trim_end().chars().count() < columns.into()), "{screen}");
        assert_eq!(screen.split_whitespace().filter(|word| word.starts_with("word")).collect::<Vec<_>>(), words);
        assert!(["│ 1\n", "│ 500\n", "/help", "\n  ? Merge it?"].iter().all(|part| screen.contains(part)), "{screen}");
    }
}

#[tokio::test]
async fn without_a_terminal_it_says_what_to_use() {
    let done = project().tenter(&["chat"]).await;
    assert!(done.code == 2 && done.err.contains("needs a terminal"), "{done}");
}
