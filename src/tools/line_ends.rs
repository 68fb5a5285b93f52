//! Models write `\n` and no byte-order mark, whatever a file has. What they write is given the file's own.

use std::collections::HashMap;

const BYTE_ORDER_MARK: char = '\u{feff}';

/// Whether most of the text's lines end in `\r\n`.
pub fn is_mostly_crlf(text: &str) -> bool {
    text.matches("\r\n").count() * 2 > text.matches('\n').count()
}

/// `new`, to take the place of `old`. A line that `old` has keeps its end, and any other gets `\r\n` if `crlf`. Text that
/// has a `\r\n` of its own is taken as it is.
pub fn with_ends_of(old: &str, new: &str, crlf: bool) -> String {
    if new.contains("\r\n") {
        return new.to_owned();
    }
    // For each line of `old` that somewhere ends otherwise than `crlf` says: whether each of its occurrences ends in
    // `\r\n`. The last occurrence comes first, so that `pop` gives them in order.
    let mut odd: HashMap<&str, Vec<bool>> = HashMap::new();
    let whole_lines =
        || old.trim_start_matches(BYTE_ORDER_MARK).split_inclusive('\n').filter_map(|line| line.strip_suffix('\n'));
    let lines_with_ends =
        || whole_lines().map(|line| line.strip_suffix('\r').map_or((line, false), |line| (line, true)));
    for (line, _) in lines_with_ends().filter(|(_, has_return)| *has_return != crlf) {
        odd.entry(line).or_default();
    }
    for (line, has_return) in lines_with_ends().rev() {
        odd.entry(line).and_modify(|ends| ends.push(has_return));
    }
    let mut text = String::with_capacity(new.len());
    for line in new.split_inclusive('\n') {
        let Some(bare) = line.strip_suffix('\n') else { return text + line };
        let has_return = odd.get_mut(bare.trim_start_matches(BYTE_ORDER_MARK)).and_then(Vec::pop).unwrap_or(crlf);
        text.extend([bare, if has_return { "\r\n" } else { "\n" }]);
    }
    text
}

/// `new`, to take the place of the whole file `old`.
pub fn in_style_of(old: &str, new: &str) -> String {
    let mut text = with_ends_of(old, new, is_mostly_crlf(old));
    if old.starts_with(BYTE_ORDER_MARK) && !text.starts_with(BYTE_ORDER_MARK) && !text.is_empty() {
        text.insert(0, BYTE_ORDER_MARK);
    }
    text
}
