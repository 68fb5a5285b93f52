//! Runs that a released build recorded go on from every point at which a commit could have ended, and no logged call
//! is made again. So a change of a step's key, or of a stored shape, fails here.

mod record;
mod recording;
mod scenarios;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use self::recording::{Recording, as_text, cuts_of, files_in, folder_of, records_in};
use self::scenarios::{HELD, SCENARIOS, Scenario};
use crate::support::*;

const FORMAT: &str = "v1";

/// `worker_calls` hears the id of each call that the config's worker gets.
async fn serve(project: &Project, model: &Model, worker_calls: Arc<Mutex<Vec<String>>>) -> Server {
    let server = project.serve(model).await;
    if project.read("fabric.md").contains(POOL) {
        Worker::attach(&server, offer()).await.unwrap().answer_all(worker_calls);
    }
    server
}

async fn finish_approving(server: &Server, id: &str) -> Log {
    let mut run = server.watch(id, 0).await;
    while let Some(event) = run.next().await {
        if matches!(event.kind, Some(Kind::ApprovalRequested(_))) {
            server.approve(&event, Decision::Allow).await.unwrap();
        }
    }
    run.finish().await
}

/// Each step that has its result, as `path key`.
fn finished_steps(log: &[Record]) -> Vec<String> {
    let is_result = |record: &&Record| {
        let only_begins =
            matches!(record.event.kind, Some(Kind::LlmCall(_) | Kind::ToolCall(_) | Kind::StepStarted(_)));
        // How often a call is sent depends on where it was cut.
        let is_send = record.key.contains("/send/");
        // That agent may be cancelled before it has read its memory.
        let is_raced = record.key == "memory" && record.event.path.ends_with(HELD);
        // Release 0.1.0 did not run a failed check on the base.
        let is_newer = record.key.contains("/base/");
        !record.key.is_empty() && !only_begins && !is_send && !is_raced && !is_newer
    };
    let mut steps: Vec<_> =
        log.iter().filter(is_result).map(|record| format!("{} {}", brief(&record.event), record.key)).collect();
    steps.sort();
    steps
}

fn answered_calls(log: &[Record]) -> usize {
    log.iter().filter(|record| matches!(record.event.kind, Some(Kind::LlmResult(_))) && !record.key.is_empty()).count()
}

/// The request that was in flight at the cut, if one was.
fn request_in_flight<'a>(recording: &'a Recording, kept: &[Record]) -> Option<&'a Json> {
    let requests = kept.iter().filter(|record| record.is_request()).count();
    kept.last().filter(|last| last.is_request()).map(|_| &recording.requests[requests - 1])
}

/// A release may describe its tools in other words, and so cuts a long result at another byte.
fn essence_of(request: &Json) -> Json {
    let mut request = request.clone();
    for tool in request.get_mut("tools").and_then(Json::as_array_mut).into_iter().flatten() {
        *tool = tool["function"]["name"].take();
    }
    for result in request["messages"].as_array_mut().unwrap().iter_mut().filter(|message| message["role"] == "tool") {
        if let Some(cut) = result["content"].as_str().filter(|text| text.ends_with("[cut to save room]")) {
            result["content"] = format!("{} [cut]", &cut[..100]).into();
        }
    }
    request
}

