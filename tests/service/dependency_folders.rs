//! Dependency folders in a copy. A check must test the change, and never the user's own code.

use std::os::unix::fs::symlink;

use crate::support::*;

async fn exit_code_of(project: &Project, level: Level, turn: Answer, check: &str) -> i32 {
    let model = Model::playing([("solo", vec![turn])]).await;
    let mut command = project.command(&["run", ".", "g", "--dry-run", "--check", check, "--llm-url", &model.url]);
    let done = output(level.of(with_toolchains(&mut command))).await;
    println!("{level:?}: {done}");
    done.code
}

fn sharing(level: Level, folder: &str) -> Project {
    let share = if level == Level::Namespaces { "" } else { folder };
    let header = format!("workspaces: {{repo: {{path: repo, share: [{share}]}}}}\nlimits: {{revisions: 0}}");
    Project::new(&header).agent("solo", ALL_TOOLS).file("repo/.gitignore", format!("{folder}\n"))
}

#[tokio::test]
async fn an_editable_install_leads_into_the_copy_at_every_level() {
    for (level, by_finder) in LEVELS.into_iter().flat_map(|level| [(level, false), (level, true)]) {
        let project = sharing(level, ".venv").file("repo/src/app.py", "value = 1\n");
        output(
            with_toolchains(&mut isolated("python3"))
                .args(["-m", "venv", "--without-pip"])
                .arg(project.path("repo/.venv")),
        )
        .await;
        let packages =
            project.entries_in("repo/.venv/lib").into_iter().find(|path| path.ends_with("site-packages")).unwrap();
        let source = project.path("repo/src");
        let finder = format!(
            "import sys, importlib.util as u; sys.meta_path.append(type('F', (), {{'find_spec': staticmethod(lambda name, *_, u=u: \
             u.spec_from_file_location(name, {:?}) if name == 'app' else None)}}))\n",
            source.join("app.py")
        );
        std::fs::write(packages.join("app.pth"), if by_finder { finder } else { source.display().to_string() })
            .unwrap();

        let check = |value| format!(".venv/bin/python -c 'import app; assert app.value == {value}'");
        assert_eq!(exit_code_of(&project, level, calls([edit("src/app.py", "1", "2")]), &check(2)).await, 0);
        assert_eq!(exit_code_of(&project, level, calls([edit("src/app.py", "1", "(")]), &check(1)).await, 1);
        assert_eq!(exit_code_of(&project, level, calls([shell("rm src/app.py")]), &check(1)).await, 1);
        let deaf = check(2).replace(" -c", " -I -c");
        assert_eq!(exit_code_of(&project, level, calls([edit("src/app.py", "1", "2")]), &deaf).await, 0);
    }
}

#[tokio::test]
async fn a_workspace_link_leads_into_the_copy_at_every_level_also_through_another_package() {
    for level in LEVELS {
        let project = sharing(level, "node_modules").file("repo/packages/lib/index.js", "exports.value = 1;\n");
        project.write("repo/node_modules/outer/index.js", "module.exports = require('lib');\n");
        symlink("../packages/lib", project.path("repo/node_modules/lib")).unwrap();

        let check = |value| format!("node -e 'process.exit(require(\"outer\").value === {value} ? 0 : 1)'");
        assert_eq!(exit_code_of(&project, level, calls([edit("packages/lib/index.js", "1", "2")]), &check(2)).await, 0);
        assert_eq!(exit_code_of(&project, level, calls([edit("packages/lib/index.js", "1", "(")]), &check(1)).await, 1);
    }
}

