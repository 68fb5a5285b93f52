//! The real scheduler and behaviours on a virtual clock, with real files and a fake store, model and worker, all
//! driven by one seed.
//!
//! `TENTER_SEEDS=0..100000 cargo test --release --lib simulation` runs as many seeds as you like, and
//! `TENTER_SEEDS=7` replays one and prints its log.

/// Returns an error that names the broken promise, unless the condition holds.
macro_rules! require {
    ($holds:expr, $($broken:tt)*) => {
        if !$holds {
            return Err(format!($($broken)*));
        }
    };
}

mod callers;
mod config;
mod conversations;
mod fakes;
mod files;
mod forks;
mod life;
mod people;
mod promises;
mod reads;
mod restarts;
mod runs;
mod sent;
mod servers;
mod store;
mod store_conversations;
mod store_tenants;
mod tenants;
mod world;

use std::ops::Range;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use self::world::World;
use crate::proto::{Detail, Record};

const USUAL_SEEDS: Range<u64> = 0..500;
const CALM_SEEDS: Range<u64> = 0..45;

struct Simulated {
    /// The runs' logs, one after the other.
    log: Vec<Record>,
    was_parked: bool,
    has_slept: bool,
    /// The promise that was broken, if one was.
    broken: Option<String>,
}

fn simulate(world: Arc<World>) -> Simulated {
    crate::util::blocking::RUNS_INLINE.set(true);
    // Dropping a runtime drops every task where it stands, as a crash does.
    let live_once = || {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
        runtime.block_on(life::live(&world))
    };
    let lived = std::panic::catch_unwind(AssertUnwindSafe(|| {
        while live_once().is_continue() && world.state().broken.is_none() {}
    }));
    let mut log: Vec<Record> = world.state().runs.iter().flat_map(|run| run.log.clone()).collect();
    let misread = reads::check_prompts(&world, &log).err();
    let state = world.state();
    let broken = state.broken.clone().or(lived.err().map(|_| "it panicked".to_owned())).or(misread);
    let check = || {
        let runs = state.runs.len() as u32;
        require!(world.is_calm || runs == world.messages + world.forks, "P9: the callers made {runs} runs");
        for run in &state.runs {
            let checked = promises::check(&state, run)
                .and_then(|()| forks::check(&world, &state, run))
                .and_then(|()| reads::check_outline(run))
                .and_then(|()| restarts::check_decisions(run))
                .and_then(|()| conversations::check_requests(&state, run));
            checked.map_err(|broken| format!("in {}, the run of {} {broken}", run.id, run.goal()))?;
        }
        tenants::check_usage(&state)?;
        world.folder.as_ref().map_or(Ok(()), |folder| folder.check(&state.runs))
    };
    for record in &mut log {
        if let Some(Detail::Birth(birth)) = &mut record.detail {
            // The repository's random id is the one thing that the seed does not decide.
            birth.repository.clear();
        }
    }
    let has_slept = state.runs.iter().any(|run| run.has_slept);
    Simulated { log, has_slept, was_parked: state.parkings > 0, broken: broken.or_else(|| check().err()) }
}

#[test]
fn every_promise_holds_under_faults() {
    try_worlds(World::new, USUAL_SEEDS);
}

#[test]
fn a_fork_at_any_event_and_a_rerun_end_as_their_source_did() {
    try_worlds(World::calm, CALM_SEEDS);
}

fn try_worlds(world_of: fn(u64) -> Arc<World>, usual_seeds: Range<u64>) {
    let seeds = std::env::var("TENTER_SEEDS").map_or(usual_seeds, |given| match given.split_once("..") {
        Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
        None => given.parse().map(|seed: u64| seed..seed + 1).unwrap(),
    });
    let next = AtomicU64::new(seeds.start);
    let work = || {
        while let seed = next.fetch_add(1, SeqCst)
            && seed < seeds.end
        {
            let Simulated { log, broken, .. } = simulate(world_of(seed));
            for record in log.iter().filter(|_| seeds.end - seeds.start == 1) {
                let event = record.event.as_ref().unwrap();
                println!(
                    "{} {} {} [{}] {:.300}",
                    event.run_id,
                    event.seq,
                    event.path,
                    record.key,
                    format!("{:?}", event.kind)
                );
            }
            if let Some(broken) = broken {
                next.store(seeds.end, SeqCst);
                panic!("{broken}; replay it with TENTER_SEEDS={seed}");
            }
        }
    };
    std::thread::scope(|threads| {
        for _ in 0..std::thread::available_parallelism().unwrap().get() {
            threads.spawn(work);
        }
    });
}

#[test]
fn a_seed_replays_exactly() {
    for seed in 0..100 {
        let log = simulate(World::new(seed)).log;
        let again = simulate(World::new(seed)).log;
        let parting = log.iter().zip(&again).find(|(one, other)| one != other);
        assert!(log == again, "seed {seed} went two ways: {parting:?}");
    }
}

#[test]
fn the_usual_seeds_reach_every_kind_of_trouble() {
    // Each word is sought in the debug text of a log, from which all spaces are removed.
    let troubles = "Resumed Suspended SteerSettled PolicySet ApprovalSettled Fallback Skipped @review interrupted \
        cut_by_restart budget_exceeded worker_call ChangeSettled Accepting merge_refused sim_d repeated_failures \
        was_parked:true DropOutput Remove( model/1 Compacted fallback/1/call handoff/1 handed_back:true answer- \
        name:\"conversation edited from_run_id:\"run alatermessageinterruptedit \
        Forked reused:true name:\"recording therunwasforked; quota_exceeded has_slept:true";
    let mut unseen: Vec<&str> = troubles.split_whitespace().collect();
    for seed in USUAL_SEEDS {
        let Simulated { log, was_parked, has_slept, .. } = simulate(World::new(seed));
        let seen = format!("{log:?} was_parked:{was_parked} has_slept:{has_slept}").replace(' ', "");
        unseen.retain(|trouble| !seen.contains(trouble));
        if unseen.is_empty() {
            return;
        }
    }
    panic!("no seed reaches {unseen:?}");
}
