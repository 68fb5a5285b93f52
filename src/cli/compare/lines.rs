//! The lines in which two texts differ, kept short enough to read.

use std::time::{Duration, Instant};

use similar::{Algorithm, DiffTag, capture_diff_slices_deadline};

use crate::util::text::cut;

const LINES_SHOWN: usize = 20;
const LINE_CHARS: usize = 400;
/// How much of a long line is shown before the place where it begins to differ.
const LEAD_CHARS: usize = 60;
/// After this long, the rest is shown as replaced whole.
const PATIENCE: Duration = Duration::from_secs(2);

/// The lines of `before` that are gone, marked `-`, and those of `after` that are new, marked `+`.
pub fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let before: Vec<&str> = before.split_terminator('\n').collect();
    let after: Vec<&str> = after.split_terminator('\n').collect();
    let changes = capture_diff_slices_deadline(Algorithm::Myers, &before, &after, Some(Instant::now() + PATIENCE));
    let mut lines = Vec::new();
    for change in changes.iter().filter(|change| change.tag() != DiffTag::Equal) {
        let gone = &before[change.old_range()];
        let new = &after[change.new_range()];
        for (mark, own, others) in [('-', gone, new), ('+', new, gone)] {
            let shown = own.iter().enumerate().map(|(i, line)| from_difference(line, others.get(i).unwrap_or(&"")));
            lines.extend(shown.take(LINES_SHOWN / 2).map(|line| format!("{mark} {line}")));
            let more = own.len().saturating_sub(LINES_SHOWN / 2);
            lines.extend((more > 0).then(|| format!("{mark} (and {more} more)")));
        }
        if lines.len() > LINES_SHOWN * 2 {
            lines.push("(and so on)".to_owned());
            break;
        }
    }
    lines
}

/// `line`, without most of a long start that it shares with `other`.
fn from_difference(line: &str, other: &str) -> String {
    let shared = line.chars().zip(other.chars()).take_while(|(one, other)| one == other).count();
    match shared.checked_sub(LEAD_CHARS).filter(|_| shared > LINE_CHARS / 2) {
        Some(skipped) => format!("…{}", cut(&line.chars().skip(skipped).collect::<String>(), LINE_CHARS)),
        None => cut(line, LINE_CHARS),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_change_far_into_a_long_line_is_shown() {
        let line = |word: &str| format!("{} {word} {}", "é".repeat(5000), "b".repeat(5000));
        let [gone, new] = &changed_lines(&line("yes"), &line("no"))[..] else { panic!("one line changed") };
        assert!(gone.contains(" yes ") && new.contains(" no ") && new.chars().count() < 500);
    }
}
