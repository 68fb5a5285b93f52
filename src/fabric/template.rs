//! Parses the `## Instructions` of a prompt skill. There are three kinds of placeholder, and the text that replaces
//! one is never searched for more.

#[derive(Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Text(&'a str),
    Objective,
    Param(&'a str),
    Input(&'a str),
    /// Anything else in braces, or a lone brace.
    Unknown(&'a str),
}

pub fn parts(mut rest: &str) -> Vec<Part<'_>> {
    let mut parts = Vec::new();
    while let Some(brace) = rest.find(['{', '}']) {
        parts.push(Part::Text(&rest[..brace]));
        rest = &rest[brace..];
        let closing = rest[1..]
            .find(['{', '}', '\n'])
            .map(|at| at + 1)
            .filter(|at| rest.starts_with('{') && rest[*at..].starts_with('}'));
        let (part, length) = match closing {
            _ if rest.starts_with("{{") || rest.starts_with("}}") => (Part::Text(&rest[..1]), 2),
            None => (Part::Unknown(&rest[..1]), 1),
            Some(end) => match (&rest[1..end], rest[1..end].split_once('.')) {
                ("objective", _) => (Part::Objective, end + 1),
                (_, Some(("params", name))) => (Part::Param(name), end + 1),
                (_, Some(("inputs", name))) => (Part::Input(name), end + 1),
                _ => (Part::Unknown(&rest[..=end]), end + 1),
            },
        };
        parts.push(part);
        rest = &rest[length..];
    }
    parts.push(Part::Text(rest));
    parts
}
