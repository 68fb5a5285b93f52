//! A model's regular expression, matched so that a cancel is noticed even in the middle of a line.
//!
//! A match costs up to the line's length times the pattern's size, which can be minutes, and `regex` cannot be
//! interrupted. So a match that could take long is made here, a byte at a time, by the same crate's lazy automaton.

use std::io;

use regex::Regex;
use regex_automata::Input;
use regex_automata::hybrid::dfa::{Cache, DFA};

use crate::util::blocking::Cancel;

/// The most work, as line bytes times automaton states, that is left to `regex`. It takes a fraction of a second at
/// worst.
const MAX_UNINTERRUPTED_STEPS: usize = 20_000_000;

pub struct LinePattern {
    regex: Regex,
    stepped: DFA,
    cache: Cache,
    cancel: Cancel,
}

impl LinePattern {
    pub fn new(pattern: &str, cancel: Cancel) -> Result<Self, String> {
        // Build the `Regex` first, since it refuses a pattern that is too large.
        let regex = Regex::new(pattern).map_err(|error| error.to_string())?;
        let settings = DFA::config().unicode_word_boundary(true).skip_cache_capacity_check(true);
        let stepped = DFA::builder().configure(settings).build(pattern).map_err(|error| error.to_string())?;
        Ok(Self { regex, cache: stepped.create_cache(), stepped, cancel })
    }

    /// Whether `line` matches. `None` if that cannot be decided: the automaton handles `\b` only in ASCII text.
    pub fn matches(&mut self, line: &str) -> io::Result<Option<bool>> {
        let Self { regex, stepped, cache, cancel } = self;
        cancel.check()?;
        if line.len().saturating_mul(stepped.get_nfa().states().len()) <= MAX_UNINTERRUPTED_STEPS {
            return Ok(Some(regex.is_match(line)));
        }
        let mut state = stepped.start_state_forward(cache, &Input::new(line)).map_err(io::Error::other)?;
        for byte in line.bytes() {
            cancel.check()?;
            state = stepped.next_state(cache, state, byte).map_err(io::Error::other)?;
            if state.is_quit() {
                return Ok(None);
            } else if state.is_match() || state.is_dead() {
                return Ok(Some(state.is_match()));
            }
        }
        Ok(Some(stepped.next_eoi_state(cache, state).map_err(io::Error::other)?.is_match()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_long_line_gets_the_same_answer_as_from_the_regex_crate() {
        let line = format!("start {} end", "ACGT".repeat(20_000));
        for pattern in ["^start A[ACGT]{300}", "^A[ACGT]{300}", "[ACGT]{300} end$", "[ACGT]{300}$", r"[ACGT]{300}\b"] {
            let mut stepped = LinePattern::new(pattern, Cancel::default()).unwrap();
            assert!(line.len() * stepped.stepped.get_nfa().states().len() > MAX_UNINTERRUPTED_STEPS);
            assert_eq!(stepped.matches(&line).unwrap(), Some(stepped.regex.is_match(&line)), "{pattern}");
        }
    }
}