async fn resume_from_every_cut(name: &str) {
    let scenario: &Scenario = SCENARIOS.iter().find(|scenario| scenario.name == name).unwrap();
    let folder = folder_of(FORMAT, name);
    let recording = Recording::read(&folder);
    let original = Project::empty().file("tenter.db", std::fs::read(folder.join("tenter.db")).unwrap());
    let whole = records_in(&original.path("tenter.db"));
    let recorded = Log(whole.iter().map(|record| record.event.clone()).collect());

    for cut in cuts_of(&whole) {
        let kept = &whole[..cut];
        let at = format!("{name}, cut after {cut} {}", brief(&kept[cut - 1].event));
        let project = (scenario.project)();
        recording.restore(&folder, kept, &project);
        let gate = Gate::default();
        gate.open();
        let answer = scenario.answer;
        let model = Model::start(move |asked| answer(asked, &gate)).await;
        let worker_calls = Arc::<Mutex<Vec<String>>>::default();
        let server = serve(&project, &model, worker_calls.clone()).await;
        let log = finish_approving(&server, recorded.id()).await;
        server.check_prompts(&log, cut as u64, &model).await;
        for (seq, _) in log.model_calls().into_iter().filter(|(seq, _)| *seq <= cut as u64) {
            assert_eq!(reason(server.prompt(log.id(), seq).await), "PROMPT_NOT_RECORDED", "{at}");
        }
        server.crash().await;

        assert_eq!(log.0[..cut], recorded.0[..cut], "{at}");
        assert_eq!(log.result().outcome(), recorded.result().outcome(), "{at}: {:#?}", log.result());
        assert_eq!(finished_steps(&decoded(&project.stored_log())), finished_steps(&whole), "{at}");
        let asked: Vec<Json> =
            model.asked().into_iter().filter(|asked| asked.agent() != HELD).map(|asked| asked.body).collect();
        assert_eq!(asked.len(), answered_calls(&whole) - answered_calls(kept), "{at}");
        if let Some(cut_off) = request_in_flight(&recording, kept) {
            assert!(
                asked.iter().any(|body| essence_of(body) == essence_of(cut_off)),
                "{at}: {cut_off:#} became {:#}",
                asked[0]
            );
        }

        let was_sent = |key: &str| kept.iter().any(|record| record.key == key);
        let payments = worker_calls.lock().unwrap().iter().filter(|id| id.contains("turn/1/call/1")).count();
        assert_eq!(payments, usize::from(name == "outside" && !was_sent("turn/1/call/1/work/send/1")), "{at}");
        if project.has("heard.jsonl") {
            let dispatched = |log: &[Record]| {
                Log(log.iter().map(|record| record.event.clone()).collect()).paths("tool_dispatched").len()
            };
            // The first two calls of that run are the read and the payment.
            let writes_left = (dispatched(&whole) - dispatched(kept)).min(2);
            assert_eq!(project.read("heard.jsonl").matches(r#""name":"work""#).count(), writes_left, "{at}");
        }
        let mut merged = recording.files.last().unwrap().clone();
        merged.retain(|path, _| path.starts_with("repo/"));
        assert_eq!(files_in(&project.path(""), &["repo"], as_text), merged, "{at}");
    }
}

#[tokio::test]
async fn a_run_with_files_commands_a_revision_and_a_review_resumes() {
    resume_from_every_cut("files").await;
}

#[tokio::test]
async fn a_run_with_outside_tools_and_approvals_resumes() {
    resume_from_every_cut("outside").await;
}

#[tokio::test]
async fn a_router_resumes() {
    resume_from_every_cut("router").await;
}

#[tokio::test]
async fn a_fallback_resumes() {
    resume_from_every_cut("fallback").await;
}

#[tokio::test]
async fn a_pipeline_resumes() {
    resume_from_every_cut("pipeline").await;
}

#[tokio::test]
async fn a_conversation_that_was_shrunk_resumes() {
    resume_from_every_cut("window").await;
}

#[tokio::test]
async fn what_this_build_learned_in_a_run_of_the_release_survives_another_restart() {
    const LAST_TURN: usize = 8;
    let scenario = SCENARIOS.iter().find(|scenario| scenario.name == "window").unwrap();
    let folder = folder_of(FORMAT, scenario.name);
    let original = Project::empty().file("tenter.db", std::fs::read(folder.join("tenter.db")).unwrap());
    let whole = records_in(&original.path("tenter.db"));
    let project = (scenario.project)();
    Recording::read(&folder).restore(&folder, &whole[..cuts_of(&whole)[0]], &project);

    // The server's window is smaller than the config says, which only its refusal shows.
    let gate = Gate::default();
    let last_answer = text("done").until(&gate);
    let model = Model::start(move |asked| match asked.turn() {
        _ if asked.body.to_string().len() > 8000 => status(400, json!({"error": {"code": "context_length_exceeded"}})),
        LAST_TURN => last_answer.clone(),
        _ => calls([("read_file", json!({"path": "long.txt"}))]),
    })
    .await;
    let server = project.serve(&model).await;
    let cut_off = model.until_asked(|asked| asked.turn() == LAST_TURN).await;
    server.crash().await;
    let asked_before = model.asked().len();

    gate.open();
    let server = project.serve(&model).await;
    let log = server.watch(Log(vec![whole[0].event.clone()]).id(), 0).await.finish().await;
    assert_eq!(log.result().outcome(), Outcome::Ok);
    let asked_after: Vec<Json> = model.asked().into_iter().skip(asked_before).map(|asked| asked.body).collect();
    assert_eq!(asked_after, [cut_off.body]);
}

#[tokio::test]
async fn a_supervisor_with_children_in_the_background_resumes() {
    resume_from_every_cut("background").await;
}

#[tokio::test]
async fn the_recordings_hold_every_kind_of_event_of_the_release() {
    if let Ok(format) = std::env::var("TENTER_RECORD") {
        record::record_all(&format).await;
    }
    let mut recorded = BTreeSet::new();
    for scenario in &SCENARIOS {
        let copy =
            Project::empty().file("db", std::fs::read(folder_of(FORMAT, scenario.name).join("tenter.db")).unwrap());
        let kind = |record: &Record| brief(&record.event).rsplit(' ').next().unwrap().to_owned();
        recorded.extend(records_in(&copy.path("db")).iter().map(kind));
    }
    let released = std::fs::read(repository().join("proto/released.binpb")).unwrap();
    let released = prost_reflect::DescriptorPool::decode(&released[..]).unwrap();
    let kinds = released.get_message_by_name("tenter.v1.Event").unwrap().oneofs().next().unwrap();
    assert_eq!(recorded, kinds.fields().map(|kind| kind.name().to_owned()).collect());
}
