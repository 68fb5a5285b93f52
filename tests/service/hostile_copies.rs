//! A command may have made any path of its copy into anything. The server touches nothing outside, and never hangs.

use std::sync::{Arc, Mutex};

use ToolStatus::{Error, Ok as Done};

use crate::support::*;

const SECRET: &str = "kept-outside";

/// The workspaces `api` and `web`, and a folder beside them.
fn two_workspaces() -> Project {
    Project::new("workspaces: {api: {path: api}, web: {path: web}}\nlimits: {snapshot_bytes: 50000000, revisions: 0}")
        .agent("solo", ALL_TOOLS)
        .file("api/src/a.txt", "one\n")
        .file("web/src/a.txt", "one\n")
        .file("outside/src/a.txt", SECRET)
}

fn on_both(asked_for: &str) -> SpawnRequest {
    with_roots(SpawnRequest { auto_accept: true, ..goal(asked_for) }, &["api", "web"])
}

fn grep(pattern: &str) -> (&'static str, Json) {
    ("grep", json!({"pattern": pattern}))
}

fn list_files() -> (&'static str, Json) {
    ("list_files", json!({}))
}

async fn serve(project: &Project, model: &Model) -> Server {
    Server::start(unprivileged(&mut project.serving(model))).await.capped_at_1_gib()
}

#[track_caller]
fn assert_outside_is_untouched(project: &Project, model: &Model) {
    assert_eq!(project.entries_in("outside"), ["outside/src", "outside/src/a.txt"].map(|path| project.path(path)));
    assert_eq!(project.read("outside/src/a.txt"), SECRET);
    assert!(!model.asked().iter().any(|asked| asked.holds(SECRET)));
}

async fn until_no_copy_is_left(project: &Project) {
    eventually("the copies are deleted", || project.entries_in(".tenter/copies").is_empty().then_some(())).await;
}

#[tokio::test]
async fn a_root_that_is_replaced_by_a_link_is_neither_read_nor_written() {
    let project = two_workspaces().agent("lead", "kind: supervisor\nbackend: tools\nuse: ['*']\nsub_agents: [solo]");
    let replace = shell(&format!("rm -r web && ln -s {} web", project.path("outside").display()));
    let lead = vec![
        calls([delegate("solo")]),
        calls([replace]),
        calls([accept("solo"), read("web/src/a.txt"), write("web/new.txt", "x"), grep("kept")]),
    ];
    let parts =
        [("lead", lead), ("solo", vec![calls([write("web/b.txt", "x")])]), ("@review", vec![verdict("approve")])];
    let model = Model::playing(parts).await;
    let server = serve(&project, &model).await;
    let log = server.run(SpawnRequest { profile: "lead".into(), ..on_both("g") }).await;

    assert_outside_is_untouched(&project, &model);
    assert_eq!(log.statuses("lead")[..5], [Done, Done, Error, Error, Error]);
    let error = log.result().error.as_ref().unwrap();
    assert!(error.message.contains("removed or replaced the workspace's folder `web`"), "{error:?}");
    assert_eq!(project.read("web/src/a.txt"), "one\n");
}

#[tokio::test]
async fn an_ignore_file_that_never_ends_holds_nothing_up() {
    for command in ["mkfifo .gitignore", "ln -s /dev/zero .gitignore"] {
        let project = Project::coder("");
        let turns = vec![calls([shell(command), list_files(), grep("one"), read(".gitignore"), write("b.txt", "new")])];
        let model = Model::playing([("solo", turns), ("@review", vec![verdict("approve")])]).await;
        let log = serve(&project, &model).await.run(checked(&[])).await;

        assert_eq!(log.statuses("solo"), [Done, Done, Done, Error, Done], "{command}");
        assert_eq!(
            (log.ended(Outcome::Ok).change_state(), project.read("repo/b.txt")),
            (ChangeState::Merged, "new".into())
        );
    }
}

