//! Every problem that a config can have is reported with its code, at its place, and alone.
//!
//! In these files `§` marks where a caret must point, and is taken out before they are read.

use regex::Regex;

use crate::support::*;

const AGENT: &str = "agents/solo/AGENT.md";
const SKILL: &str = "skills/mine/SKILL.md";

/// `code path:line:column` for each problem printed.
fn reported(printed: &str) -> Vec<String> {
    let problem = Regex::new(r"(?m)^(?:error|warning)\[(\w+)\].*(?:\n.*)*?\n *--> (?:\./)?(.+)$").unwrap();
    problem.captures_iter(printed).map(|found| format!("{} {}", &found[1], &found[2])).collect()
}

fn base() -> Project {
    Project::solo("skill_dirs: [skills]")
        .agent("other", "kind: llm")
        .file("skills/.keep", "")
        .file("schemas/Known.json", "{}")
}

/// Writes `marked`, and returns the place of its mark.
fn write_marked(project: &Project, path: &str, marked: &str) -> String {
    project.write(path, marked.replace('§', ""));
    let before = marked.split_once('§').expect("a mark").0;
    format!("{path}:{}:{}", before.matches('\n').count() + 1, before.rsplit('\n').next().unwrap().chars().count() + 1)
}

async fn check(command: &str, path: &str, cases: impl IntoIterator<Item = (&'static str, String)>) {
    let mut wrong = Vec::new();
    for (code, marked) in cases {
        let project = base();
        let expected = format!("{code} {}", write_marked(&project, path, &marked));
        let run = project.tenter(&[command, "."]).await;
        let printed = run.out.clone() + &run.err;
        if reported(&printed) != [expected.clone()] || run.code != i32::from(printed.contains("error[")) {
            wrong.push(format!("expected {expected} in\n{marked:.600}\n{run}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n\n=====\n"));
}

fn framed(frontmatter: &str) -> String {
    format!("---\n{frontmatter}\n---\nSome instructions.\n")
}

fn skill(frontmatter: &str, body: &str) -> String {
    format!(
        "---\nname: mine\nversion: 1.0.0\ndescription: Does something when it is asked to\n{frontmatter}\n---\n{body}"
    )
}

#[tokio::test]
async fn frontmatter_that_cannot_be_read_is_an_error_and_never_defaults() {
    let bomb: String =
        (1..10).map(|n| format!("  a{n}: &a{n} [{}]\n", vec![format!("*a{}", n - 1); 10].join(","))).collect();
    let cases = [
        ("missing_frontmatter", "§kind: llm\n".to_owned()),
        ("missing_frontmatter", "§---\nkind: llm\nNo closing line.\n".to_owned()),
        ("yaml_error", framed("kind: llm\nmodel: a§: b")),
        ("yaml_error", framed("kind: llm\nmodel: §\"open\nrole: x")),
        ("yaml_error", framed("kind: llm\nrole: a§\u{1}b")),
        ("extra_forbidden", framed("kind: llm\nrole: \"a\nb\"\n§modle: x")),
        ("float_parsing", framed("kind: llm\ntemperature: §.nan")),
        ("not_a_mapping", "§---\n- a list\n---\n".to_owned()),
        ("duplicate_key", framed("kind: llm\n§kind: llm")),
        ("too_deep", framed(&format!("kind: llm\noptions: {}§{}", "[".repeat(63), "[".repeat(100) + &"]".repeat(163)))),
        ("too_large", format!("§{}", framed(&"# padding\n".repeat(500_000)))),
    ];
    check("agents", AGENT, cases).await;

    for (code, content) in [
        ("too_large", framed(&format!("kind: llm\noptions:\n  a0: &a0 x\n{bomb}"))),
        ("too_deep", framed(&"[".repeat(1_000_000))),
    ] {
        let run = base().file(AGENT, content).tenter(&["agents", "."]).await;
        assert!(reported(&run.err)[0].starts_with(code) && run.err.len() < 2000, "{:.3000}", run.to_string());
    }
    assert_eq!(
        reported(&base().file(AGENT, b"---\nrole: caf\xe9\n---\n").tenter(&["agents", "."]).await.err),
        [format!("unreadable {AGENT}:1:1")]
    );
}

#[tokio::test]
async fn line_ends_a_byte_order_mark_and_an_unquoted_colon_are_no_error_alone_or_together() {
    let description = "Use when: it's urgent. Example: <a>b: c</a>";
    for variant in 0..16 {
        let written = if variant & 1 == 0 {
            format!("\"{description}\"")
        } else {
            description.replace(" Example", "\n  Example")
        };
        let mut file = format!(
            "{}---\nkind: llm\ndescription: {written}\nbudget: {{max_llm_calls: \"0\"}}\n---\nBody\n",
            if variant & 2 == 0 { "" } else { "\n" }
        );
        file = if variant & 4 == 0 { file } else { file.replace('\n', "\r\n") };
        file = if variant & 8 == 0 { file } else { format!("\u{feff}{file}") };
        let project = Project::new("").file(AGENT, &file);
        let listed = project.tenter(&["agents", "."]).await;
        let run = project.tenter(&["run", ".", "go"]).await;
        assert!(listed.code == 0 && listed.out.contains(description), "{file:?}: {listed}");
        assert!(run.err.contains("budget.max_llm_calls of solo is 0"), "the frontmatter is enforced: {file:?}: {run}");
    }
}

#[tokio::test]
async fn a_description_with_a_colon_is_text_however_it_starts() {
    for (written, read) in [
        ("\n  Use when: it is late", "Use when: it is late"),
        (" \"Fast\" mode: be brief", "\"Fast\" mode: be brief"),
        (" [beta] Use when: late", "[beta] Use when: late"),
        (" One: first\n\n  Two: second", "One: first Two: second"),
    ] {
        let project = Project::new("").file(AGENT, framed(&format!("description:{written}\nkind: llm")));
        assert_eq!(project.tenter(&["agents", "."]).await.out, format!("solo  llm  {read}\n"));
    }
}

#[tokio::test]
async fn one_mistake_neither_hides_another_nor_echoes() {
    let steps = "kind: pipeline\ninputs: {text: {}}\nsteps: [{id: a, component: text_stat}, {id: b, component: keywords, parms: {}}]";
    let prompt = skill("runtime: prompt\nparams: {n: {descripton: x}}", "## Instructions\n{params.n} {inputs.txet}");
    for (path, content, codes) in [
        (SKILL, skill(steps, ""), &["unknown_component", "extra_forbidden"][..]),
        (SKILL, prompt, &["extra_forbidden", "unknown_placeholder"]),
        (SKILL, skill("inputs: {text: {}}\nsteps: [{id: a, component: keywords}]", ""), &["missing"]),
        (SKILL, skill("runtme: prompt\nprompt: {}", ""), &["extra_forbidden"]),
        ("fabric.md", framed("skill_dirs: [skils]"), &["missing_skill_dir"]),
    ] {
        let run =
            base().agent("solo", "kind: pipeline\npipeline: mine").file(path, content).tenter(&["agents", "."]).await;
        let found = reported(&run.err);
        let about_it = found.iter().filter(|problem| path != SKILL || problem.contains(SKILL));
        assert_eq!(about_it.map(|problem| problem.split(' ').next().unwrap()).collect::<Vec<_>>(), codes, "{run}");
    }
    check("agents", "agents/flat.md", [("not_an_agent", "§Some text".to_owned())]).await;
}

#[tokio::test]
async fn problems_in_fabric_md() {
    let cases = [
        ("extra_forbidden", "§budgets: {}"),
        ("extra_forbidden", "budget: {§max_dept: 3}"),
        ("extra_forbidden", "llm: {§modle: x}"),
        ("agents_in_header", "§agents: {a: {kind: llm}}"),
        ("missing_skill_dir", "skill_dirs: [skills, §absent]"),
        ("missing_file", "llm: {script: §absent.yaml}"),
        ("unset_variable", "llm:\n  model: §${NOT_SET}"),
        ("unknown_agent", "root: §sollo"),
        ("greater_than_equal", "budget: {max_parallel: §0}"),
        ("less_than_equal", "budget: {max_depth: §21}"),
        ("greater_than", "limits: {stall_s: §0}"),
        ("int_parsing", "budget: {max_llm_calls: §many}"),
        ("float_parsing", "llm: {temperature: §warm}"),
        ("bool_parsing", "llm: {json_mode: §maybe}"),
        ("string_type", "root: §7"),
        ("list_type", "skill_dirs: §skills"),
        ("dict_type", "budget: §5"),
        ("literal_error", "llm: {pydantic_ai_output_mode: §tools}"),
    ];
    check("agents", "fabric.md", cases.map(|(code, frontmatter)| (code, framed(frontmatter)))).await;
}

#[tokio::test]
async fn problems_in_an_agent() {
    let cases = [
        ("extra_forbidden", "§knid: llm"),
        ("extra_forbidden", "kind: supervisor\n§sub_agent: [other]"),
        ("extra_forbidden", "kind: llm\noptions: {§check_grouding: yes}"),
        ("derived_field", "kind: llm\n§instructions: no"),
        ("name_mismatch", "name: §sollo\nkind: llm"),
        ("unknown_kind", "kind: §lmm"),
        ("unknown_backend", "kind: llm\nbackend: §rules"),
        ("unknown_backend", "kind: llm\nfallback: §other"),
        ("backend_unavailable", "kind: planner\nbackend: §dspy"),
        ("sub_agents_not_allowed", "kind: llm\n§sub_agents: [other]"),
        ("self_reference", "kind: supervisor\nsub_agents: [other, §solo]"),
        ("unknown_agent", "kind: supervisor\nsub_agents:\n  - other\n  - §othre"),
        ("duplicate", "kind: supervisor\nsub_agents: [other, §other]"),
        ("unknown_pipeline", "kind: pipeline\npipeline: §text_stats"),
        ("unknown_function", "kind: function\nfunction: §colect"),
        ("unknown_schema", "kind: llm\noutput_schema: §known"),
        ("unknown_domain", "kind: planner\ndomains: [text, §txet]"),
        ("extra_forbidden", "kind: pipeline\npipeline: document_digest\noptions: {params: {§topk: 3}}"),
        ("less_than_equal", "kind: pipeline\npipeline: document_digest\noptions: {params: {top_k: §500}}"),
        ("unused_field", "kind: llm\n§strategy: sequential"),
        ("budget_above_run", "kind: llm\nbudget: {max_parallel: §4}"),
        ("literal_error", "kind: planner\noptions: {fail_policy: §failfast}"),
    ];
    check("agents", AGENT, cases.map(|(code, frontmatter)| (code, framed(frontmatter)))).await;
    let absences = [
        ("missing", "role: x"),
        ("no_sub_agents", "kind: supervisor"),
        ("missing", "kind: pipeline"),
        ("missing", "kind: function"),
    ];
    let absences = absences
        .into_iter()
        .chain([("missing", "kind: planner\nbackend: template")])
        .map(|(code, rest)| (code, format!("§{}", framed(rest))));
    check("agents", AGENT, absences.chain([("value_error", "§---\nkind: llm\n---\n".to_owned())])).await;
    check("agents", "agents/Bad-Name/AGENT.md", [("string_pattern_mismatch", format!("§{}", framed("kind: llm")))])
        .await;
}

#[tokio::test]
async fn problems_with_the_folder_and_the_tree() {
    let over = |child: &str| format!("kind: supervisor\nsub_agents: [{child}]");
    let cycle = Project::new("").agent("a", &over("b")).agent("b", &over("a")).tenter(&["agents", "."]).await;
    assert!(reported(&cycle.err) == ["cycle agents/b/AGENT.md:3:14"] && cycle.err.contains("a -> b -> a"), "{cycle}");
    let deep =
        Project::new("budget: {max_depth: 1}").agent("a", &over("b")).agent("b", &over("c")).agent("c", "kind: llm");
    assert_eq!(reported(&deep.tenter(&["agents", "."]).await.err), ["too_deep agents/a/AGENT.md:3:1"]);
    assert_eq!(reported(&Project::new("").tenter(&["agents", "."]).await.err), ["no_agents agents:1:1"]);

    let legacy = Project::empty().agent("a", "kind: llm").file("fabric.yaml", "root: a");
    for config in [".", "fabric.yaml"] {
        assert_eq!(reported(&legacy.tenter(&["agents", config]).await.err), ["legacy_config fabric.yaml:1:1"]);
    }
    check("agents", "skills/old.yaml", [("legacy_config", "§name: old\nversion: 1.0.0".to_owned())]).await;
    let schemas = [("json_decode", "{\n  \"type\": §object}"), ("invalid_schema", "{\n  \"type\": §\"objcet\"}")];
    check("agents", "schemas/Known.json", schemas.map(|(code, text)| (code, text.to_owned()))).await;
}

#[tokio::test]
async fn problems_in_a_component() {
    let prompt = |frontmatter: &str| skill(&format!("runtime: prompt\n{frontmatter}"), "## Instructions\nDo it.");
    let template = |text: &str| {
        skill(
            "runtime: prompt\ninputs: {text: {}}",
            &format!("## Instructions\n{{{{ok}}}} {{inputs.text}}\nthen {text}"),
        )
    };
    let cases = [
        ("implementation_missing", skill("runtime: §code", "")),
        ("missing_instructions", skill("runtime: §prompt", "```\n## Instructions\nIn a fence.\n```")),
        ("name_mismatch", prompt("").replace("name: mine", "name: §yours")),
        ("string_pattern_mismatch", prompt("").replace("1.0.0", "§'1.0'")),
        ("string_too_short", prompt("").replace("Does something when it is asked to", "§x")),
        ("derived_field", prompt("§guidance: x")),
        ("extra_forbidden", prompt("inputs: {text: {§typ: text}}")),
        ("extra_forbidden", prompt("inputs: {text: {type: text, constraints: {§min_rows: 2}}}")),
        ("missing", prompt("params:\n  §tone: {default: calm}")),
        ("unknown_type", prompt("inputs: {text: {type: §python_source}}")),
        ("invalid_name", prompt("inputs: {§Text: {}}")),
        ("reserved_port", prompt("outputs: {§result: {}}")),
        ("prompt_output_type", prompt("outputs: {rows: {type: §dataframe}}")),
        ("invalid_schema", prompt("params: {n: {description: x, schema: {type: §whole}}}")),
        ("unknown_placeholder", template("§{inputs.txet}")),
        ("unknown_placeholder", template("§{inputs.text.length}")),
        ("unknown_placeholder", template("§{objective!z}")),
        ("unknown_placeholder", template("§{}")),
        ("unknown_placeholder", template("a lone §{ brace")),
    ];
    check("agents", SKILL, cases).await;
    let taken = prompt("").replace("name: mine", "name: §keywords");
    check("agents", "skills/keywords/SKILL.md", [("duplicate_name", taken)]).await;
}

#[tokio::test]
async fn problems_in_a_pipeline() {
    let cases = [
        ("too_short", "§steps: []"),
        ("extra_forbidden", "§runtime: prompt\nsteps: [{id: a, component: keywords}]"),
        ("value_error", "steps: [{id: a, component: keywords}, {id: §a, component: keywords}]"),
        ("value_error", "steps: [{id: a, component: keywords, depends_on: [§b]}]"),
        ("value_error", "steps: [{id: a, component: keywords, depends_on: [§a]}]"),
        (
            "value_error",
            "steps: [{id: §a, component: keywords, depends_on: [b]}, {id: b, component: keywords, depends_on: [a]}]",
        ),
        ("value_error", "steps: [{id: a, component: keywords, inputs: {text: §a.b.c}}]"),
        ("value_error", "steps: [{id: a, component: keywords}]\noutputs: {x: §$inputs.text}"),
        ("unknown_component", "steps: [{id: a, component: §keywrods}]"),
        ("unknown_component", "steps: [{id: a, component: §mine}]"),
        ("extra_forbidden", "steps: [{id: a, component: keywords, params: {§topk: $params.n}}]"),
        ("less_than_equal", "steps: [{id: a, component: keywords, params: {top_k: §51}}]"),
        ("unknown_param", "steps: [{id: a, component: keywords, params: {top_k: §$params.m}}]"),
        ("ref_in_param", "steps: [{id: a, component: keywords, params: {extra_stopwords: [x, §a.terms]}}]"),
        ("unknown_port", "steps: [{id: a, component: keywords, inputs: {§txet: $inputs.text}}]"),
        ("param_ref_not_allowed", "steps: [{id: a, component: keywords, inputs: {text: §$params.n}}]"),
        ("unknown_input", "steps: [{id: a, component: keywords, inputs: {text: §$inputs.txet}}]"),
        ("unknown_output", "steps: [{id: a, component: keywords}]\noutputs: {x: §$steps.a.term}"),
        (
            "type_mismatch",
            "steps: [{id: a, component: keywords}, {id: b, component: keywords, inputs: {text: §a.terms}}]",
        ),
    ];
    let pipeline = |inputs: &str, rest: &str| {
        skill(&format!("kind: pipeline\nparams: {{n: {{description: x}}}}\ninputs: {inputs}\n{rest}"), "")
    };
    check("agents", SKILL, cases.map(|(code, rest)| (code, pipeline("{text: {type: text}}", rest)))).await;
    check(
        "agents",
        SKILL,
        [("port_unbound", pipeline("{a: {type: text}, b: {type: text}}", "steps: [§{id: a, component: keywords}]"))],
    )
    .await;
}

#[tokio::test]
async fn nesting_and_unfolding_of_pipelines_are_bounded() {
    for (steps, levels, expected) in
        [(1, 9, "too_deep skills/p8/SKILL.md:7:1"), (20, 8, "too_many_steps skills/p2/SKILL.md:7:1")]
    {
        let mut project = base();
        for level in 0..levels {
            let inner = if level == 0 { "keywords".to_owned() } else { format!("p{}", level - 1) };
            let steps: Json = (0..steps).map(|n| json!({"id": format!("s{n}"), "component": inner})).collect();
            project = project.skill(
                &format!("p{level}"),
                &format!("kind: pipeline\ninputs: {{text: {{}}}}\nsteps: {steps}"),
                "",
            );
        }
        assert_eq!(reported(&project.tenter(&["agents", "."]).await.err), [expected]);
    }
}

#[tokio::test]
async fn lint_of_skills() {
    const BODY: &str = "## When to use\nOften.\n## Instructions\nDo it.\n";
    let described = |description: &str, body: &str| {
        skill("runtime: prompt", body).replace("Does something when it is asked to", description)
    };
    let with_body =
        |more: &str| skill("runtime: prompt\nparams: {own_param: {description: x}}", &format!("{BODY}{more}"));
    let hinted = "runtime: prompt\nllm: {when_to_use: Often.}";
    let cases = [
        ("description_too_long", described(&format!("§{}", "Long ".repeat(41)), BODY)),
        ("description_too_short", described("§Sorts", BODY)),
        ("description_filler", described("§Skill that sorts the given lines", BODY)),
        ("description_first_person", described("§Sorts all of your given lines", BODY)),
        (
            "description_duplicate",
            described("§lists the words that a text  uses most, leaving out short and common ones.", BODY),
        ),
        ("missing_section", skill(hinted, "§## Instructions\nDo it.")),
        (
            "missing_section",
            skill(
                "kind: pipeline\ninputs: {text: {}}\nsteps: [{id: a, component: keywords}]",
                "§## When to use\nOften.",
            ),
        ),
        ("body_too_long", with_body(&format!("{}§x", "x".repeat(6000 - BODY.len())))),
        ("unknown_identifier", with_body("Set `own_param`, `p_value` or `text_stats.n_words`, and not `§own_parm`.")),
        (
            "broken_link",
            with_body("See [this](SKILL.md), [that](https://example.com) and [more](§references/gone.md)."),
        ),
    ];
    check("lint", SKILL, cases).await;
    let bare = base().skill("mine", "kind: pipeline\ninputs: {text: {}}\nsteps: [{id: a, component: keywords}]", "");
    bare.write(SKILL, bare.read(SKILL).replace(" when it is asked to", " things to all the lines"));
    assert_eq!(
        reported(&bare.tenter(&["lint", "."]).await.out),
        [format!("no_guidance {SKILL}:1:1"), format!("description_no_trigger {SKILL}:4:14")]
    );
    assert_eq!((bare.tenter(&["lint", "."]).await.code, bare.tenter(&["lint", ".", "--strict"]).await.code), (0, 1));
}

#[tokio::test]
async fn lint_of_agents() {
    let cases = [
        ("no_instructions", "§---\nkind: llm\ngoal: Work\n---\n".to_owned()),
        ("body_too_long", format!("---\nkind: llm\n---\n{}§x", "x".repeat(4000))),
        ("unknown_identifier", "---\nkind: llm\n---\nUse `text_stats`, not `§text_stat`.".to_owned()),
        ("broken_link", "---\nkind: llm\n---\nSee [notes](§notes.md).".to_owned()),
        ("undocumented_sub_agent", "---\nkind: supervisor\nsub_agents: [§other]\n---\nAsk the other.".to_owned()),
    ];
    check("lint", AGENT, cases).await;
    let stranger = "---\nkind: supervisor\nsub_agents: [other]\n---\nAsk `other`, then `§solo`.".to_owned();
    check("lint", "agents/lead/AGENT.md", [("not_a_sub_agent", stranger)]).await;
}

#[tokio::test]
async fn five_mistakes_in_four_files_are_reported_at_once_before_a_port_opens() {
    let project = base();
    let lead = "---\nkind: supervisor\nstrategy: §sequentail\nsub_agents: [othre]\n---\nLead.";
    let mut expected = vec![
        format!("literal_error {}", write_marked(&project, "agents/lead/AGENT.md", lead)),
        "unknown_agent agents/lead/AGENT.md:4:14".to_owned(),
        format!("unknown_kind {}", write_marked(&project, AGENT, &framed("kind: §planer"))),
        format!(
            "extra_forbidden {}",
            write_marked(&project, "fabric.md", &framed("skill_dirs: [skills]\nbudget: {§max_llm_call: 3}"))
        ),
    ];
    expected.push(format!(
        "unknown_component {}",
        write_marked(&project, SKILL, &skill("kind: pipeline\nsteps: [{id: a, component: §keyword}]", ""))
    ));

    let served = project.tenter(&["serve", ".", "--listen", "127.0.0.1:0"]).await;
    assert_eq!((served.code, &*served.out, reported(&served.err)), (2, "", expected), "{served}");
    for right in ["sequential", "other", "planner", "max_llm_calls", "keywords"] {
        assert!(served.err.contains(&format!("did you mean `{right}`")), "{right}: {served}");
    }
    assert!(served.err.contains("3 | strategy: sequentail\n  |           ^^^^^^^^^^\n"), "{served}");
    assert!(!project.path(".tenter").exists());
}

#[tokio::test]
async fn the_line_that_a_problem_quotes_shows_no_secret() {
    for setting in [
        "api_key: planted",
        "api_keys: [planted]",
        "monkey: {api_key: planted}",
        "key_for_api: planted",
        "api.keys: planted",
        "note: key planted",
        "url: 'https://me:planted@host'",
        "env: {GITHUB_TOKEN: planted}",
        "env: {CLIENT_SECRET: planted}",
        "env: {SECRET_KEY_BASE: planted}",
        "env: {PGPASSWORD: planted}",
        "headers: {Authorization: Bearer planted}",
        r#"headers: {"X-Access-Key": "planted"}"#,
        "args: [--token, planted]",
        "command: env STRIPE_KEY=planted server",
    ] {
        let linted = Project::solo(&format!("mistyped: {{max_tokens: 5, {setting}}}")).tenter(&["lint", "."]).await;
        let printed = linted.out + &linted.err;
        assert!(printed.contains("| mistyped: {max_tokens: 5, ") && !printed.contains("planted"), "{printed}");
    }
}

#[tokio::test]
async fn the_published_schemas_are_the_loaders_own_and_accept_the_default_config() {
    for (name, file) in [("fabric", "fabric.md"), ("agent", "AGENT.md"), ("skill", "SKILL.md")] {
        let published = std::fs::read_to_string(repository().join(format!("schemas/{name}.schema.json"))).unwrap();
        assert!(
            Project::empty().tenter(&["schema", name]).await.out == published,
            "run `tenter schema {name} > schemas/{name}.schema.json`"
        );
        let validator = jsonschema::validator_for(&serde_json::from_str(&published).unwrap()).unwrap();
        for entry in walkdir::WalkDir::new(repository().join("config"))
            .into_iter()
            .flatten()
            .filter(|entry| entry.file_name() == file)
        {
            let mut frontmatter: Json =
                serde_yaml::from_str(std::fs::read_to_string(entry.path()).unwrap().split("---\n").nth(1).unwrap())
                    .unwrap();
            assert!(validator.is_valid(&frontmatter), "{entry:?}");
            frontmatter["misspelt"] = json!(1);
            assert!(!validator.is_valid(&frontmatter));
        }
    }
}
