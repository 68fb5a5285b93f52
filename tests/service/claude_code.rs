//! Agents and skills in Claude Code's format.

use crate::support::*;

fn agent(project: Project, file: &str, frontmatter: &str, name: &str) -> Project {
    project
        .file(&format!(".claude/agents/{file}.md"), format!("---\nname: {name}\n{frontmatter}\n---\n\nI am {name}.\n"))
}

#[tokio::test]
async fn the_shapes_of_public_collections_load() {
    let examples =
        r#"description: Use this agent when: code is done.\n\n<example>\nContext: A fix.\nuser: "Look"\n</example>"#;
    let shapes = [
        "description: Plain\ntools: Read, Grep, Glob, Bash\nmodel: sonnet",
        "description: A list\ntools:\n  - Read\n  - WebFetch\n  - mcp__github__create_issue\nmodel: inherit",
        "description: \"Quoted: yes\"\ntools: [\"Read\", \"MultiEdit\"]\ncolor: blue\ncategory: quality",
        "description: |\n  A block.\n  Examples:\n  - one\ndisallowedTools: Write, Edit\npermissionMode: plan\nmaxTurns: 20",
        examples,
        "description: Runs over lines. Examples:\n\n<example>\nContext: A fix is in.\nuser: \"Look at it\"\n</example>\ncolor: red\ntools: Read",
    ];
    let mut project = Project::empty().file(".claude/agents/README.md", "# Agents").file(".claude/settings.json", "{}");
    for (i, shape) in shapes.iter().enumerate() {
        project = agent(project, &format!("group/file{i}"), shape, &format!("agent-{i}"));
    }
    project.write(
        ".claude/agents/saved.md",
        format!("\u{feff}---\nname: saved\n{examples}\n---\nBody\n").replace('\n', "\r\n"),
    );
    let done = project.tenter(&["agents", ".claude"]).await;

    assert_eq!(done.code, 0, "{done}");
    assert!(done.out.starts_with("default") && done.out.contains("agent-5") && done.out.contains("saved"), "{done}");
    assert!(done.err.contains("no tool like `WebFetch`") && done.err.contains("`color` has no effect"), "{done}");
}

#[tokio::test]
async fn a_restriction_that_cannot_be_honoured_is_an_error() {
    for restriction in [
        "tools: Bash(git status:*)",
        "hooks: {PreToolUse: []}",
        "permissionMode: dontAsk",
        "allowed-tools: Read",
        "tools: 3",
    ] {
        let done = agent(Project::empty(), "a", &format!("description: d\n{restriction}"), "a")
            .tenter(&["agents", ".claude"])
            .await;
        assert!(done.code == 1 && done.err.contains("a.md:4"), "{done}");
    }
}

#[tokio::test]
async fn a_tree_of_them_runs_within_their_tool_lists_and_loads_plain_skills() {
    let project = agent(Project::empty(), "one", "description: Reads\ntools: Read, Skill\nmodel: opus", "code-reader");
    let project =
        agent(project, "two", "description: Writes\ndisallowedTools: Bash", "code-writer").file("repo/a.txt", "one");
    let project =
        project.file(".claude/skills/tone/SKILL.md", "---\nname: tone\ndescription: How to sound\n---\nBe brief.");
    let model = Model::playing([
        ("", vec![calls(["code-reader", "code-writer"].map(delegate)), calls([accept("code-writer")])]),
        ("code-reader", vec![calls([write("no.txt", ""), ("load_skill", json!({"name": "tone"}))])]),
        ("code-writer", vec![calls([shell("touch no.txt"), write("yes.txt", "")])]),
    ])
    .await;
    let done = project.tenter(&["run", ".claude", "g", "--workspace", "repo", "--llm-url", &model.url]).await;

    assert!(done.code == 0 && project.has("repo/yes.txt") && !project.has("repo/no.txt"), "{done}");
    let reader = model.asked_by("code-reader").remove(0);
    assert_eq!(reader.offered(), ["read_file", "read_value", "load_skill"]);
    assert!(reader.body["tools"].to_string().contains("tone: How to sound") && reader.body["model"] != "opus");
    assert_eq!(model.results_of("code-reader")[1], "Be brief.");
}

#[tokio::test]
async fn an_agent_with_a_dot_or_a_space_in_its_name_can_be_delegated_to() {
    let project = agent(Project::empty(), "php", "description: PHP\npermissionMode: manual", "php-8.3-expert");
    let project = agent(project, "front", "description: Pages\ndisallowedTools: Bash(git push *)", "Front End");
    let model = Model::playing([("", vec![calls(["php-8.3-expert", "Front-End"].map(delegate))])]).await;
    let done = project
        .file("repo/a", "")
        .tenter(&["run", ".claude", "g", "--workspace", "repo", "--llm-url", &model.url])
        .await;

    assert!(done.code == 0 && done.err.contains("default/php-8.3-expert"), "{done}");
    let front = model.asked().into_iter().find(|asked| asked.holds("I am Front End")).unwrap();
    assert!(front.offered().contains(&"grep") && !front.offered().contains(&"shell"));
}

