//! The README's commands, the docs' examples and the shipped configs all work.

use regex::Regex;

use crate::support::*;

const CALLING: &str = "docs/guides/calling.md";

/// The info string and content of each fenced block.
fn blocks(page: &str) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(repository().join(page)).unwrap();
    let mut blocks = Vec::new();
    let mut lines = text.lines();
    while let Some(opening) = lines.find(|line| line.starts_with("```")) {
        let info = opening.trim_start_matches('`');
        let fence = &opening[..opening.len() - info.len()];
        blocks.push((
            info.to_owned(),
            lines.by_ref().take_while(|line| *line != fence).map(|line| format!("{line}\n")).collect(),
        ));
    }
    blocks
}

/// The README and every page of the manual, by their paths from the repository's root.
fn pages() -> Vec<String> {
    let files = walkdir::WalkDir::new(repository().join("docs")).sort_by_file_name().into_iter().flatten();
    let paths = files.map(|file| file.path().strip_prefix(repository()).unwrap().to_str().unwrap().to_owned());
    paths.filter(|path| path.ends_with(".md")).chain(["README.md".to_owned()]).collect()
}

fn command_in(page: &str, holding: &str) -> String {
    let block = blocks(page).into_iter().find(|(info, block)| info == "sh" && block.contains(holding));
    block.unwrap_or_else(|| panic!("{page} has no command with {holding}")).1
}

/// A page's lines outside its fenced blocks.
fn prose_of(page: &std::path::Path) -> String {
    let fenced = Regex::new(r"(?ms)^````.*?^````$|^```.*?^```$").unwrap();
    fenced.replace_all(&std::fs::read_to_string(page).unwrap(), "").into_owned()
}

