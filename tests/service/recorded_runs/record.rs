//! Records the scenarios with the build that `TENTER_BIN` names. See `tests/stores/README.md`.

use std::sync::{Arc, Mutex};

use super::recording::{Recording, as_text, files_in, folder_of};
use super::scenarios::{HELD, Meddling, SCENARIOS, Scenario};
use super::{finish_approving, serve};
use crate::support::*;

const WORKING_FILES: [&str; 2] = ["repo", ".tenter/copies"];

pub async fn record_all(format: &str) {
    for scenario in &SCENARIOS {
        record(format, scenario).await;
    }
}

async fn record(format: &str, scenario: &Scenario) {
    let project = (scenario.project)();
    let gate = Gate::default();
    let recording = Arc::new(Mutex::new(Recording::default()));
    let model = Model::start({
        let answer = scenario.answer;
        let gate = gate.clone();
        let recording = recording.clone();
        let top = project.path("");
        move |asked| {
            if asked.agent() != HELD {
                let mut recording = recording.lock().unwrap();
                recording.requests.push(asked.body.clone());
                recording.files.push(files_in(&top, &WORKING_FILES, as_text));
            }
            answer(asked, &gate)
        }
    })
    .await;

    let mut server = serve(&project, &model, Arc::default()).await;
    let id = server.spawn((scenario.request)()).await.id();
    match scenario.meddling {
        Meddling::None => {}
        Meddling::Steer => {
            model.holding(1).await;
            server.steer(&id, "Keep it short.", false).await.unwrap();
        }
        Meddling::NarrowAndInterrupt => {
            model.holding(1).await;
            server.set_policy(&id, Policy { network: Network::None.into(), ..Policy::default() }).await;
            server.steer(&id, "Keep it short.", true).await.unwrap();
            model.until_asked(|asked| asked.holds("Keep it short.")).await;
        }
        Meddling::Restart => {
            model.until_asked(|asked| asked.turn() == 5).await;
            server.stop().await;
            server = serve(&project, &model, Arc::default()).await;
        }
    }
    gate.open();
    finish_approving(&server, &id).await;
    server.stop().await;

    let mut recording = std::mem::take(&mut *recording.lock().unwrap());
    recording.files.push(files_in(&project.path(""), &WORKING_FILES, as_text));
    recording.trees = files_in(&project.path(""), &[".tenter/trees.git"], hex::encode);
    let folder = folder_of(format, scenario.name);
    std::fs::create_dir_all(&folder).unwrap();
    let file = std::fs::File::create_new(folder.join("recording.json")).expect("a recording is never made again");
    serde_json::to_writer(file, &recording).unwrap();
    assert_eq!(project.tenter(&["backup", "copy"]).await.code, 0);
    std::fs::copy(project.path("copy/tenter.db"), folder.join("tenter.db")).unwrap();
}
