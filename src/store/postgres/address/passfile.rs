//! libpq's password file, in which each line is `host:port:database:user:password`.

use std::os::unix::fs::PermissionsExt;
use std::path::Path;

/// The password on the first line that fits `wanted`, which are a line's first four fields.
pub fn password_in(path: &Path, wanted: [&str; 4]) -> Option<String> {
    if path.metadata().ok()?.permissions().mode() & 0o077 != 0 {
        tracing::warn!("{} is not read, since others have access to it; give it the mode 0600", path.display());
        return None;
    }
    let text = std::fs::read_to_string(path).ok()?;
    text.lines().filter(|line| !line.starts_with('#')).find_map(|line| {
        let mut fields = fields(line).into_iter();
        let fits = wanted.iter().all(|wanted| fields.next().is_some_and(|field| field == "*" || field == *wanted));
        fields.next().filter(|_| fits)
    })
}

/// A backslash makes text of the `:` or `\` after it.
fn fields(line: &str) -> Vec<String> {
    let mut fields = Vec::new();
    let mut field = String::new();
    let mut letters = line.chars();
    while let Some(letter) = letters.next() {
        match letter {
            ':' => fields.push(std::mem::take(&mut field)),
            '\\' => field.push(letters.next().unwrap_or('\\')),
            other => field.push(other),
        }
    }
    fields.push(field);
    fields
}
