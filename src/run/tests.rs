//! Commands in, events out, with time as an argument.

use std::time::Duration;

use super::state::OpenKind;
use super::*;
use crate::failure::Failure;
use crate::proto::{Answer, Assignment, Birth, Budget, LlmResult, Outcome, Spawned, ThreadResult};

const ROOT: ThreadNo = ThreadNo::ROOT;

fn bounds() -> Bounds {
    Bounds { threads: 100, inbox: 3, policy: Default::default(), shown: Default::default() }
}

struct Harness {
    run: Run,
    log: Vec<Record>,
}

fn thread(origin: SpawnedBy, budget: Budget) -> Command {
    let spawned = Spawned {
        profile: "t".into(),
        assignment: Some(Assignment::default()),
        budget: Some(budget),
        ..Spawned::default()
    };
    Command::Spawn(Box::new(NewThread { origin, spawned, birth: Birth::default() }))
}

fn child(parent: ThreadNo, budget: Budget) -> Command {
    thread(SpawnedBy::Delegated { parent, key: "k".into(), position: 0 }, budget)
}

fn call(thread: ThreadNo) -> Command {
    Command::BeginModelCall(Box::new(super::command::NewModelCall {
        thread,
        key: "k".into(),
        model: "m".into(),
        prices: None,
        input_tokens: 10,
        prompt: Default::default(),
        hash: Default::default(),
        step: 0,
        terms: Default::default(),
    }))
}

fn finish(thread: ThreadNo, unless_news: bool) -> Command {
    let result = Box::new(ThreadResult { outcome: Outcome::Ok.into(), ..ThreadResult::default() });
    Command::Finish { thread, result, artifacts: Default::default(), unless_news: unless_news.then(|| "end".into()) }
}

fn stop(thread: ThreadNo) -> Command {
    Command::Stop { thread, cause: Failure::cancelled("stop") }
}

fn steer(thread: ThreadNo) -> Command {
    Command::Steer { thread, key: String::new(), message: "m".into(), interrupt: false }
}

impl Harness {
    fn new(budget: Budget) -> Self {
        let mut harness = Self { run: Run::new(RunId::new("r"), bounds()), log: Vec::new() };
        harness.send(thread(SpawnedBy::Root, budget)).unwrap();
        harness.send(Command::Start { thread: ROOT }).unwrap();
        harness
    }

    /// Returns the kinds of the events that `command` logs.
    fn send(&mut self, command: Command) -> Result<Vec<String>, Refusal> {
        let first = self.log.len();
        self.run.handle([command], SystemTime::UNIX_EPOCH, &mut self.log)?;
        let name = |record: &Record| format!("{:?}", record.kind().unwrap()).split('(').next().unwrap().to_owned();
        Ok(self.log[first..].iter().map(name).collect())
    }
}

#[test]
fn a_thread_cannot_end_before_its_children_or_twice() {
    let mut harness = Harness::new(Budget::default());
    harness.send(child(ROOT, Budget::default())).unwrap();
    assert_eq!(harness.send(finish(ROOT, false)).unwrap(), ["Stopping"]);
    assert_eq!(harness.send(Command::End { thread: ROOT }), Err(Refusal::OutOfTurn));
    for thread in [ThreadNo(1), ROOT] {
        assert_eq!(harness.send(Command::End { thread }).unwrap(), ["Ended"]);
        assert_eq!(harness.send(Command::End { thread }), Err(Refusal::OutOfTurn));
    }
}

#[test]
fn nothing_begins_below_a_thread_that_is_stopping() {
    let mut harness = Harness::new(Budget::default());
    harness.send(child(ROOT, Budget::default())).unwrap();
    harness.send(stop(ROOT)).unwrap();
    for command in
        [child(ThreadNo(1), Budget::default()), call(ThreadNo(1)), steer(ThreadNo(1)), finish(ThreadNo(1), false)]
    {
        assert_eq!(harness.send(command), Err(Refusal::ThreadEnded));
    }
}

