//! Conversations that outgrow their model's window.

use crate::support::*;

const SKILL: &str = "---\nname: tone\ndescription: How to sound\n---\nAlways be brief.";
const SENTENCES: &str = "The page is much like the one before it, with nothing that changes the plan so far. \
    I have noted what it says about the pool and the retries, and how that bears on the goal. \
    The next page may say more about the deploy, so I will read that one now, and then decide.";

fn reader(window: Option<usize>) -> Project {
    let alias = window.map(|tokens| format!("context_window: {tokens}")).unwrap_or_default();
    let header = format!(
        "llm: {{model: m, models: {{m: {{{alias}}}}}}}\nbudget: {{max_llm_calls: 600, timeout_s: 9000}}\nskill_dirs: [skills]"
    );
    let project = Project::coder(&header).agent("solo", "kind: llm\nuse: [read_file, load_skill]");
    project.file("repo/page.txt", "a line of a page\n".repeat(241)).file("skills/tone/SKILL.md", SKILL)
}

/// The number that the model's last reply begins with. Counting replies would not do, since old ones are replaced.
fn steps_taken(asked: &Asked) -> usize {
    let last = asked.messages().iter().rfind(|message| message["role"] == "assistant");
    last.map_or(0, |reply| reply["content"].as_str().unwrap().split('.').next().unwrap().parse().unwrap())
}

fn next_step(asked: &Asked, steps: usize) -> Answer {
    let step = steps_taken(asked) + 1;
    let call = if step == 1 { ("load_skill", json!({"name": "tone"})) } else { read("page.txt") };
    if step > steps { text("done") } else { calls([call]).saying(&format!("{step}. {SENTENCES}")) }
}

fn compactions(log: &Log) -> Vec<&Compacted> {
    let all = log.0.iter().filter_map(|event| match &event.kind {
        Some(Kind::Compacted(compacted)) => Some(&**compacted),
        _ => None,
    });
    all.collect()
}

#[tokio::test]
async fn a_turn_whose_summary_had_begun_is_taken_under_a_lower_limit() {
    let summary = Gate::default();
    let gate = summary.clone();
    let model = Model::start(move |asked| match asked.holds("[Earlier turns were") {
        _ if asked.is_summary() => text("Nothing was found.").until(&gate),
        true => text("done"),
        false => calls([read("missing.txt")]).saying(&SENTENCES.repeat(3)),
    })
    .await;
    let header = |limit| {
        format!("llm: {{model: m, models: {{m: {{context_window: 3000}}}}}}\nlimits: {{repeated_failures: {limit}}}")
    };
    let project = Project::coder(&header(50)).agent("solo", "kind: llm\nuse: [read_file]");
    let server = project.serve(&model).await;
    let id = server.spawn(goal("Read")).await.id();
    model.holding(1).await;
    server.crash().await;
    project.set_header(&format!("{WORKSPACE}\n{}", header(1)));
    summary.open();

    project.serve(&model).await.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
}

