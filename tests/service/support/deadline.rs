//! Ends the whole run of tests when one of them hangs. The test runner has no time limit, and would not even name it.

use std::io::Write;
use std::sync::mpsc::{self, RecvTimeoutError, Sender};
use std::time::Duration;

/// Far above what any test takes on a slow machine.
const LIMIT: Duration = Duration::from_secs(600);

/// Runs until it is dropped. It has a thread of its own, so it also catches a test that blocks its runtime.
pub struct Deadline {
    _is_running: Sender<()>,
}

impl Deadline {
    pub fn of_this_test() -> Self {
        let test = std::thread::current().name().unwrap_or("a test").to_owned();
        let (is_running, ended) = mpsc::channel();
        std::thread::spawn(move || {
            if ended.recv_timeout(LIMIT) == Err(RecvTimeoutError::Timeout) {
                // `eprintln!` would go to the test's captured output, which nobody gets to see.
                let _ = writeln!(std::io::stderr(), "{test} hangs: it has not ended within {LIMIT:?}");
                std::process::exit(101);
            }
        });
        Self { _is_running: is_running }
    }
}
