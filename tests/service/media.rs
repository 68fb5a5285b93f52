//! Images and PDFs, from callers, files and tools.

use base64::Engine;

use crate::support::*;

const PNG: &[u8] = include_bytes!("../mcp/dot.png");
const PDF: &[u8] = include_bytes!("../mcp/report.pdf");

fn data_url(media_type: &str, bytes: &[u8]) -> String {
    format!("data:{media_type};base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes))
}

/// A different image of about this size. Only its start is an image's, which is all that Tenter reads.
fn large_image(bytes: usize, seed: u64) -> Vec<u8> {
    let mut image = vec![0; bytes];
    fastrand::Rng::with_seed(seed).fill(&mut image);
    [PNG, &image].concat()
}

async fn text_only(first: Answer) -> Model {
    Model::start(move |asked| match asked.turn() {
        _ if !asked.files().is_empty() => status(500, "image input is not supported - hint: you may need the mmproj"),
        1 => first.clone(),
        _ => text("done"),
    })
    .await
}

#[tokio::test]
async fn inputs_and_files_reach_the_model_over_every_api() {
    let expected = [data_url("image/png", PNG), data_url("application/pdf", PDF)];
    for api in APIS {
        let project =
            Project::coder("").file("photo.JPG", PNG).file("scan", PDF).file("repo/a.png", PNG).file("repo/b.pdf", PDF);
        let model = Model::answering([calls([read("a.png"), read("a.txt"), read("b.pdf")]), text("done")]).await;
        let inputs = ["--input", "photo=photo.JPG", "--input", "scan=scan"];
        let run =
            output(project.command(&["run", ".", "g", "--llm-url", &model.url, "--llm-api", api]).args(inputs)).await;

        assert_eq!(run.code, 0, "{run}");
        assert_eq!(model.asked()[0].files(), expected, "{api}");
        assert_eq!(model.asked()[1].files()[2..], expected, "{api}");
        assert!(model.asked()[0].holds("[photo]\n[photo.JPG (image/png,"), "{api}");
    }
}

#[tokio::test]
async fn a_file_is_stored_once_and_reaches_children_and_later_turns_through_a_crash() {
    let image = large_image(2 << 20, 0);
    let gate = Gate::default();
    let answers = [("lead", vec![calls([delegate("a")]), text("done").until(&gate)])];
    let model = Model::playing(answers).await;
    let project = Project::team("", "backend: tools", &["a"]);
    let server = project.serve(&model).await;
    let id = server.spawn(with_input("photo", media_value("a.png", &image))).await.id();
    model.holding(1).await;
    server.crash().await;
    gate.open();
    let server = project.serve(&model).await;
    let log = server.watch(&id, 0).await.finish().await;

    let sent = [data_url("image/png", &image)];
    assert!(model.asked().len() == 4 && model.asked().iter().all(|asked| asked.files() == sent));
    let Some(Kind::Spawned(root)) = &log.0[0].kind else { panic!() };
    let Some(value::Kind::Reference(stored)) = &root.inputs["photo"].kind else { panic!() };
    assert_eq!((&*stored.media_type, &*stored.media_name), ("image/png", "a.png"));
    let prompt = server.prompt(&id, log.model_calls()[3].0).await.unwrap();
    assert_eq!(prompt["messages"][1]["content"][1]["image_url"]["url"], stored.key);
    let shown = project.command(&["show", &id, "photo", "--server", &server.address]).output().await.unwrap();
    assert!(shown.stdout == image, "{}", String::from_utf8_lossy(&shown.stderr));
    server.stop().await;
    assert!(project.bytes_in(".tenter").len() < image.len() * 3 / 2);
}

#[tokio::test]
async fn requests_with_different_images_have_different_hashes() {
    let model = Model::answering([text("done")]).await;
    let project = Project::solo("");
    let server = project.serve(&model).await;
    let hash_with = async |seed| {
        let log = server.run(with_input("photo", media_value("a.png", &large_image(9, seed)))).await;
        log.model_calls()[0].1.request_hash.clone()
    };
    assert!(hash_with(1).await == hash_with(1).await && hash_with(1).await != hash_with(2).await);
}

#[tokio::test]
async fn a_model_that_takes_no_images_fails_clearly_on_a_callers_input() {
    let model = text_only(text("done")).await;
    let log = Project::solo("").serve(&model).await.run(with_input("photo", media_value("a.png", PNG))).await;
    let result = log.ended(Outcome::Failed);
    assert!(result.code() == "media_refused" && result.summary.contains("did not take an image"), "{result:?}");
}

#[tokio::test]
async fn a_model_that_takes_no_images_gets_a_placeholder_for_a_tools() {
    let model = text_only(calls([read("a.png")])).await;
    let project = Project::coder("").file("repo/a.png", PNG);
    let server = project.serve(&model).await;
    let log = server.run(goal("g")).await;
    log.ended(Outcome::Ok);
    log.result().assert_notes("did not take an image");
    assert!(model.results_of("solo")[0].contains("is not shown: this model cannot take it"));
}

#[tokio::test]
async fn a_refused_file_does_not_cost_those_that_the_model_has_taken() {
    let model = Model::start(|asked| match asked.turn() {
        _ if asked.files().len() > 1 => status(400, "this model takes no PDF"),
        1 => calls([read("a.png")]),
        2 => calls([read("a.pdf")]),
        _ => text("done"),
    })
    .await;
    let project = Project::coder("").file("repo/a.png", PNG).file("repo/a.pdf", PDF);
    project.serve(&model).await.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(model.asked().pop().unwrap().files(), [data_url("image/png", PNG)]);
}

#[tokio::test]
async fn a_request_holds_only_the_newest_of_many_images() {
    let project = Project::coder("").file("repo/a.png", PNG);
    let model = Model::start(|asked| if asked.turn() <= 30 { calls([read("a.png")]) } else { text("done") }).await;
    let log = project.serve(&model).await.run(goal("g")).await;
    log.result().assert_notes("older images");
    assert!(model.asked()[1..].iter().all(|asked| (1..=20).contains(&asked.files().len())));
}

#[tokio::test]
async fn a_workers_tool_can_return_an_image() {
    let project = Project::new(POOL).agent("solo", "kind: llm\nuse: [pay]");
    let model = Model::playing([("solo", vec![calls([("pay", json!({}))])])]).await;
    let server = project.serve(&model).await;
    let mut worker = Worker::attach(&server, offer()).await.unwrap();
    let run = server.spawn(goal("g")).await;
    let call = worker.call().await;
    let output = Some(Data { kind: Some(data::Kind::Media(Media { data: PNG.into(), ..Media::default() })) });
    worker.send(FromWorker::Result(CallResult {
        call_id: call.call_id,
        attempt: call.attempt,
        output,
        ..CallResult::default()
    }));
    run.finish().await.ended(Outcome::Ok);
    assert_eq!(model.asked()[1].files(), [data_url("image/png", PNG)]);
}

#[tokio::test]
async fn a_prompt_step_is_shown_an_image_on_its_port() {
    let ports = "runtime: prompt\ninputs: {photo: {type: any}}\noutputs: {out: {type: text}}";
    let steps = "kind: pipeline\ninputs: {photo: {type: any}}\nsteps: [{id: look, component: look}]";
    let project = Project::new("skill_dirs: [skills]").agent("solo", "kind: pipeline\npipeline: flow");
    let project = project.skill("look", ports, "## Instructions\nDescribe {inputs.photo}").skill("flow", steps, "");
    let model = Model::answering([text(json!({"out": "a dot"}))]).await;
    project.serve(&model).await.run(with_input("photo", media_value("a.png", PNG))).await.ended(Outcome::Ok);
    assert_eq!(model.asked()[0].files(), [data_url("image/png", PNG)]);
}

#[tokio::test]
async fn a_file_that_no_model_takes_is_refused_before_a_run_exists() {
    let project = Project::solo("").file("photo.heic", "\0\0\0\x18ftypheic").file("empty.png", "");
    for input in ["photo=photo.heic", "photo=empty.png"] {
        let run = project.tenter(&["run", ".", "g", "--input", input]).await;
        assert!(run.code == 2 && run.err.contains("not a PNG, JPEG, GIF, WebP or PDF"), "{run}");
    }
    let server = project.serve_without_model().await;
    for data in [b"plain text".to_vec(), large_image(20 << 20, 0)] {
        let (code, ..) = refused(server.client().spawn(with_input("photo", media_value("a.png", &data))).await);
        assert_eq!(code, Code::InvalidArgument);
    }
    assert!(server.runs().await.is_empty());
}

#[tokio::test]
async fn an_error_about_something_else_is_not_blamed_on_an_image() {
    let model = Model::answering([status(404, "The model does not exist. See the documentation immediately.")]).await;
    let log = Project::solo("").serve(&model).await.run(with_input("photo", media_value("a.png", PNG))).await;
    assert_eq!(log.ended(Outcome::Failed).code(), "http_error");
}

#[tokio::test]
async fn a_text_that_begins_like_an_image_or_a_pdf_is_text() {
    let texts = ["GIF89a support is missing", "%PDF-1.4 is the header"];
    let project = Project::coder("").file("repo/gif.txt", texts[0]).file("repo/pdf.txt", texts[1]);
    let model = Model::answering([calls([read("gif.txt"), read("pdf.txt")]), text("done")]).await;
    project.serve(&model).await.run(goal("g")).await;
    assert_eq!(model.results_of("solo"), texts);
}

#[tokio::test]
async fn a_gateways_413_for_an_image_costs_the_image_and_not_the_conversation() {
    let model = Model::answering([calls([read("a.txt"), read("a.png")]), status(413, "too large"), text("done")]).await;
    let log = Project::coder("").file("repo/a.png", PNG).serve(&model).await.run(goal("g")).await;
    assert_eq!(log.ended(Outcome::Ok).notes.len(), 1);
    assert!(model.asked()[2].files().is_empty() && model.results_of("solo")[1].contains("is not shown"));
}
