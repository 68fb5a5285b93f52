//! Git in a copy, and what the user's git says is part of a workspace.

use crate::support::*;

/// Two commits, a branch and a stash that hold secrets, a remote with a token, and an edit that is not committed.
async fn with_history(settings: &str) -> Project {
    let project = Project::new(&format!("workspaces: {{repo: {{path: repo{settings}}}}}")).agent("solo", ALL_TOOLS);
    for (content, message) in [("one\n", "first"), ("one\ntwo\n", "second")] {
        project.write("repo/a.txt", content);
        commit_all(&project, "repo", message).await;
    }
    git(&project, &["checkout", "-qb", "other"]).await;
    project.write("repo/b.txt", "secret of a branch");
    commit_all(&project, "repo", "hidden").await;
    git(&project, &["checkout", "-q", "-"]).await;
    project.write("repo/a.txt", "secret of a stash");
    git(&project, &["stash", "-q"]).await;
    git(&project, &["remote", "add", "origin", "https://secret@example.com/repo"]).await;
    project.file("repo/c.txt", "not committed\n")
}

#[tokio::test]
async fn git_sees_the_base_and_the_ancestors_of_head_and_nothing_done_there_reaches_the_user() {
    for level in LEVELS {
        let project = with_history(", history: true").await;
        let before = project.bytes_in("repo/.git");
        let told = run_each(
            &project,
            level,
            &[
                "git status --short; git log --format=%s",
                "echo three >> a.txt; git status --short; git diff | tail -1",
                "git blame -s a.txt | cut -c1; git show HEAD~2:a.txt",
                "git cat-file --batch-all-objects --batch; git config --list; git for-each-ref; git fsck",
                "git stash -q; git stash list | wc -l; git commit -qm mine --allow-empty; git branch new; git gc -q",
            ],
        )
        .await;
        assert_eq!(told[0], "The files as this work began\nsecond\nfirst\n\n[exit code 0]", "{level:?}");
        assert_eq!(told[1], " M a.txt\n+three\n\n[exit code 0]");
        assert!(told[2].starts_with("^\n") && told[2].ends_with("0\none\n\n[exit code 0]"), "{told:?}");
        assert!(!told[3].contains("secret") && succeeded(&told[3]), "{}", told[3]);
        assert_eq!(told[4], "1\n\n[exit code 0]");
        assert!(project.bytes_in("repo/.git") == before && project.read("repo/a.txt") == "one\ntwo\n");
    }
}

#[tokio::test]
async fn history_is_off_for_serve_and_on_for_run_and_follows_a_shallow_clone() {
    let project = with_history("").await;
    assert_eq!(run_each(&project, Level::Namespaces, &["git rev-list --count HEAD"]).await, ["1\n\n[exit code 0]"]);

    git_in(
        &project,
        "",
        &["clone", "-q", "--depth", "1", &format!("file://{}", project.path("repo").display()), "clone"],
    )
    .await;
    for (folder, log) in [("repo", "The files as this work began\nsecond\nfirst\n"), ("clone", "second\n")] {
        let model = Model::playing([("solo", vec![calls([shell("git log --format=%s")])])]).await;
        project.tenter(&["run", ".", "g", "--workspace", folder, "--llm-url", &model.url]).await;
        assert_eq!(model.results_of("solo"), [format!("{log}\n[exit code 0]")]);
    }
}

#[tokio::test]
async fn a_partial_clone_that_lacks_the_content_of_an_edit_still_gives_git_the_whole_base() {
    let project = with_history("").await;
    git(&project, &["config", "uploadpack.allowFilter", "true"]).await;
    let origin = format!("file://{}", project.path("repo").display());
    git_in(&project, "", &["clone", "-q", "--filter=blob:none", &origin, "clone"]).await;
    project.write("clone/a.txt", "one\n");
    let model = Model::playing([("solo", vec![calls([shell("git show HEAD:a.txt")])])]).await;
    project.tenter(&["run", ".", "g", "--workspace", "clone", "--llm-url", &model.url]).await;
    assert_eq!(model.results_of("solo"), ["one\n\n[exit code 0]"]);
}

