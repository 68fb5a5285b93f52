//! Parses the `## Instructions` of a prompt skill. There are three kinds of placeholder, and the text that replaces
//! one is never searched for more.

use super::template_format::Format;

#[derive(Debug, PartialEq, Eq)]
pub enum Part<'a> {
    Text(&'a str),
    Objective(Format),
    Param(&'a str, Format),
    Input(&'a str, Format),
    /// Anything else in braces, or a lone brace.
    Unknown,
}

/// Each part, with the text that it is written as.
pub fn parts(mut rest: &str) -> Vec<(Part<'_>, &str)> {
    let mut parts = Vec::new();
    while let Some(brace) = rest.find(['{', '}']) {
        parts.push((Part::Text(&rest[..brace]), &rest[..brace]));
        rest = &rest[brace..];
        let closing = rest[1..]
            .find(['{', '}', '\n'])
            .map(|at| at + 1)
            .filter(|at| rest.starts_with('{') && rest[*at..].starts_with('}'));
        let (part, length) = match closing {
            _ if rest.starts_with("{{") || rest.starts_with("}}") => (Part::Text(&rest[..1]), 2),
            None => (Part::Unknown, 1),
            Some(end) => (placeholder(&rest[1..end]).unwrap_or(Part::Unknown), end + 1),
        };
        parts.push((part, &rest[..length]));
        rest = &rest[length..];
    }
    parts.push((Part::Text(rest), rest));
    parts
}

fn placeholder(inside: &str) -> Option<Part<'_>> {
    let (name, suffix) = inside.split_at(inside.find(['!', ':']).unwrap_or(inside.len()));
    let format = Format::parse(suffix)?;
    match name.split_once('.') {
        None if name == "objective" => Some(Part::Objective(format)),
        Some(("params", name)) => Some(Part::Param(name, format)),
        Some(("inputs", name)) => Some(Part::Input(name, format)),
        _ => None,
    }
}