async fn five_hundred_turns_in_32000_tokens(api: &str) {
    let first_summary = Gate::default();
    let gate = first_summary.clone();
    let mut summaries = 0;
    let model = Model::start(move |asked| {
        summaries += usize::from(asked.is_summary());
        match summaries {
            _ if !asked.is_summary() => next_step(asked, 500),
            1 => text("Pages were read.").until(&gate),
            2 => held(),
            _ => text("More pages were read."),
        }
    })
    .await
    .with_window(32_000);
    let project = reader(Some(32_000));
    let server = project.serve_over(api, &model).await;
    let mut run = server.spawn(goal("Read every page")).await;
    let id = run.id();
    let until_summary = async |run: &mut Following| {
        while !matches!(run.next().await.unwrap().kind, Some(Kind::LlmCall(call)) if call.compaction) {}
        model.holding(1).await;
    };

    until_summary(&mut run).await;
    let steer = server.steer(&id, "Mind the footnotes", true).await.unwrap();
    first_summary.open();
    assert!(steer.delivered().await);
    until_summary(&mut run).await;
    server.crash().await;
    let server = project.serve_over(api, &model).await;
    let log = server.watch(&id, 0).await.finish().await;

    assert_eq!(
        (written(&log.ended(Outcome::Ok).output), log.statuses("solo").len(), model.overflows()),
        ("done", 500, 0)
    );
    assert!(compactions(&log).iter().all(|one| one.error.is_none() && one.tokens_after < one.tokens_before));
    assert_eq!(log.result().usage.unwrap().llm_calls as usize, 501 + compactions(&log).len());
    let (summaries, turns): (Vec<Asked>, Vec<Asked>) = model.asked().into_iter().partition(Asked::is_summary);
    assert!(summaries.iter().all(|asked| asked.offered().is_empty() && !asked.holds("footnotes")));
    assert!(summaries[1].raw == summaries[2].raw && summaries[1].holds("Pages were read."));
    let steered = turns.iter().find(|asked| asked.holds("Pages were read.")).unwrap();
    assert_eq!(steered.last(), "Mind the footnotes");
    let last = turns.last().unwrap();
    assert!(
        ["I am solo.", "Read every page", "Always be brief.", "Mind the footnotes"].iter().all(|kept| last.holds(kept))
    );
    for asked in &turns[10..] {
        assert!(asked.tool_results().iter().rev().take(4).all(|result| result.len() > 4000));
    }
    let prompt = server.prompt(&id, log.model_calls().last().unwrap().0).await.unwrap();
    let contents =
        |body: &Json| body["messages"].as_array().unwrap().iter().map(|one| one["content"].clone()).collect::<Vec<_>>();
    assert_eq!(contents(&prompt), contents(&last.body));
}

#[tokio::test]
async fn five_hundred_turns_with_a_steer_and_a_crash_finish_on_chat_completions() {
    five_hundred_turns_in_32000_tokens("openai").await;
}

#[tokio::test]
async fn five_hundred_turns_with_a_steer_and_a_crash_finish_on_responses() {
    five_hundred_turns_in_32000_tokens("responses").await;
}

#[tokio::test]
async fn five_hundred_turns_with_a_steer_and_a_crash_finish_on_anthropic() {
    five_hundred_turns_in_32000_tokens("anthropic").await;
}

#[tokio::test]
async fn five_hundred_turns_with_a_steer_and_a_crash_finish_on_gemini() {
    five_hundred_turns_in_32000_tokens("gemini").await;
}

async fn summarizing(window: usize, work: impl Fn(&Asked) -> Answer + Send + 'static) -> Model {
    Model::start(move |asked| if asked.is_summary() { text("A summary.") } else { work(asked) })
        .await
        .with_window(window)
}

#[tokio::test]
async fn with_no_window_set_it_is_learned_from_the_first_refusal() {
    for api in APIS {
        let model = summarizing(6000, |asked| next_step(asked, 50)).await;
        let log = reader(None).serve_over(api, &model).await.run(goal("g")).await;
        log.ended(Outcome::Ok);
        assert!(model.overflows() == 1 && !compactions(&log).is_empty(), "{api}: {}", model.overflows());
    }
}

#[tokio::test]
async fn a_window_that_a_refusal_states_serves_later_runs_too() {
    let model = summarizing(6000, |asked| next_step(asked, 10)).await;
    let project = reader(None);
    let server = project.serve(&model).await;
    for _ in 0..2 {
        server.run(goal("g")).await.ended(Outcome::Ok);
    }
    assert_eq!(model.overflows(), 1);
}

#[tokio::test]
async fn long_reasoning_gives_way_too() {
    for api in APIS {
        let model = summarizing(8000, |asked| next_step(asked, 20).thinking(&"I wonder. ".repeat(600))).await;
        reader(Some(8000)).serve_over(api, &model).await.run(goal("g")).await.ended(Outcome::Ok);
        assert_eq!(model.overflows(), 0, "{api}");
    }
}