#[tokio::test]
async fn what_a_thread_writes_there_stays_with_it_over_a_restart_and_a_check_gets_the_folder_fresh() {
    let project =
        Project::coder("").file("repo/.gitignore", "node_modules/\n").file("repo/web/node_modules/lib", "theirs\n");
    let gate = Gate::default();
    let turns = vec![
        calls([shell("echo mine > web/node_modules/lib; echo two > a.txt"), read("web/node_modules/lib")]),
        calls([shell("cat web/node_modules/lib")]).until(&gate),
    ];
    let model = Model::playing([("solo", turns)]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(checked(&["grep theirs web/node_modules/lib"])).await.id();
    model.until_asked(|asked| asked.turn() == 2).await;
    server.crash().await;
    gate.open();

    let log = project.serve(&model).await.watch(&id, 0).await.finish().await;
    let told = model.results_of("solo");
    assert!(told[1].contains("only commands see") && told[2] == "mine\n\n[exit code 0]", "{told:?}");
    assert_eq!(log.ended(Outcome::Ok).change.as_ref().unwrap().file_count, 1);
    assert_eq!(project.read("repo/web/node_modules/lib"), "theirs\n");
}

#[tokio::test]
async fn a_cache_may_lie_inside_a_shared_folder() {
    for level in LEVELS {
        let header = "workspaces: {repo: {path: repo, share: [node_modules], caches: [node_modules/.cache]}}";
        let project = Project::new(header).agent("solo", ALL_TOOLS).file("repo/node_modules/lib", "lib\n");
        for count in [1, 2] {
            let told = run_each(
                &project,
                level,
                &["echo x >> node_modules/.cache/runs; cat node_modules/lib node_modules/.cache/runs"],
            )
            .await;
            assert_eq!(told, [format!("lib\n{}\n[exit code 0]", "x\n".repeat(count))], "{level:?}");
        }
        assert!(!project.has("repo/node_modules/.cache"));
    }
}

#[tokio::test]
async fn a_package_store_is_shown_without_the_credentials_beside_it() {
    let project = Project::coder("").file("repo/Cargo.toml", "").file("home/.cargo/registry/crate", "a crate\n");
    let config = "[source.crates-io]\nreplace-with = 'mine'\n[source.mine]\nregistry = 'sparse+https://example.com/'\n\
        [registries.own]\ntoken = 'secret'\nindex = 'https://secret@example.com/'\n";
    project.write("home/.cargo/config.toml", config);
    for path in ["home/.cargo/credentials.toml", "home/.m2/repository/of_another_kind", "home/.ssh/id"] {
        project.write(path, "secret");
    }
    let look = calls([shell("echo more >> ~/.cargo/registry/crate; find ~ -type f | xargs cat")]);
    let (told, _) = play_turn(&project, look, |server| server.env("HOME", project.path("home"))).await;
    assert!(
        told[0].contains("a crate\nmore") && told[0].contains("sparse+https") && !told[0].contains("secret"),
        "{told:?}"
    );
    assert_eq!(project.read("home/.cargo/registry/crate"), "a crate\n");
}

#[tokio::test]
async fn an_absolute_link_into_the_workspace_leads_into_a_checks_copy() {
    for level in LEVELS {
        let project = Project::coder("");
        symlink(project.path("repo/a.txt"), project.path("repo/link")).unwrap();
        assert_eq!(exit_code_of(&project, level, calls([edit("a.txt", "one", "two")]), "grep two link").await, 0);
    }
}

#[tokio::test]
async fn only_the_ignored_part_of_vendor_is_a_dependency_and_a_deleted_package_stays_deleted() {
    let project = Project::coder("")
        .file("repo/.gitignore", "/vendor/bundle\nnode_modules\n")
        .file("repo/vendor/bundle/gem", "gem\n");
    let project = project.file("repo/old/index.js", "").file("repo/old/node_modules/a", "");
    let turn = calls([write("vendor/a.py", ""), shell("cp vendor/bundle/gem vendor/b.py; rm old/index.js")]);
    let model = Model::playing([("solo", vec![turn])]).await;
    project.serve(&model).await.run(checked(&["test ! -e old"])).await.ended(Outcome::Ok);
    assert!(project.has("repo/vendor/a.py") && project.read("repo/vendor/b.py") == "gem\n");
}

#[tokio::test]
async fn a_link_that_a_command_leaves_in_a_cache_leads_nowhere_and_a_cache_can_be_deleted() {
    for level in SANDBOXES {
        let project = Project::new("workspaces: {repo: {path: repo, caches: [a, a/b/c]}}").agent("solo", ALL_TOOLS);
        let project = project.file("repo/x", "").file("outside/c/secret", "the secret");
        let plant = format!("rm -rf a/b; ln -s {} a/b", project.path("outside").display());
        assert!(succeeded(&run_each(&project, level, &[&plant]).await[0]));
        let told = run_each(&project, level, &["cat a/b/c/secret", "rm -rf a"]).await;
        assert!(told[0].ends_with("[exit code 1]") && succeeded(&told[1]), "{told:?}");
    }
}

#[tokio::test]
async fn a_setup_command_may_make_its_own_repository_and_programs_on_the_path_are_still_found() {
    use std::os::unix::fs::PermissionsExt;
    let setup = "git init -q && git add -A && git -c user.name=a -c user.email=a@example.com commit -qm mine";
    let project =
        Project::new(&format!("workspaces: {{repo: {{path: repo, setup: '{setup}'}}}}")).agent("solo", ALL_TOOLS);
    let project = project.file("repo/.gitignore", "bin\n").file("repo/bin/tool", "#!/bin/sh\necho found");
    std::fs::set_permissions(project.path("repo/bin/tool"), PermissionsExt::from_mode(0o755)).unwrap();
    let path = format!("{}:{}", project.path("repo/bin").display(), std::env::var("PATH").unwrap());
    let (told, _) =
        play_turn(&project, calls([shell("tool; git log --format=%s")]), |server| server.env("PATH", path)).await;
    assert_eq!(told, ["found\nmine\n\n[exit code 0]"]);
}

/// Each is installed as its developer would, and then fixed and broken with no workspace settings and no network.
async fn fix_and_break(name: &str) {
    let fixtures = repository().join("tests/projects");
    let cases: Json = std::fs::read_to_string(fixtures.join("cases.json")).unwrap().parse().unwrap();
    let field = |key: &str| cases[name][key].as_str().unwrap();
    let project = Project::new("limits: {revisions: 0}");
    let installed = tokio::process::Command::new(fixtures.join("setup")).arg(name).arg(project.path("repo")).status();
    assert!(installed.await.unwrap().success());

    for (replacement, exit_code, verdict) in
        [("break", 1, "it failed before the change too"), ("fix", 0, "verdict: verified")]
    {
        let model = Model::playing([("", vec![calls([edit(field("path"), field("bug"), field(replacement))])])]).await;
        let mut command = project.command(&["run", ".", "g", "--workspace", "repo", "--check", field("check")]);
        // Not through `output`, whose patience a cold compiler can outlast.
        let done = with_toolchains(&mut command).args(["--llm-url", &model.url]).output().await.unwrap();
        let said = String::from_utf8_lossy(&done.stderr);
        assert!(done.status.code() == Some(exit_code) && said.contains(verdict) && !said.contains("note:"), "{said}");
    }
    assert_eq!(git(&project, &["status", "--short"]).await, format!(" M {}\n", field("path")));
}

macro_rules! projects {
    ($($test:ident: $name:literal,)*) => {$(
        #[tokio::test]
        #[ignore = "installs packages"]
        async fn $test() {
            fix_and_break($name).await;
        }
    )*};
}

projects! {
    python_with_an_editable_install: "python",
    an_npm_monorepo: "npm-monorepo",
    a_node_server_on_loopback: "node-server",
    go_with_httptest: "go",
    maven: "maven",
    cargo_with_a_dependency: "cargo",
}