#[tokio::test]
async fn a_cancel_stops_a_search_that_would_take_hours() {
    let mut dice = fastrand::Rng::with_seed(1);
    let genome: Vec<u8> = (0..14_000_000).map(|_| b"ACGT"[dice.usize(..4)]).collect();
    let project = Project::coder("").file("repo/genome.txt", genome);
    let model = Model::playing([("solo", vec![calls([grep("A[ACGT]{3000}[^ACGT]")])])]).await;
    let server = project.serve(&model).await;
    let mut run = server.spawn(goal("g")).await;
    run.until("solo tool_dispatched").await;
    let is_reading = || server.open_files().iter().any(|file| file.ends_with("genome.txt"));
    eventually("the search begins", || is_reading().then_some(())).await;

    server.cancel(&run.id()).await.ended(Outcome::Cancelled);
    assert!(!is_reading());
}

#[tokio::test]
async fn what_git_cannot_hold_is_left_out_with_a_note_and_the_rest_lands() {
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![calls([shell("touch 'git~1' b.txt; mkfifo pipe")])])]).await;
    let log = project.serve(&model).await.run(checked(&[])).await;

    log.ended(Outcome::Ok).assert_notes("`git~1` has a name that git refuses");
    log.result().assert_notes("`pipe` is a pipe");
    assert_eq!(project.entries_in("repo"), ["repo/a.txt", "repo/b.txt"].map(|path| project.path(path)));
}

#[tokio::test]
async fn a_huge_glob_is_an_error_for_the_model() {
    let globs = ["{a,b}*".repeat(100_000), "{".repeat(2000) + &"}".repeat(2000)];
    let turn = calls(globs.map(|glob| ("list_files", json!({"pattern": glob}))));
    let project = Project::coder("");
    let model = Model::playing([("solo", vec![turn])]).await;
    let log = project.serve(&model).await.run(goal("g")).await;

    assert_eq!((log.result().outcome(), log.statuses("solo")[0]), (Outcome::Ok, Error));
    assert!(model.results_of("solo")[0].contains("too long"));
}

#[tokio::test]
async fn read_only_folders_are_deleted_with_their_copy_and_with_a_commands_home() {
    let project = Project::coder("").file("tmp/.keep", "");
    let command = "for top in . $HOME; do mkdir -p $top/a/b; touch $top/a/b/c; chmod 555 $top/a/b $top/a; done";
    let model = Model::playing([("solo", vec![calls([shell(command)])])]).await;
    let server = Server::start(unprivileged(project.serving(&model).env("TMPDIR", project.path("tmp")))).await;

    assert_eq!(server.run(goal("g")).await.statuses("solo"), [Done]);
    until_no_copy_is_left(&project).await;
    assert_eq!(project.entries_in("tmp"), [project.path("tmp/.keep")]);
}