#[tokio::test]
async fn no_tool_finds_the_project_that_holds_the_data_folder() {
    for level in LEVELS {
        let project = Project::coder("").file(".cargo/config.toml", "not = [valid").file("mine.txt", "committed");
        commit_all(&project, "", "all").await;
        project.write("mine.txt", "my own work");
        let above = "d=$PWD; while [ $d != / ]; do d=$(dirname $d); test ! -e $d/.cargo/config.toml || exit 1; done";
        let told = run_each(&project, level, &["git stash", "rm -rf .git; git stash", above]).await;
        assert!(told[1].contains("not a git repository") && succeeded(&told[2]), "{level:?}: {told:?}");
        assert_eq!(project.read("mine.txt"), "my own work");
    }
}

#[tokio::test]
async fn rules_from_above_and_the_global_file_hold_but_for_one_that_ignores_the_workspace() {
    let project = Project::coder("").file(".gitignore", "repo/\n/repo/*\n.env\n/repo/local/\n");
    for path in ["repo/.env", "repo/local/key", "repo/deep/a.pem", "repo/deep/local/kept"] {
        project.write(path, "x");
    }
    git_in(&project, "", &["init", "-q"]).await;
    let list = || calls([("list_files", json!({}))]);
    for (file, content) in
        [("home/.config/git/ignore", "*.pem\n"), ("home/.gitconfig", "[core]\nexcludesFile = ~/mine\n")]
    {
        let home = Project::empty().file(file, content).file("home/mine", "\u{feff}*.pem\r\n");
        let (told, _) = play_turn(&project, list(), |server| server.env("HOME", home.path("home"))).await;
        assert_eq!(told, ["a.txt\ndeep/local/kept"], "{file}");
    }
}

#[tokio::test]
async fn a_tracked_file_that_is_ignored_is_searched_and_merged_in_a_worktree_a_subfolder_and_a_submodule() {
    for (top, inside) in [("main", ""), ("", "repo/"), ("repo/part", "")] {
        let project = Project::coder("");
        let source = if top == "main" {
            "main/"
        } else if top.is_empty() {
            "repo/"
        } else {
            "repo/part/"
        };
        project.write(&format!("{source}.gitignore"), "dist/\n");
        project.write(&format!("{source}dist/x.js"), "old\n");
        git_in(&project, top, &["init", "-q"]).await;
        git_in(&project, top, &["add", "-f", &format!("{inside}dist/x.js"), &format!("{inside}.gitignore")]).await;
        git_in(&project, top, &["commit", "-qm", "first"]).await;
        if top == "main" {
            std::fs::remove_dir_all(project.path("repo")).unwrap();
            git_in(&project, top, &["worktree", "add", "-q", "../repo"]).await;
        }
        let path = if top == "repo/part" { "part/dist/x.js" } else { "dist/x.js" };
        let turn = calls([("grep", json!({"pattern": "old"})), write(path, "new\n")]);
        let (told, _) = play_turn(&project, turn, |server| server).await;
        assert_eq!(told, [format!("{path}:1:old"), format!("Wrote 4 bytes to {path}.")]);
        assert_eq!(project.read(&format!("repo/{path}")), "new\n");
    }
}

#[tokio::test]
async fn the_model_and_the_user_are_told_of_a_new_file_at_an_ignored_path() {
    let project = Project::coder("").file("repo/.gitignore", "lib/\n*.gen\n__pycache__/\n");
    let turn = calls([
        write("lib/a.py", ""),
        write("lib/b.py", ""),
        shell("touch c.gen gone.gen; mkdir __pycache__; touch __pycache__/a"),
        shell("rm gone.gen; echo import lib > main.py"),
    ]);
    let (told, log) = play_turn(&project, turn, |server| server).await;
    for (told, path) in told.iter().zip(["`lib`", "`lib/b.py`", "`c.gen`"]) {
        assert!(told.contains(&format!("{path} is ignored")), "{told}");
    }
    assert_eq!(told[3], "[exit code 0]");
    assert_eq!(
        log.result().notes,
        ["left out of the change: `c.gen` is ignored; `lib` is ignored; `lib/b.py` is ignored"]
    );
}
