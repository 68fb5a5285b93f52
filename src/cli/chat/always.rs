//! The calls that the user has allowed for the rest of the chat. The server still asks about each, and the chat answers.

use serde_json::Value as Json;

use crate::proto::runs_command;
use crate::run::fits;

/// With one of these, a command can do more than its first words say.
const SHELL_SYNTAX: [char; 10] = [';', '&', '|', '<', '>', '(', ')', '$', '`', '\n'];

#[derive(Clone)]
pub struct Always {
    tool: String,
    /// For the call's command or path. `*` is any text.
    pattern: String,
    /// `pattern` is one whole command, in which `*` is the shell's.
    is_exact: bool,
}

fn subject_of<'a>(tool: &str, arguments: &'a Json) -> &'a str {
    arguments[if runs_command(tool) { "command" } else { "path" }].as_str().unwrap_or_default()
}

fn is_simple(command: &str) -> bool {
    !command.trim_end().trim_end_matches(" 2>&1").contains(SHELL_SYNTAX)
}

impl Always {
    pub fn typed(tool: &str, pattern: &str) -> Self {
        Self { tool: tool.to_owned(), pattern: pattern.to_owned(), is_exact: false }
    }

    /// For a simple command, its program and any subcommand. For any other, just that command. For other tools, every call.
    pub fn suggested(tool: &str, arguments: &Json) -> Self {
        if !runs_command(tool) {
            return Self::typed(tool, "*");
        }
        let command = subject_of(tool, arguments);
        let is_word = |word: &str| word.starts_with(char::is_alphabetic) && !word.contains(['*', '=', '\'', '"', '\\']);
        let start = match command.split(' ').collect::<Vec<_>>()[..] {
            [program, ..] if !is_simple(command) || program.is_empty() || program.contains(['*', '=']) => None,
            [program, verb @ ("-m" | "run" | "exec"), name, ..] if is_word(name) => {
                Some(format!("{program} {verb} {name}"))
            }
            [program, verb, ..] if is_word(verb) => Some(format!("{program} {verb}")),
            [program] => Some(program.to_owned()),
            _ => None,
        };
        match start {
            Some(start) => Self::typed(tool, &format!("{start} *")),
            None => Self { is_exact: true, ..Self::typed(tool, command) },
        }
    }

    pub fn covers(&self, tool: &str, arguments: &Json) -> bool {
        let subject = subject_of(tool, arguments);
        let may_fit = if runs_command(tool) { is_simple(subject) } else { !subject.contains("..") };
        let fits_it = fits(&self.pattern, subject) || fits(&self.pattern, &format!("{subject} "));
        self.tool == tool
            && if self.is_exact { self.pattern == subject } else { self.pattern == "*" || (may_fit && fits_it) }
    }
}

impl std::fmt::Display for Always {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &*self.pattern {
            _ if self.is_exact => write!(out, "this exact command"),
            "*" => write!(out, "every {} call", self.tool),
            pattern => write!(out, "`{pattern}`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_suggestion_covers_its_like_and_nothing_that_is_chained_to_it() {
        let covers = |first: &str, later: &str| {
            Always::suggested("shell", &json!({"command": first})).covers("shell", &json!({"command": later}))
        };
        assert!(covers("npm test", "npm test") && covers("npm test -- a", "npm test -- b 2>&1"));
        assert!(covers("python -m pytest a", "python -m pytest") && covers("ls *.py | wc", "ls *.py | wc"));
        for later in ["npm testx", "npm publish", "npm test; rm x", "npm test $(id)", "npm test\nid", "npm test > a"] {
            assert!(!covers("npm test", later), "{later}");
        }
        assert!(!covers("ls *.py | wc", "ls x; id .py | wc") && !covers("sh -c ls", "sh -c id"));
        assert!(!covers("npm run lint", "npm run deploy") && !covers("rm -r a", "rm -r b"));
    }
}