/// The anchor that GitHub gives each heading.
fn anchors_of(page: &std::path::Path) -> Vec<String> {
    let is_kept = |letter: &char| letter.is_alphanumeric() || " -_".contains(*letter);
    let anchor = |heading: &str| {
        heading
            .trim_start_matches('#')
            .trim()
            .to_lowercase()
            .chars()
            .filter(is_kept)
            .collect::<String>()
            .replace(' ', "-")
    };
    prose_of(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

/// A folder that looks like a fresh clone to the README's commands.
fn clone() -> Project {
    let project = Project::empty();
    for folder in ["config", "examples"] {
        for file in walkdir::WalkDir::new(repository().join(folder))
            .into_iter()
            .flatten()
            .filter(|file| file.file_type().is_file())
        {
            project.write(
                file.path().strip_prefix(repository()).unwrap().to_str().unwrap(),
                std::fs::read(file.path()).unwrap(),
            );
        }
    }
    project
}

fn shell(project: &Project, script: &str) -> tokio::process::Command {
    let script = Regex::new(r"(?m)^ *(cargo run -q --|tenter) ")
        .unwrap()
        .replace_all(script, format!("exec '{}' ", env!("CARGO_BIN_EXE_tenter")));
    let mut shell = isolated("bash");
    shell.args(["-ec", &script]).current_dir(project.path(""));
    shell
}

#[tokio::test]
async fn the_first_command_digests_a_text_by_rules() {
    let project = clone();
    let command = command_in("README.md", "run config");
    let by_rules = output(&mut shell(&project, &command)).await;
    assert!(by_rules.code == 0 && by_rules.out.contains("- On Tuesday the checkout service was slow"), "{by_rules}");
    assert!(
        by_rules.err.starts_with("No model endpoint is set") && by_rules.err.ends_with("with no answer from a model\n"),
        "{by_rules}"
    );
}

#[tokio::test]
async fn the_first_command_uses_a_model_where_one_is_set() {
    let project = clone();
    let command = command_in("README.md", "run config");
    let model = Model::start(|asked| match asked.content(0) {
        _ if asked.is_plan() => plan(&["w writer", "a analyst"]),
        system if system.starts_with("You design a pipeline") => {
            text(json!({"objective": "brief", "steps": [{"id": "s", "component": "reviewed_brief"}], "outputs": {"brief": "s.brief"}}))
        }
        system if system.contains("\"draft\"") => text(json!({"draft": "DRAFT"})),
        system if system.contains("\"corrections\"") && asked.holds("Draft:\nDRAFT") => text(json!({"brief": "REVIEWED", "corrections": []})),
        _ => text(if asked.holds("REVIEWED") { "FINAL" } else { "the review never came" }),
    })
    .await;
    let by_model = output(shell(&project, &command).env("OPENAI_BASE_URL", &model.url)).await;
    assert_eq!((by_model.code, &*by_model.out), (0, "FINAL\n\n## editor/writer.brief\n\nREVIEWED\n"), "{by_model}");
    assert!(by_model.err.contains("5 model calls answered") && !by_model.err.contains("falls back"), "{by_model}");
}

#[tokio::test]
async fn the_scripted_example_runs_and_says_that_it_is_scripted() {
    let run = output(&mut shell(&clone(), &command_in(CALLING, "run examples/scripted"))).await;
    assert!(
        run.code == 0 && run.out.starts_with("A deploy used up") && run.err.contains("scripted. Pass --llm-url"),
        "{run}"
    );
}

#[tokio::test]
async fn init_writes_the_default_config_and_the_command_that_it_prints_runs() {
    let project = Project::empty();
    let init = project.tenter(&["init", "my team's"]).await;
    let run = output(&mut shell(&project, init.out.lines().last().unwrap())).await;
    assert_eq!(run.code, 0, "{run}");
    let files = |root: std::path::PathBuf| {
        walkdir::WalkDir::new(root)
            .sort_by_file_name()
            .into_iter()
            .flatten()
            .filter_map(|file| std::fs::read(file.path()).ok())
    };
    assert!(files(project.path("my team's")).eq(files(repository().join("config"))));

    project.write("my team's/fabric.md", "mine");
    assert_eq!((project.tenter(&["init", "my team's"]).await.code, &*project.read("my team's/fabric.md")), (2, "mine"));
}

#[tokio::test]
async fn every_example_in_the_docs_loads_and_passes_strict_lint() {
    let mut loaded = Vec::new();
    // The tutorial builds on `tenter init`, and tests/tutorial follows it.
    for page in pages().into_iter().filter(|page| page != "docs/tutorial.md") {
        let is_config = |(info, _): &(String, String)| {
            ["markdown", "yaml", "json"].iter().any(|language| info.starts_with(language))
        };
        let (files, project): (Vec<_>, _) = (blocks(&page).into_iter().filter(is_config).collect(), Project::empty());
        for (info, content) in &files {
            project
                .write(info.split_once(' ').unwrap_or_else(|| panic!("an example in {page} names no file")).1, content);
        }
        if !files.is_empty() {
            let lint = project.tenter(&["lint", ".", "--strict"]).await;
            assert_eq!(lint.code, 0, "{page}: {lint}");
            loaded.push(page);
        }
    }
    assert!(
        ["docs/reference/config.md", "docs/guides/skills.md"]
            .iter()
            .all(|page| loaded.iter().any(|loaded| loaded == page)),
        "{loaded:?}"
    );
    for config in ["config", "examples/scripted", "examples/tour"] {
        assert_eq!(clone().tenter(&["lint", config, "--strict"]).await.code, 0, "{config}");
    }
}

#[test]
fn every_link_in_the_docs_leads_somewhere() {
    let link = Regex::new(r"\]\(([^):#\s]*)(?:#([^)]+))?\)").unwrap();
    let of_clients = ["python", "typescript", "go", "java", "console"].map(|name| format!("clients/{name}/README.md"));
    let mut broken = Vec::new();
    for page in pages().into_iter().chain(of_clients) {
        let from = repository().join(&page);
        for found in link.captures_iter(&prose_of(&from)) {
            let to = if found[1].is_empty() { from.clone() } else { from.with_file_name(&found[1]) };
            let is_there = |anchor: regex::Match| anchors_of(&to).iter().any(|known| known == anchor.as_str());
            if !to.exists() || !found.get(2).is_none_or(is_there) {
                broken.push(format!("{page}: {}", &found[0]));
            }
        }
    }
    assert_eq!(broken, Vec::<String>::new());
}

#[test]
fn the_index_lists_every_page() {
    let index = prose_of(&repository().join("docs/README.md"));
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(index.contains(&format!("]({})", page.trim_start_matches("docs/"))), "{page}");
    }
}

#[tokio::test]
async fn the_rust_example_runs_with_each_of_its_extensions() {
    // `cargo test` builds the examples beside the binary.
    let example = std::path::Path::new(env!("CARGO_BIN_EXE_tenter")).with_file_name("examples").join("extended");
    let args = ["run", "examples/extended/config", "Is this urgent?", "--input", "mail=examples/extended/mail.txt"];
    let project = clone();
    let run = output(isolated(example).args(args).current_dir(project.path(""))).await;
    assert!(
        run.code == 0
            && ["\"urgent\": 3", "\"priority\": 1", "[\"invoices\","].iter().all(|part| run.out.contains(part)),
        "{run}"
    );
}

#[tokio::test]
#[ignore = "needs grpcurl on PATH; .ci/run runs it"]
async fn grpcurl_drives_all_four_verbs_as_the_guide_shows() {
    let project = clone();
    // The first reply waits, so that the run is still going however slowly the commands start.
    let replies = project.read("examples/scripted/replies.yaml");
    project.write(
        "examples/scripted/replies.yaml",
        replies.replace("pause_ms: 300", "pause_ms: 600000").replace("word_ms: 80", "word_ms: 600000"),
    );
    project.write("examples/scripted/replies.yaml", project.read("examples/scripted/replies.yaml").replace("replies:", "replies:\n  - {path: lead, turn: 2, json: {delegations: [{id: s, agent: summarizer, instruction: Summarise}]}}"));
    let server = Server::start(
        shell(&project, &command_in(CALLING, "serve examples/scripted")).env("TENTER_LISTEN", "127.0.0.1:0"),
    )
    .await;
    let run =
        output(&mut shell(&project, &command_in(CALLING, "grpcurl").replace("localhost:50051", &server.address))).await;
    let shown =
        ["tenter.v1.AgentService.Spawn", "\"spawned\"", "\"delivered\": true", "OUTCOME_CANCELLED", "\"stopping\""];
    assert!(run.code == 0 && shown.iter().all(|part| run.out.contains(part)), "{run}");
}

#[tokio::test]
#[ignore = "needs curl on PATH; .ci/run runs it"]
async fn curl_spawns_and_follows_a_run_as_the_guide_shows() {
    let project = clone();
    let mut serve = shell(&project, &command_in(CALLING, "serve examples/scripted"));
    let server = Server::start(serve.env("TENTER_LISTEN", "127.0.0.1:0")).await;
    let run =
        output(&mut shell(&project, &command_in(CALLING, "curl -N").replace("localhost:50051", &server.address))).await;
    let shown = ["id: 1\n", "\"delta\"", "OUTCOME_OK", "event: end\ndata: {}", "\"runs\""];
    assert!(run.code == 0 && shown.iter().all(|part| run.out.contains(part)), "{run}");
}
