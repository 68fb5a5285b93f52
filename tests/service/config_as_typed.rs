//! Configs as editors save them and as people type them.

use crate::support::*;

#[tokio::test]
async fn a_header_with_a_second_suffix_is_an_error_since_its_policy_would_not_hold() {
    let project = Project::empty().agent("solo", "kind: llm").file("fabric.md.txt", "---\npolicy: {tools: []}\n---\n");
    let run = project.tenter(&["run", ".", "go"]).await;
    assert!(
        run.code != 0 && run.err.contains("error[misnamed_file]") && run.err.contains("rename it to fabric.md"),
        "{run}"
    );
    project.write("fabric.md", "---\n---\n");
    assert_eq!(project.tenter(&["agents", "."]).await.err, "", "beside the real one, it is a copy");
}

#[tokio::test]
async fn any_other_file_with_a_second_suffix_is_named() {
    for path in [
        "agents/b/AGENT.md.txt",
        "agents/b/AGENT.md.md",
        "agents/b.md.txt",
        "skills/b/SKILL.md.txt",
        "schemas/B.json.txt",
    ] {
        let listed = Project::solo("").file(path, "---\nkind: llm\n---\nHi").tenter(&["agents", "."]).await;
        assert!(listed.code == 0 && listed.out.lines().count() == 1, "{listed}");
        assert!(listed.err.contains("warning[misnamed_file]") && listed.err.contains(path), "{listed}");
    }
}

#[tokio::test]
async fn a_tab_or_a_no_break_space_is_named_with_its_line() {
    for (header, cause) in [
        ("llm:\n\tmodel: m", "indented with a tab"),
        ("llm:\n  \tmodel: m\n  temperature: 0", "indented with a tab"),
        ("llm:\n\u{a0}\u{a0}model: m", "no-break space"),
        ("llm:\n  model:\u{a0}m", "no-break space"),
        ("llm:\n  model:\u{a0}m\n  temperature: 0", "no-break space"),
        ("root: solo\nbudget:\u{a0}{max_depth: 1}", "no-break space"),
    ] {
        let listed = Project::solo(header).tenter(&["agents", "."]).await;
        assert!(
            listed.code == 1 && listed.err.contains(cause) && listed.err.contains("fabric.md:3:"),
            "{header:?}: {listed}"
        );
    }
}

#[tokio::test]
async fn curly_quotes_around_a_value_are_quotes() {
    let model = Model::start(|_| text("done")).await;
    for written in ["“big-1”", "‘big-1’", "big-1\u{a0}"] {
        let run = Project::solo(&format!("llm: {{model: {written}}}"))
            .tenter(&["run", ".", "go", "--llm-url", &model.url])
            .await;
        assert!(run.code == 0 && model.asked().pop().unwrap().body["model"] == "big-1", "{run}");
    }
}

#[tokio::test]
async fn a_config_in_utf16_loads() {
    let saved = "\u{feff}---\r\nkind: llm\r\ndescription: Größe\r\n---\r\n".encode_utf16().flat_map(u16::to_le_bytes);
    let project = Project::empty().file("agents/solo/AGENT.md", saved.collect::<Vec<u8>>());
    assert_eq!(project.tenter(&["agents", "."]).await.out, "solo  llm  Größe\n");
}

#[tokio::test]
async fn numbers_and_booleans_may_be_written_as_in_yaml_1_1() {
    let project = Project::team("budget: {max_tokens: 1_000_000}", "synthesize: n", &["a"]);
    let model = Model::start(|asked| if asked.is_plan() { plan(&["x a"]) } else { text("done") }).await;
    let log = project.serve(&model).await.run(goal("go")).await;
    let Some(Kind::Spawned(root)) = &log.0[0].kind else { panic!("{:?}", log.0[0]) };
    assert_eq!(root.budget.unwrap().max_tokens, Some(1_000_000));
    assert_eq!(model.asked_by("lead").len(), 1, "there is no synthesis");
}

#[tokio::test]
async fn a_placeholder_may_have_a_conversion_and_a_format() {
    let ports = "runtime: prompt\ninputs: {text: {type: text}}\nparams: {share: {description: x, default: 0.25}}";
    let project = Project::new("skill_dirs: [skills]")
        .agent("solo", "kind: pipeline\npipeline: all")
        .skill("quote", ports, "## Instructions\nCut {inputs.text!r} to {params.share:.0%}.")
        .skill("all", "kind: pipeline\ninputs: {text: {type: text}}\nsteps: [{id: a, component: quote}]", "");
    let model = Model::start(|_| text("done")).await;
    project.serve(&model).await.run(with_input("text", text_value("a\nb"))).await.ended(Outcome::Ok);
    assert!(model.asked()[0].holds(r"Cut 'a\nb' to 25%."), "{:?}", model.asked()[0].body);
}

#[tokio::test]
async fn json_that_is_no_schema_is_an_error_only_if_an_agent_names_it() {
    let project = Project::solo("").file("schemas/example.json", "[1, 2]");
    let unused = project.tenter(&["agents", "."]).await;
    assert!(unused.code == 0 && unused.err.contains("warning[invalid_schema]"), "{unused}");
    let used = project.agent("solo", "kind: llm\noutput_schema: example").tenter(&["agents", "."]).await;
    assert!(used.code == 1 && used.err.contains("error[invalid_schema]"), "{used}");
}

#[tokio::test]
async fn no_suggestion_names_the_hosts_reviewer() {
    for frontmatter in
        ["kind: llm\noutput_schema: review", "kind: llm\noutput_schema: Zzz", "kind: supervisor\nsub_agents: [review]"]
    {
        let linted = Project::new("")
            .agent("solo", frontmatter)
            .file("agents/b.md", "---\n---\nAsk `_review`.")
            .tenter(&["lint", "."])
            .await;
        assert!(linted.code == 1 && !linted.out.contains("@review"), "{linted}");
    }
}

#[tokio::test]
async fn a_variable_may_have_a_default() {
    let project = Project::solo("llm:\n  model: ${NAME:-small}");
    let model = Model::start(|_| text("done")).await;
    for (value, expected) in [("", "small"), ("large", "large")] {
        let run = output(project.command(&["run", ".", "go", "--llm-url", &model.url]).env("NAME", value)).await;
        assert!(run.code == 0 && model.asked().pop().unwrap().body["model"] == expected, "{run}");
    }
}