#[test]
fn ending_and_checking_the_inbox_are_one_command() {
    let mut harness = Harness::new(Budget::default());
    harness.send(steer(ROOT)).unwrap();
    assert_eq!(harness.send(finish(ROOT, true)).unwrap(), ["Checkpoint"]);
    assert_eq!(harness.send(finish(ROOT, false)).unwrap(), ["SteerSettled", "Ended"]);
}

#[test]
fn a_deadline_counts_from_the_start_and_goes_with_the_thread() {
    let mut harness = Harness::new(Budget { max_parallel: Some(1), ..Budget::default() });
    harness.send(child(ROOT, Budget::default())).unwrap();
    harness.send(child(ROOT, Budget { timeout_s: Some(5.0), ..Budget::default() })).unwrap();
    assert_eq!(harness.run.next_deadline(), None);
    assert_eq!(harness.send(finish(ThreadNo(1), false)).unwrap(), ["Ended", "Started"]);
    assert_eq!(harness.run.next_deadline(), Some((SystemTime::UNIX_EPOCH + Duration::from_secs(5), ThreadNo(2))));
    harness.send(Command::Expire { thread: ThreadNo(2) }).unwrap();
    assert_eq!(harness.run.next_deadline(), None);
}

#[test]
fn a_log_with_a_gap_is_refused() {
    let harness = Harness::new(Budget::default());
    assert!(Run::new(RunId::new("r"), bounds()).apply(&harness.log[1]).is_err());
}

#[test]
fn any_commands_keep_every_budget_and_replay_to_the_same_state() {
    for seed in 0..300 {
        let mut random = fastrand::Rng::with_seed(seed);
        let budget = |random: &mut fastrand::Rng| {
            let mut limit = |range| random.bool().then(|| random.u32(range));
            let max_llm_calls = limit(0..20);
            let max_agent_runs = limit(1..20);
            let max_parallel = limit(1..4);
            let max_depth = limit(1..4);
            Budget {
                max_llm_calls,
                max_agent_runs,
                max_parallel,
                max_depth,
                max_tokens: limit(0..900).map(u64::from),
                ..Budget::default()
            }
        };
        let mut harness = Harness::new(budget(&mut random));
        for _ in 0..150 {
            let thread = ThreadNo(random.u32(..harness.run.threads.len() as u32));
            let open = harness.run[thread].open.first().map(|open| (open.began.seq, open.kind.clone()));
            let command = match (random.u8(..20), open) {
                (0..6, _) => child(thread, budget(&mut random)),
                (6..10, Some((call, OpenKind::Model(held)))) => {
                    let result =
                        LlmResult { call, input_tokens: 10, output_tokens: held.output_tokens, ..LlmResult::default() };
                    Command::EndModelCall(Box::new(EndedModelCall {
                        thread,
                        result: Box::new(result),
                        answer: Answer::default(),
                        fallback: None,
                    }))
                }
                (6..13, _) => call(thread),
                (13, _) => steer(thread),
                (14, _) => Command::Resume { after_outage: false },
                (15, _) if thread != ROOT => stop(thread),
                (16, _) if thread != ROOT => finish(thread, random.bool()),
                _ => Command::End { thread },
            };
            let _ = harness.send(command);
            for no in harness.run.thread_nos() {
                let ledger = &harness.run[no].ledger;
                let children = &harness.run[no].children;
                assert!(ledger.limits.max_llm_calls.is_none_or(|max| ledger.used.llm_calls <= max), "seed {seed}");
                assert!(ledger.limits.max_agent_runs.is_none_or(|max| ledger.used.agent_runs <= max), "seed {seed}");
                assert!(
                    ledger.limits.max_tokens.is_none_or(|max| ledger.used.tokens() + ledger.reserved <= max),
                    "seed {seed}"
                );
                assert!(children.working() <= harness.run.max_parallel(no), "seed {seed}");
            }
        }
        let mut replayed = Run::new(RunId::new("r"), bounds());
        harness.log.iter().for_each(|record| replayed.apply(record).unwrap());
        // Only a record that is newly decided is charged for.
        harness.run.new_charges.clear();
        assert_eq!(format!("{replayed:?}"), format!("{:?}", harness.run), "seed {seed}");
    }
}
