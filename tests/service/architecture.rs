//! The rules that keep the source readable.

use std::path::PathBuf;

use regex::Regex;

use crate::support::{Imports, repository};

/// Top down. A module may import only from later rows, so those in one row do not import each other.
const LAYERS: &[&[&str]] = &[
    &["simulation"],
    &["cli"],
    &["server"],
    &["http"],
    &["a2a", "grpc", "mcp_server"],
    &["run_report"],
    &["api"],
    &["agents"],
    &["tool_loop"],
    &["acceptance", "pipeline"],
    &["prompting"],
    &["scheduler"],
    &["owner"],
    &["context"],
    &["transcript"],
    &["runtime"],
    &["tools"],
    &["model", "oidc", "store", "telemetry", "workers", "workspace"],
    &["process"],
    &["fabric"],
    &["data"],
    &["run"],
    &["failure"],
    &["proto"],
    &["util"],
];

fn sources(folder: &str) -> Vec<(PathBuf, String)> {
    let files = walkdir::WalkDir::new(repository().join(folder))
        .into_iter()
        .map(Result::unwrap)
        .filter(|entry| entry.file_type().is_file() && entry.file_name() != "released.binpb");
    let sources: Vec<_> =
        files.map(|file| (file.path().to_owned(), std::fs::read_to_string(file.path()).unwrap())).collect();
    assert!(!sources.is_empty());
    sources
}

#[test]
fn imports_point_down_and_never_back() {
    let layer = |module: &str| LAYERS.iter().position(|row| row.contains(&module));
    let import = Regex::new(r"crate::(\{[^;]*|\w+)").unwrap();
    for (path, source) in sources("src") {
        let inside = path.strip_prefix(repository().join("src")).unwrap();
        let own = inside.iter().next().unwrap().to_str().unwrap().trim_end_matches(".rs");
        if ["lib", "main", "cli"].contains(&own) {
            continue;
        }
        for target in import.captures_iter(&source).map(|found| found[1].to_owned()).filter(|target| target != own) {
            let from = layer(own).expect("every module has a layer");
            let to = layer(&target);
            assert!(to.is_some_and(|to| to > from), "{} imports crate::{target}", path.display());
        }
        let climbs = "super::".repeat(inside.iter().count() - usize::from(path.ends_with("mod.rs")));
        let body = source.split("#[cfg(test)]\nmod tests {").next().unwrap();
        assert!(!body.contains(&climbs), "{} leaves its layer through super", path.display());
    }
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let src = repository().join("src");
    let files = sources("src").into_iter().filter(|(path, _)| path.extension().is_some_and(|ending| ending == "rs"));
    let files = files.map(|(path, source)| (path.strip_prefix(&src).unwrap().to_str().unwrap().to_owned(), source));
    assert_eq!(Imports::of(files).circle(), None);
}

#[test]
fn a_circle_is_found_however_its_imports_are_spelt() {
    let circle = |back: &str| {
        let files = [
            ("m/mod.rs", "mod a; mod b; pub use self::a::A; pub use self::b::B;"),
            ("m/a.rs", "use super::{b::{B, other}}; pub struct A(B);"),
            ("m/b.rs", back),
        ];
        Imports::of(files.map(|(path, source)| (path.to_owned(), source.to_owned()))).circle()
    };
    assert_eq!(circle("pub struct B; // super::A"), None);
    for back in ["use super::a::A;", "use super::A as Other;", "use crate::{m::A};", "fn f() { super::a::g() }"] {
        assert_eq!(circle(back), Some(vec!["m::a".to_owned(), "m::b".to_owned()]), "{back}");
    }
}

#[test]
fn the_api_knows_no_transport() {
    let transport = Regex::new(r"\b(tonic\w*|hyper|h2|http|tower)::").unwrap();
    for (path, source) in sources("src/api") {
        assert_eq!(transport.find(&source), None, "{}", path.display());
    }
}

#[test]
fn the_run_does_no_io_and_reads_no_clock() {
    for (path, source) in sources("src/run") {
        for impure in [
            "tokio",
            "async ",
            "std::fs",
            "std::io",
            "std::net",
            "std::env",
            "std::thread",
            "::now()",
            ".elapsed()",
            "HashMap",
        ] {
            assert!(!source.contains(impure), "{} uses {impure}", path.display());
        }
    }
}

#[test]
fn there_is_no_team_object_or_second_coordinator() {
    let forbidden = Regex::new(
        r"(?i)TeamCoordinator|CoordinatorAgent|agent_spawn|(struct|enum|trait|message|rpc|service|mod|fn|table) \w*team|team_?(id|memory)",
    );
    let forbidden = forbidden.unwrap();
    for (path, source) in sources("src").into_iter().chain(sources("proto")) {
        assert_eq!(forbidden.find(&source), None, "{}", path.display());
    }
}
