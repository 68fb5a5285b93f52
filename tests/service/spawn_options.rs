//! What one Spawn can change: variables, the schema and the model.

use crate::support::*;

fn greeter(project: Project, name: &str, variables: &str) -> Project {
    let body = format!("I am {name}. Greet {{{{customer}}}} on the {{{{ plan }}}} plan.");
    project.file(&format!("agents/{name}/AGENT.md"), format!("---\nkind: llm\n{variables}\n---\n{body}"))
}

fn with(variables: &[(&str, &str)]) -> SpawnRequest {
    SpawnRequest {
        variables: variables.iter().map(|(name, value)| ((*name).into(), (*value).into())).collect(),
        ..goal("g")
    }
}

#[tokio::test]
async fn variables_fill_the_agents_that_declare_them_once_and_outlast_a_crash() {
    let project = Project::team("", "strategy: sequential\nsynthesize: false", &["a", "b", "c"]);
    let project = greeter(project, "a", "variables: {customer: null, plan: 2}");
    let project = greeter(greeter(project, "b", ""), "c", "variables: [customer]");
    let model = Model::answering([held(), text("done")]).await;
    let server = project.serve(&model).await;
    let id = server.spawn(with(&[("customer", "{{plan}} $1")])).await.id();
    model.holding(1).await;
    server.crash().await;
    project.serve(&model).await.watch(&id, 0).await.finish().await.ended(Outcome::Ok);
    let instructions: Vec<String> = model.asked()[1..].iter().map(|asked| asked.content(0)[8..].to_owned()).collect();
    assert_eq!(
        instructions,
        [
            "Greet {{plan}} $1 on the 2 plan.",
            "Greet {{customer}} on the {{ plan }} plan.",
            "Greet {{plan}} $1 on the {{ plan }} plan."
        ]
    );
    assert!(project.tenter(&["lint", "."]).await.to_string().contains("`{{plan}}` stays as it is written"));
}

#[tokio::test]
async fn a_supervisor_is_told_of_its_agents_with_their_variables_filled() {
    for supervisor in ["backend: tools", "strategy: router"] {
        let project =
            greeter(Project::team("", supervisor, &["a", "b"]), "a", "variables: {customer: null, plan: free}").file(
                "agents/b/AGENT.md",
                "---\nkind: llm\nvariables: [customer]\ndescription: Bills {{customer}}.\n---\nBe exact.",
            );
        let model = Model::answering([text("done")]).await;
        let server = project.serve(&model).await;
        for customer in ["C-1", "C-2"] {
            let first = model.asked().len();
            server.run(with(&[("customer", customer)])).await;
            let asked = &model.asked()[first];
            assert!(asked.holds(&format!("Greet {customer} on the free plan.")), "{}", asked.body);
            assert!(asked.holds(&format!("Bills {customer}.")), "{}", asked.body);
        }
        assert!(!project.tenter(&["lint", "."]).await.to_string().contains("unused_variable"));
    }
}