#[tokio::test]
async fn the_temporary_folders_of_a_killed_server_are_deleted_by_the_next() {
    let project = Project::coder("");
    let model = Model::playing([]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(checked(&["touch $HOME/big; sleep 600"])).await.id();
    let left = || project.entries_in(".tenter/copies").into_iter().find(|path| path.ends_with("big"));
    let big = eventually("the check begins", left).await;
    server.crash().await;
    assert!(big.exists());

    let server = project.serve(&model).await;
    eventually("they are deleted", || (!big.exists()).then_some(())).await;
    server.cancel(&id).await;
}

#[tokio::test]
async fn a_file_that_cannot_be_looked_at_is_not_taken_for_deleted() {
    let project = Project::coder("").file("repo/dist/index.js", "");
    let turn = calls([shell("echo dist > .gitignore; chmod 0 dist")]);
    let model = Model::playing([("solo", vec![turn]), ("@review", vec![verdict("approve")])]).await;
    let log = serve(&project, &model).await.run(checked(&[])).await;

    assert_eq!((log.result().code(), project.has("repo/dist/index.js")), ("workspace_error", true));
}

/// Paths that the server itself reads, that the workspaces have already, and that are awkward to spell.
const PLACES: [&str; 13] = [
    "src",
    "src/a.txt",
    "src/.gitignore",
    ".gitignore",
    ".gitattributes",
    ".git",
    "new",
    "new/deep",
    "git~1",
    ".GIT",
    "-rf",
    "a b\\c",
    "line\nbreak",
];

fn any_path(dice: &mut fastrand::Rng) -> String {
    let root = dice.choice(["api", "web"]).unwrap();
    match dice.u8(..16) {
        0 => root.to_owned(),
        1 => dice.choice([".origin", ".set-up", "stray"]).unwrap().to_owned(),
        _ => format!("{root}/{}", dice.choice(PLACES).unwrap()),
    }
}

/// Each puts something at the path `$p`.
fn hostile_command(dice: &mut fastrand::Rng, outside: &str) -> String {
    let makers = [
        format!("ln -s {outside} \"$p\""),
        format!("ln -s {outside}/src/a.txt \"$p\""),
        format!("ln -s {outside}/not-yet \"$p\""),
        format!("ln -s {}{outside} \"$p\"", "../".repeat(20)),
        format!("ln {outside}/src/a.txt \"$p\""),
        "ln -s /dev/zero \"$p\"".into(),
        "ln -s \"$(basename -- \"$p\")\" \"$p\"".into(),
        "ln -s .. \"$p\"".into(),
        "mkfifo \"$p\"".into(),
        "truncate -s 1G \"$p\"".into(),
        "truncate -s 2M \"$p\"".into(),
        "mkdir -p \"$p/in\"; touch \"$p/in/file\"; chmod 555 \"$p/in\" \"$p\"".into(),
        "mkdir -p \"$p/in\"; chmod 0 \"$p\"".into(),
        "echo text > \"$p\"; chmod 0 \"$p\"".into(),
        "mkdir \"$p\"; touch \"$p/$(printf '\\377\\033[2J')\"".into(),
        "mkdir -p \"$p/$(printf 'd/%.0s' $(seq 300))\"".into(),
        "echo '*' > \"$p\"".into(),
        "true".into(),
    ];
    let maker = dice.choice(makers).unwrap();
    format!("p='./{}'; mkdir -p \"$(dirname \"$p\")\"; rm -rf \"$p\"; {maker}", any_path(dice))
}

fn hostile_turns(seed: u64, outside: &str) -> Vec<Answer> {
    let dice = &mut fastrand::Rng::with_seed(seed);
    let commands: Vec<_> = (0..dice.u8(1..5)).map(|_| shell(&hostile_command(dice, outside))).collect();
    let mut tools = vec![list_files(), grep("kept")];
    for _ in 0..3 {
        let path = any_path(dice) + dice.choice(["", "", "/a.txt", "/src/a.txt"]).unwrap();
        tools.extend([read(&path), edit(&path, "kept", "lost"), write(&path, "written")]);
    }
    vec![calls(commands), calls(tools), calls([write("api/honest.txt", "work")])]
}

/// `TENTER_COPIES=0..2000` runs more seeds.
#[tokio::test]
async fn whatever_commands_leave_in_a_copy_the_run_ends_nothing_outside_is_touched_and_no_work_is_lost_in_silence() {
    let range = std::env::var("TENTER_COPIES").unwrap_or_else(|_| "0..40".to_owned());
    let (first, end) = range.split_once("..").unwrap();
    let project = two_workspaces();
    let turns = Arc::new(Mutex::new(Vec::<Answer>::new()));
    let script = turns.clone();
    let model = Model::start(move |asked| match asked.agent() {
        "@review" => verdict("approve"),
        _ => script.lock().unwrap().get(asked.turn() - 1).cloned().unwrap_or_else(|| text("done")),
    })
    .await;
    let server = serve(&project, &model).await;

    let mut outcomes = std::collections::BTreeSet::new();
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        eprintln!("seed {seed}");
        *turns.lock().unwrap() = hostile_turns(seed, project.path("outside").to_str().unwrap());
        let log = server.run(on_both("g")).await;
        let result = log.result();
        outcomes.insert(result.outcome());

        assert_outside_is_untouched(&project, &model);
        if result.change.is_some() {
            assert!(!server.patch(log.id()).await.contains(SECRET));
        }
        let was_written = log.statuses("solo").last() == Some(&Done);
        let is_ignored = || project.entries_in("api").iter().any(|path| path.ends_with("api/.gitignore"));
        let is_explained = result.error.is_some() || !result.notes.is_empty();
        assert!(!was_written || project.has("api/honest.txt") || is_explained || is_ignored(), "{result:#?}");
        assert!(!server.log.lock().unwrap().contains("panicked") && server.is_serving("").await);
        until_no_copy_is_left(&project).await;

        for root in ["api", "web"] {
            std::fs::remove_dir_all(project.path(root)).unwrap();
            project.write(&format!("{root}/src/a.txt"), "one\n");
        }
    }
    assert!(outcomes.contains(&Outcome::Ok) && outcomes.len() > 1, "{outcomes:?}");
}
