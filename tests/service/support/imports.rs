//! Which of the crate's source files uses which. A name that is only passed on counts as a use of the file that defines it.

use std::collections::{BTreeMap, BTreeSet};

use regex::Regex;

/// Files go by their module's path, such as `run::state`.
#[derive(Default)]
pub struct Imports {
    /// The paths that each file names.
    named: BTreeMap<String, Vec<String>>,
    /// For each name that a file brings in, as `file::name`, the path that it comes from.
    brought_in: BTreeMap<String, String>,
}

/// `a::{b, c::{d}}` as `a::b` and `a::c::d`.
fn expand(tree: &str) -> Vec<String> {
    let Some((start, rest)) = tree.trim().split_once('{') else { return vec![tree.trim().to_owned()] };
    let mut depth = 0;
    let at_top_comma = |c: char| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        c == ',' && depth == 0
    };
    let items = rest.strip_suffix('}').unwrap().split(at_top_comma).filter(|item| !item.trim().is_empty());
    items.flat_map(expand).map(|item| format!("{start}{item}").replace("::self", "")).collect()
}

/// From the crate's root. A path that starts with another crate is taken for a child of `module`, and so leads nowhere.
fn absolute(module: &str, path: &str) -> String {
    match path.split_once("::") {
        Some(("crate", rest)) => rest.to_owned(),
        Some(("self", rest)) => absolute(module, rest),
        Some(("super", rest)) => absolute(module.rsplit_once("::").unwrap_or_default().0, rest),
        _ => format!("{module}::{path}"),
    }
}

impl Imports {
    /// From each file's path within `src`, and its text.
    pub fn of(files: impl IntoIterator<Item = (String, String)>) -> Self {
        let ignored = Regex::new(r"//.*|pub\(in [\w:]+\)|\bmod \w+;|(?s)#\[cfg\(test\)\]\nmod tests \{.*").unwrap();
        let declaration = Regex::new(r"(pub(?:\(\w+\))? )?\buse ([\w\s:{},*]+);").unwrap();
        let path = Regex::new(r"\w+(::\w+)*").unwrap();
        let mut imports = Self::default();
        for (file, source) in files {
            let module = file.trim_end_matches(".rs").trim_end_matches("/mod").replace('/', "::");
            let source = ignored.replace_all(&source, "");
            let body = declaration.replace_all(&source, "");
            let in_body: BTreeSet<&str> = path.find_iter(&body).map(|found| found.as_str()).collect();
            let mut named: Vec<String> =
                in_body.iter().filter(|path| path.contains("::")).map(|path| absolute(&module, path)).collect();
            for found in declaration.captures_iter(&source) {
                for item in expand(&found[2]) {
                    let (path, name) = item.split_once(" as ").unwrap_or((&item, item.rsplit("::").next().unwrap()));
                    imports.brought_in.insert(format!("{module}::{name}"), absolute(&module, path));
                    let is_only_passed_on = found.get(1).is_some() && !in_body.contains(name);
                    named.extend((!is_only_passed_on).then(|| absolute(&module, path)));
                }
            }
            imports.named.insert(module, named);
        }
        imports
    }

    fn file_defining(&self, path: &str) -> Option<&String> {
        let mut start = path;
        loop {
            if let Some((file, _)) = self.named.get_key_value(start) {
                return Some(file);
            } else if let Some(source) = self.brought_in.get(start).filter(|source| !source.starts_with(start)) {
                return self.file_defining(&path.replacen(start, source, 1));
            }
            start = start.rsplit_once("::")?.0;
        }
    }

    /// The files of one circle, if there is any.
    pub fn circle(&self) -> Option<Vec<String>> {
        let mut done = BTreeSet::new();
        self.named.keys().find_map(|file| self.circle_from(file, &mut Vec::new(), &mut done))
    }

    fn circle_from(&self, file: &String, trail: &mut Vec<String>, done: &mut BTreeSet<String>) -> Option<Vec<String>> {
        if let Some(start) = trail.iter().position(|earlier| earlier == file) {
            return Some(trail[start..].to_vec());
        } else if !done.insert(file.clone()) {
            return None;
        }
        trail.push(file.clone());
        let mut used = self.named[file].iter().filter_map(|path| self.file_defining(path)).filter(|used| *used != file);
        let circle = used.find_map(|used| self.circle_from(used, trail, done));
        trail.pop();
        circle
    }
}