#[tokio::test]
async fn a_schema_and_a_model_hold_for_one_root() {
    let project = Project::team("llm: {model: usual, models: {big: {name: big-1}}}", "backend: tools", &["a"]);
    let model = Model::playing([("lead", vec![calls([delegate("a")]), text("{}"), text(r#"{"n": 1}"#)])]).await;
    let server = project.serve(&model).await;
    let output_schema = json!({"type": "object", "required": ["n"]}).to_string();
    let log = server.run(SpawnRequest { output_schema, model: "big".into(), ..goal("g") }).await;
    assert_eq!(log.ended(Outcome::Ok).json(), json!({"n": 1}));
    let models: Vec<&str> = log.model_calls().iter().map(|(_, call)| &*call.model).collect();
    assert_eq!(models, ["big-1", "usual", "big-1", "big-1"]);

    let plain = server.run(goal("g")).await;
    assert_eq!((written(&plain.result().output), &*plain.model_calls()[0].1.model), ("{}", "usual"));
}

#[tokio::test]
async fn a_bad_option_is_refused_by_name_and_starts_nothing() {
    let project = greeter(Project::team("", "backend: tools", &["a"]), "a", "variables: {customer: null, plan: free}");
    let server = project.serve_without_model().await;
    let named = || with(&[("customer", "c")]);
    let schema = |text: &str| SpawnRequest { output_schema: text.into(), ..named() };
    for (request, field) in [
        (with(&[("plan", "pro")]), "variables.customer"),
        (with(&[("customer", "c"), ("plna", "pro")]), "variables.plna"),
        (with(&[("customer", &"c".repeat(300_000))]), "variables"),
        (SpawnRequest { model: "gpt".into(), ..named() }, "model"),
        (schema("{"), "output_schema"),
        (schema("[]"), "output_schema"),
        (schema(r#"{"type": "money"}"#), "output_schema"),
        (schema(r#"{"$ref": "other.json"}"#), "output_schema"),
        (schema(r#"{"pattern": "("}"#), "output_schema"),
    ] {
        let (code, _, at) = refused(server.client().spawn(request).await);
        assert_eq!((code, &*at), (Code::InvalidArgument, field));
    }
    assert!(server.runs().await.is_empty());
}

#[tokio::test]
async fn a_schema_that_refers_to_itself_does_not_bring_the_server_down() {
    let project = Project::solo("");
    let model = Model::answering([text(r#"{"a": {}}"#)]).await;
    let server = project.serve(&model).await;
    for schema in [
        json!({"$ref": "#"}),
        json!({"allOf": [{"$ref": "#"}], "required": ["b"]}),
        json!({"anyOf": [{"$ref": "#"}, {"type": "string"}], "not": {"$ref": "#"}}),
        json!({"$defs": {"x": {"$ref": "#/$defs/y"}, "y": {"$ref": "#/$defs/x"}}, "$ref": "#/$defs/x"}),
    ] {
        if let Ok(run) = server.client().spawn(SpawnRequest { output_schema: schema.to_string(), ..goal("g") }).await {
            Following::from(run).finish().await;
        }
    }
    assert!(server.is_serving("").await);
}

#[tokio::test]
async fn a_schema_that_grows_as_its_references_are_written_out_is_refused() {
    let project = Project::solo("");
    let model = Model::answering([text("{}")]).await;
    let server = project.serve(&model).await;
    let levels = |count: usize, level: fn(Json) -> Json| {
        let defined = (0..count).map(|i| (i.to_string(), level(json!({"$ref": format!("#/$defs/{}", i + 1)}))));
        let all: Json = defined.chain([(count.to_string(), json!({}))]).collect();
        SpawnRequest { output_schema: json!({"$defs": all, "$ref": "#/$defs/0"}).to_string(), ..goal("g") }
    };
    let by_anchor = json!({"$defs": {"a": {"$anchor": "a"}}, "$ref": "#a"}).to_string();
    for request in [
        levels(30, |next| json!({"allOf": [next, next]})),
        levels(30, |next| json!({"properties": {"a": next, "b": next}})),
        levels(5000, |next| next),
        SpawnRequest { output_schema: by_anchor, ..goal("g") },
    ] {
        assert_eq!(reason(server.client().spawn(request).await), "INVALID_FIELD");
    }
    server.run(levels(6, |next| json!({"allOf": [next, next]}))).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn the_command_line_passes_them_on() {
    let project = greeter(Project::new("llm: {models: {big: {name: big-1}}}"), "solo", "variables: [customer, plan]")
        .file("answer.json", "\u{feff}{\r\n\"required\": [\"n\"]}\r\n");
    let model = Model::answering([text(r#"{"n": 1}"#)]).await;
    let run = ["run", ".", "g", "--llm-url", &model.url, "--variable", "customer=a=b"];
    let missing = project.tenter(&run).await;
    assert!(missing.code == 2 && missing.err.contains("variables.plan"), "{missing}");
    let rest = ["--variable", "plan=", "--output-schema", "answer.json", "--root-model", "big"];
    let done = project.tenter(&[&run[..], &rest].concat()).await;
    assert!(done.code == 0 && done.err.contains("big-1"), "{done}");
    assert!(model.last_asked().holds("Greet a=b on the  plan.") && model.last_asked().holds(r#""required":["n"]"#));
}