#[tokio::test]
async fn if_the_summary_fails_whole_turns_are_dropped_and_that_is_said() {
    let model =
        Model::start(|asked| if asked.is_summary() { refusal() } else { next_step(asked, 50) }).await.with_window(6000);
    let log = reader(Some(6000)).serve(&model).await.run(goal("g")).await;
    log.ended(Outcome::Ok);
    log.result().assert_notes("dropped with no summary");
    assert!(compactions(&log)[0].error.is_some() && model.asked().pop().unwrap().holds("Earlier turns were dropped"));
}

#[tokio::test]
async fn a_summary_that_is_too_long_is_cut_and_that_is_said() {
    let model =
        Model::start(|asked| if asked.is_summary() { text(SENTENCES.repeat(20)) } else { next_step(asked, 50) }).await;
    let log = reader(Some(6000)).serve(&model).await.run(goal("g")).await;
    log.ended(Outcome::Ok).assert_notes("a summary was longer than was asked for, so its middle was left out");
}

fn with_long_history(request: SpawnRequest) -> SpawnRequest {
    let message = |i: usize| HistoryMessage {
        role: if i.is_multiple_of(2) { Role::User } else { Role::Assistant }.into(),
        text: format!("message-{i}. {}", SENTENCES.repeat(4)),
    };
    SpawnRequest { history: (0..120).map(message).collect(), ..request }
}

#[tokio::test]
async fn a_history_of_several_windows_is_summarized_from_its_start_and_its_newest_turns_are_kept() {
    for window in [Some(8000), None] {
        let model = summarizing(8000, |_| text("done")).await;
        let project = reader(window);
        let server = project.serve(&model).await;
        let mut run = server.spawn(SpawnRequest { deltas: true, ..with_long_history(goal("g")) }).await;
        run.drain().await.unwrap();
        run.log.ended(Outcome::Ok);

        let asked = model.asked();
        assert!((0..120).all(|i| asked.iter().any(|asked| asked.holds(&format!("message-{i}.")) && asked.answered)));
        assert!(asked.last().unwrap().holds("message-119.") && asked.last().unwrap().holds("A summary."));
        assert!(run.deltas.iter().all(|delta| delta.text == "done"));
    }
}

#[tokio::test]
async fn a_child_is_shown_the_newest_turns_of_a_history_that_is_over_its_limit() {
    let model = Model::start(|_| text("done")).await;
    let project = Project::team("limits: {input_shown_bytes: 5000}", "backend: rules", &["worker"]);
    let log = project.serve(&model).await.run(with_long_history(goal("g"))).await;
    let asked = model.asked_by("worker").remove(0);
    assert!(asked.holds("message-119.") && !asked.holds("message-0.") && asked.holds("[cut: its start"));
    assert!(log.result_of("lead/worker").notes[0].contains("only the newest 5000"));
}

#[tokio::test]
async fn a_summary_is_no_turn_of_a_script() {
    let turn = |turn: usize| {
        format!(
            "  - {{path: solo, turn: {turn}, text: '{SENTENCES}', tool_calls: [{{name: read_file, arguments: {{path: page.txt}}}}]}}\n"
        )
    };
    let script = format!(
        "replies:\n{}  - {{path: solo, turn: 41, text: done}}\n  - {{path: solo, text: A summary.}}",
        (1..=40).map(turn).collect::<String>()
    );
    let project = reader(Some(5000)).file("replies.yaml", script);
    let server =
        Server::start(&mut project.command(&["serve", ".", "--listen", "127.0.0.1:0", "--script", "replies.yaml"]))
            .await;
    let log = server.run(goal("g")).await;
    assert_eq!((written(&log.ended(Outcome::Ok).output), log.statuses("solo").len()), ("done", 40));
    assert!(compactions(&log)[0].error.is_none());
}

#[tokio::test]
async fn a_request_that_cannot_be_shrunk_says_what_fills_it() {
    let model = Model::answering([text("done")]).await.with_window(1000);
    let log = reader(None).serve(&model).await.run(goal(&"word ".repeat(4000))).await;
    assert_eq!(log.ended(Outcome::Failed).code(), "context_overflow");
    log.result().assert_notes("the instructions, the goal, its inputs and steers have about 50");
}
