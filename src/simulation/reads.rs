//! Checks that reads from the store match what happened: each request as its model got it, and an ended run as its
//! outline shows it.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::runs::SeenRun;
use super::store::FakeStore;
use super::world::World;
use crate::proto::{Kind, Record};
use crate::run::{Bounds, Run, RunId};
use crate::transcript::read_prompt;

/// Checks that every logged call can be read back, even one that never reached the model because of a crash.
pub fn check_prompts(world: &Arc<World>, log: &[Record]) -> Result<(), String> {
    let store = FakeStore::reliable(world);
    for event in
        log.iter().flat_map(|record| &record.event).filter(|event| matches!(event.kind, Some(Kind::LlmCall(_))))
    {
        let read = futures::executor::block_on(read_prompt(&store, &RunId::new(&event.run_id), event.seq));
        let read = read.map_err(|error| format!("P11: the call {} cannot be read: {error}", event.seq))?;
        let mut read: Json = serde_json::from_str(&read).unwrap();
        // The rest of a format is the same wherever it is used.
        read["response_format"] = json!(read.get("response_format").is_some());
        let mut state = world.state();
        let run = state.run_mut(&event.run_id).unwrap();
        // A recorded answer was given to this very request, though no model got it again.
        if matches!(run.log.get(event.seq as usize).and_then(Record::kind), Some(Kind::LlmResult(result)) if result.reused)
        {
            let texts = read["messages"].as_array().unwrap().iter().filter_map(|message| message["content"].as_str());
            run.answered.insert(event.seq, texts.collect());
        }
        if let Some(received) = run.received.get(&event.seq) {
            require!(read == *received, "P11: the call {} sent {received}, and reads {read}", event.seq);
        }
    }
    Ok(())
}

pub fn check_outline(SeenRun { id, log, outline, .. }: &SeenRun) -> Result<(), String> {
    let Some(outline) = outline.clone() else { return Ok(()) };
    // Bounds bear only on decisions, and none is made here.
    let bounds = Bounds { policy: Arc::default(), threads: 0, inbox: 0, shown: Default::default() };
    let new_run = || Run::new(id.clone(), bounds.clone());
    let mut whole = new_run();
    log.iter().try_for_each(|record| whole.apply(record)).map_err(|error| error.to_string())?;

    let named: Vec<Record> = log.iter().filter(|record| outline.seqs.contains(&record.seq())).cloned().collect();
    let mut outlined = new_run();
    outlined.apply_outline(outline, &named).map_err(|error| error.to_string())?;
    let rest = &log[outlined.last_seq as usize..];
    rest.iter().try_for_each(|record| outlined.apply(record)).map_err(|error| error.to_string())?;

    let shown = |run: &Run| (run.summary(), run.thread_nos().map(|no| run.view(no)).collect::<Vec<_>>());
    require!(shown(&whole) == shown(&outlined), "P5: {:?} has the outline {:?}", shown(&whole), shown(&outlined));
    Ok(())
}