#[tokio::test]
async fn a_folder_of_only_skills_loads_and_every_field_of_theirs_is_optional() {
    let project = Project::empty()
        .file(".claude/skills/bare/SKILL.md", "# Explain a diff\n\nGo hunk by hunk.")
        .file(
            ".claude/skills/hinted/SKILL.md",
            "---\nargument-hint: [file] [format]\n---\nConvert a file.\n\nCarefully.",
        )
        .file(
            ".claude/skills/sorted/SKILL.md",
            "---\ndescription: [beta] Sorts\nwhen_to_use: For lists.\ndomain: data\n---\nSort.",
        );
    let model = Model::playing([("", vec![calls([("load_skill", json!({"name": "bare"}))])])]).await;
    let listed = project.tenter(&["agents", ".claude"]).await;
    let done = project.tenter(&["run", ".claude", "g", "--llm-url", &model.url]).await;

    assert!(listed.code == 0 && listed.err.is_empty() && done.code == 0, "{listed}\n{done}");
    let tools = model.asked()[0].body["tools"].to_string();
    for listed in ["bare: Explain a diff", "hinted: Convert a file.", "sorted: [beta] Sorts For lists."] {
        assert!(tools.contains(listed), "{listed} in {tools}");
    }
    assert_eq!(model.results_of(""), ["# Explain a diff\n\nGo hunk by hunk."]);
}

fn with_two_bad_files() -> Project {
    let project = agent(Project::empty(), "guarded", "description: d\nhooks: {PreToolUse: []}", "guarded");
    let project = project.file(".claude/skills/torn/SKILL.md", "---\nname: [torn\n---\nBody");
    (0..12).fold(project, |project, i| {
        agent(project, &format!("a{i}"), "color: red\ntools: Read, WebFetch", &format!("a{i}"))
    })
}

#[tokio::test]
async fn a_file_that_cannot_be_honoured_is_left_out_and_a_run_says_so_in_one_line() {
    let model = Model::start(|_| text("done")).await;
    let done = with_two_bad_files().tenter(&["run", ".claude", "g", "--llm-url", &model.url]).await;

    let warnings: Vec<&str> = done.err.lines().filter(|line| line.contains("warning")).collect();
    let expected = "warning: Claude Code files: left out: `guarded`, `torn`; 24 settings with no effect here. `tenter lint` has the details.";
    assert!(done.code == 0 && warnings == [expected], "{done}");
    assert!(
        model.asked()[0].body.to_string().contains("a11") && !model.asked()[0].body.to_string().contains("guarded")
    );
}

#[tokio::test]
async fn such_a_file_is_an_error_for_lint_and_where_its_agent_is_needed() {
    let linted = with_two_bad_files().tenter(&["lint", ".claude"]).await;
    assert!(linted.code == 1 && linted.out.contains("error[unsupported_restriction]"), "{linted}");
    for project in [
        with_two_bad_files().file(".claude/fabric.md", "---\nroot: guarded\n---\n"),
        agent(with_two_bad_files(), "own", "tools: Bash(ls:*)", "worker"),
    ] {
        let listed = project.tenter(&["agents", ".claude"]).await;
        assert!(listed.code == 1 && listed.err.contains("error[unsupported_restriction]"), "{listed}");
    }
}

#[tokio::test]
async fn a_restriction_that_is_mistyped_never_gives_more_rights() {
    let model = Model::start(|_| text("done")).await;
    for (frontmatter, loads) in [
        ("description: d\n  tools: Read", false),
        ("argument-hint: [a] [b]\n  tools: Read", false),
        ("permission-mode: plan", false),
        ("disallowedTools: Bash(echo :-(), Write", false),
        ("disallowedTools: “Write”, “Bash”", false),
        ("description: d\n\"tools\": Read", true),
        ("disallowedTools: Write Edit, Bash", true),
        ("disallowedTools: Write Bash (rm *)", true),
        ("tools: *\ndisallowedTools: Write", true),
    ] {
        let project = agent(Project::empty(), "a", frontmatter, "a").file("repo/a", "");
        let done = project
            .tenter(&["run", ".claude", "g", "--profile", "a", "--workspace", "repo", "--llm-url", &model.url])
            .await;
        assert_eq!(done.code == 0, loads, "{frontmatter}: {done}");
    }
    assert!(
        model
            .asked()
            .iter()
            .all(|asked| asked.offered().contains(&"read_file") && !asked.offered().contains(&"write_file"))
    );
}

#[tokio::test]
async fn one_that_is_called_agent_md_loads_with_the_others_in_its_folder() {
    let project = agent(Project::empty(), "planning/agent", "description: Plans", "goal-planner");
    let listed = agent(project, "planning/other", "description: Helps", "helper").tenter(&["agents", ".claude"]).await;
    assert!(listed.code == 0 && listed.out.contains("goal-planner") && listed.out.contains("helper"), "{listed}");
}
