//! Vendors and clouds: their addresses, keys that expire, and proxies.

use crate::support::*;

fn origin_of(model: &Model) -> &str {
    model.url.trim_end_matches("/v1")
}

async fn run_with(project: &Project, flags: &[&str], variables: &[(&str, &str)]) -> Output {
    output(project.command(&["run", ".", "go"]).args(flags).envs(variables.iter().copied())).await
}

/// The headers that say who is calling.
fn credentials_in(asked: &Asked) -> Vec<String> {
    let names = ["api-key", "authorization", "x-api-key", "x-goog-api-key"].into_iter();
    names.filter_map(|name| Some(format!("{name}: {}", asked.headers.get(name)?))).collect()
}

#[tokio::test]
async fn a_vendors_prefix_picks_its_api_and_its_key() {
    let model = Model::answering([text("done")]).await;
    let keys = [("OPENAI_API_KEY", "k1"), ("ANTHROPIC_API_KEY", "k2"), ("GEMINI_API_KEY", "k3")];
    let urls = [("ANTHROPIC_BASE_URL", origin_of(&model)), ("GOOGLE_GEMINI_BASE_URL", origin_of(&model))];
    for (name, target, credentials) in [
        ("anthropic/claude", "/v1/messages", "x-api-key: k2"),
        ("gemini/flash", "/v1beta/models/flash:streamGenerateContent?alt=sse", "x-goog-api-key: k3"),
    ] {
        let run = run_with(&Project::solo(""), &["--model", name], &[&keys[..], &urls].concat()).await;
        assert!(run.code == 0 && !run.err.contains("No model endpoint"), "{run}");
        let asked = model.asked().pop().unwrap();
        assert_eq!((&*asked.target, credentials_in(&asked)), (target, vec![credentials.to_owned()]));
        assert_eq!(asked.body["model"], name.split('/').nth(1).unwrap());
    }
}

/// A proxy of the test's own sees where the request would go, and lets nothing out.
#[tokio::test]
async fn a_vendors_prefix_picks_its_host_and_an_error_names_the_proxy() {
    use tokio::io::{AsyncBufReadExt, BufReader};
    for (name, variable, host) in [
        ("openai/m", "OPENAI_API_KEY", "api.openai.com"),
        ("anthropic/m", "ANTHROPIC_API_KEY", "api.anthropic.com"),
        ("gemini/m", "GOOGLE_API_KEY", "generativelanguage.googleapis.com"),
    ] {
        let proxy = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = proxy.local_addr().unwrap();
        let first_line =
            async move { BufReader::new(proxy.accept().await.unwrap().0).lines().next_line().await.unwrap().unwrap() };
        let project = Project::solo("limits: {connect_retry_s: 0.01}");
        let proxy_url = format!("http://user:hunter22@{address}");
        let (flags, variables) = (["--model", name], [(variable, "key"), ("HTTPS_PROXY", &proxy_url)]);
        let (line, run) = tokio::join!(soon("the proxy is called", first_line), run_with(&project, &flags, &variables));
        assert_eq!(line, format!("CONNECT {host}:443 HTTP/1.1"));
        assert!(run.err.contains(&format!("(through the proxy {address})")) && !run.err.contains("hunter22"), "{run}");
    }
}

#[tokio::test]
async fn a_model_on_loopback_is_not_asked_through_a_proxy() {
    let model = Model::answering([text("done")]).await;
    let (_socket, proxy) = closed_port();
    for url in [model.url.clone(), model.url.replace("127.0.0.1", "localhost")] {
        let run =
            run_with(&Project::solo(""), &["--llm-url", &url], &[("HTTP_PROXY", &proxy), ("ALL_PROXY", &proxy)]).await;
        assert_eq!(run.code, 0, "{run}");
    }
}

#[tokio::test]
async fn a_vendors_missing_key_is_named() {
    let run = run_with(&Project::solo(""), &["--model", "anthropic/m"], &[("OPENAI_API_KEY", "another's")]).await;
    assert!(
        run.code == 1 && run.err.contains("export ANTHROPIC_API_KEY") && !run.err.contains("No model endpoint"),
        "{run}"
    );
}

#[tokio::test]
async fn a_gateway_gets_a_name_with_a_vendors_prefix_as_written() {
    let model = Model::answering([text("done")]).await;
    run_with(&Project::solo(""), &["--model", "anthropic/m"], &[("OPENAI_BASE_URL", &model.url)]).await;
    assert_eq!(
        (&*model.asked()[0].target, &model.asked()[0].raw["model"]),
        ("/v1/chat/completions", &json!("anthropic/m"))
    );
}

#[tokio::test]
async fn the_configs_key_goes_to_no_other_vendor_and_its_headers_to_no_other_endpoint() {
    let model = Model::answering([text("done")]).await;
    let llm = format!(
        "llm: {{model: anthropic/m, api_key: own-key, headers: {{x-team: a}}, models: {{other: {{base_url: '{}'}}}}}}",
        model.url
    );
    let urls = [("ANTHROPIC_BASE_URL", origin_of(&model)), ("GOOGLE_GEMINI_BASE_URL", origin_of(&model))];
    for (name, is_own) in [("anthropic/m", true), ("gemini/m", false), ("other", false)] {
        assert_eq!(run_with(&Project::solo(&llm), &["--model", name], &urls).await.code, 0);
        let asked = model.asked().pop().unwrap();
        assert_eq!(
            (!credentials_in(&asked).is_empty(), asked.headers.contains_key("x-team")),
            (is_own, is_own),
            "{name}"
        );
    }
}

#[tokio::test]
async fn each_cloud_gets_its_path_and_its_kind_of_key() {
    let model = Model::answering([text("done")]).await;
    let command = "api_key_command: echo token";
    let bearer = "authorization: Bearer token";
    let vertex = "/v1/projects/p/locations/l/publishers";
    for (api, base, key, target, credentials) in [
        (
            "openai",
            "/openai/deployments/d?api-version=V",
            "headers: {api-key: '${KEY}'}",
            "/openai/deployments/d/chat/completions?api-version=V",
            "api-key: key",
        ),
        ("responses", "/openai/deployments/d?api-version=V", command, "/openai/responses?api-version=V", bearer),
        ("responses", "/openai/v1", "api_key: token", "/openai/v1/responses", bearer),
        ("anthropic", "/anthropic", "api_key: key", "/anthropic/v1/messages", "x-api-key: key"),
        ("anthropic", "/anthropic", command, "/anthropic/v1/messages", bearer),
        ("anthropic", "/anthropic", "headers: {Authorization: Bearer token}", "/anthropic/v1/messages", bearer),
        (
            "anthropic",
            &format!("{vertex}/anthropic"),
            command,
            &format!("{vertex}/anthropic/models/m@1:streamRawPredict"),
            bearer,
        ),
        (
            "gemini",
            &format!("{vertex}/google"),
            command,
            &format!("{vertex}/google/models/m@1:streamGenerateContent?alt=sse"),
            bearer,
        ),
    ] {
        let project =
            Project::solo(&format!("llm: {{model: m@1, api: {api}, base_url: '{}{base}', {key}}}", origin_of(&model)));
        let variables = [("KEY", "key"), ("OPENAI_API_KEY", "not this"), ("ANTHROPIC_API_KEY", "nor this")];
        let run = run_with(&project, &[], &variables).await;
        let asked = model.asked().pop().unwrap();
        assert_eq!(
            (run.code, &*asked.target, credentials_in(&asked)),
            (0, target, vec![credentials.to_owned()]),
            "{run}"
        );
    }
}

#[tokio::test]
async fn a_models_name_cannot_change_the_path() {
    let model = Model::answering([text("done")]).await;
    run_with(&Project::solo(""), &["--llm-url", &model.url, "--llm-api", "gemini", "--model", "../x?y#z"], &[]).await;
    assert_eq!(model.asked()[0].target, "/v1/models/..%2Fx%3Fy%23z:streamGenerateContent?alt=sse");
}

const COUNTING: &str = "llm: {api_key_command: 'echo >> runs; echo planted-token-$(wc -l < runs)'}";

#[tokio::test]
async fn a_key_from_a_command_is_shared_and_fetched_again_after_a_401() {
    let model = Model::start(|asked| match &*asked.headers["authorization"] {
        "Bearer planted-token-1" if asked.holds("late") => status(401, "expired"),
        _ => text("done"),
    })
    .await;
    let project = Project::solo(COUNTING);
    let server = project.serve(&model).await;
    for (asked_for, runs) in [("early", 1), ("late", 2)] {
        for log in futures::future::join_all((0..8).map(|_| server.run(goal(asked_for)))).await {
            log.ended(Outcome::Ok);
        }
        assert_eq!(project.read("runs").lines().count(), runs);
    }
}

#[tokio::test]
async fn neither_a_commands_key_nor_a_header_is_shown_or_stored() {
    let model = Model::start(|asked| status(401, format!("{:?}", asked.headers))).await;
    let project = Project::solo(&COUNTING.replace("{api", "{headers: {x-secret: planted-header}, api"));
    let run = run_with(&project, &["--llm-url", &model.url, "--otel"], &[("TENTER_LOG", "trace")]).await;
    assert!(run.err.contains("Bearer [redacted]") && !run.to_string().contains("planted-"), "{run}");
    assert!(!String::from_utf8_lossy(&project.bytes_in(".tenter")).contains("planted-"));
    assert_eq!(model.asked().len(), 2);
}

#[tokio::test]
async fn a_key_command_that_fails_says_why() {
    let model = Model::answering([text("done")]).await;
    for (command, why) in [
        ("echo please log in >&2; exit 3", "please log in"),
        ("true", "printed nothing"),
        ("echo token: planted-token", "must print the key alone"),
    ] {
        let project = Project::solo(&format!("llm: {{api_key_command: '{command}'}}"));
        let run = run_with(&project, &["--llm-url", &model.url], &[]).await;
        assert!(run.code == 1 && run.err.contains(why) && !run.err.contains("planted-"), "{run}");
    }
    assert!(model.asked().is_empty());
}

#[tokio::test]
async fn loading_a_config_runs_no_key_command() {
    let model = Model::answering([text("done")]).await;
    let project = Project::solo(COUNTING);
    project.tenter(&["lint", "."]).await;
    project.serve(&model).await.reload().await;
    assert!(!project.has("runs"));
}

#[tokio::test]
async fn mistakes_in_the_settings_of_models_are_named() {
    for (llm, problem) in [
        ("{models: {a: {fallback: [bakup]}, backup: {}}}", "did you mean `backup`?"),
        ("{models: {a: {fallback: [a]}}}", "would be tried twice"),
        ("{models: {a: {fallback_after_s: 3}}}", "needs a `fallback`"),
        ("{models: {a: {headers: {x: y}}}}", "has no `base_url`"),
        ("{api_key: k, api_key_command: c}", "either `api_key` or `api_key_command`"),
        ("{headers: {'x y': z}}", "not the name of an HTTP header"),
        ("{api: response}", "did you mean `responses`?"),
    ] {
        let lint = Project::solo(&format!("llm: {llm}")).tenter(&["lint", "."]).await;
        assert!(lint.code == 1 && lint.out.contains(problem), "{lint}");
    }
}

#[tokio::test]
async fn a_call_that_is_being_retried_shows_why_and_moves_with_a_reload() {
    let down = Model::answering([status(503, "the old address is down")]).await;
    let up = Model::answering([text("done")]).await;
    let header =
        |url: &str, name: &str| format!("llm: {{model: a, models: {{a: {{name: {name}, base_url: '{url}'}}}}}}");
    for (name, calls) in [("old", 1), ("new", 2)] {
        let project = Project::solo(&header(&down.url, "old"));
        let server = project.serve_without_model().await;
        let run = server.spawn(goal("g")).await;
        let error =
            until("the retry shows", async || server.get_run(&run.id()).await.threads[0].last_error.clone()).await;
        assert!(error.message.contains("the old address is down"));

        project.set_header(&header(&up.url, name));
        server.reload().await;
        let log = run.finish().await;
        assert_eq!((log.ended(Outcome::Ok).usage.unwrap().llm_calls, log.model_calls().len()), (1, calls));
        assert_eq!(
            (&*log.model_calls()[calls - 1].1.model, &up.asked().pop().unwrap().raw["model"]),
            (name, &json!(name))
        );
    }
}

#[tokio::test]
async fn with_no_model_the_readmes_first_command_says_so_once_and_prints_no_error() {
    let config = repository().join("config");
    let input = format!("text={}", config.join("samples/incident.txt").display());
    let run = Project::empty().tenter(&["run", config.to_str().unwrap(), "Brief me on this", "--input", &input]).await;
    let said = run.err.to_lowercase();
    assert!(run.code == 0 && said.matches("no model endpoint").count() == 1 && !said.contains("error"), "{run}");
}

#[tokio::test]
async fn a_gateways_key_does_not_go_to_the_vendor_when_the_gateways_url_is_unset() {
    let vendor = Model::answering([text("done")]).await;
    let gateway = "base_url: '${GATEWAY}', api_key: gateway-key";
    for llm in
        [format!("model: anthropic/m, {gateway}"), format!("model: a, models: {{a: {{name: anthropic/m, {gateway}}}}}")]
    {
        run_with(&Project::solo(&format!("llm: {{{llm}}}")), &[], &[("ANTHROPIC_BASE_URL", origin_of(&vendor))]).await;
    }
    assert_eq!(vendor.asked().iter().map(credentials_in).collect::<Vec<_>>(), [[""; 0]]);
}

#[tokio::test]
async fn a_key_header_whose_variable_is_unset_is_not_replaced_by_a_vendors_key() {
    let model = Model::answering([text("done")]).await;
    let project = Project::solo(&format!("llm: {{base_url: '{}', headers: {{api-key: '${{UNSET}}'}}}}", model.url));
    run_with(&project, &[], &[("OPENAI_API_KEY", "not for this endpoint")]).await;
    assert_eq!(credentials_in(&model.asked()[0]), [""; 0]);
}

#[tokio::test]
async fn an_aliases_name_may_be_a_variable_and_a_misspelt_alias_is_named() {
    let model = Model::answering([text("done")]).await;
    let project =
        Project::solo(&format!("llm: {{models: {{main: {{name: '${{NAME}}', base_url: '{}'}}}}}}", model.url));
    run_with(&project, &["--model", "main"], &[("NAME", "real")]).await;
    assert_eq!(model.asked()[0].raw["model"], "real");
    let run = run_with(&project, &["--model", "mian"], &[("NAME", "real")]).await;
    assert!(run.err.contains("did you mean `main`?") && !run.err.contains("No model endpoint"), "{run}");
}

#[tokio::test]
async fn a_gateways_key_does_not_go_to_the_environments_endpoint_when_the_gateways_url_is_unset() {
    let other = Model::answering([text("done")]).await;
    let project = Project::solo("llm: {base_url: '${GATEWAY}', api_key: gateway-key}");
    run_with(&project, &[], &[("OPENAI_BASE_URL", &other.url), ("OPENAI_API_KEY", "its-own")]).await;
    assert_eq!(credentials_in(&other.asked()[0]), ["authorization: Bearer its-own"]);
}

#[tokio::test]
async fn openais_prefix_picks_responses_and_its_key() {
    let model = Model::answering([text("done")]).await;
    // The variable stands in for the vendor's address, and `api` keeps it from being the usual endpoint.
    let variables = [("OPENAI_BASE_URL", &*model.url), ("OPENAI_API_KEY", "k1")];
    run_with(&Project::solo("llm: {api: gemini}"), &["--model", "openai/m"], &variables).await;
    let asked = &model.asked()[0];
    assert_eq!((&*asked.target, &asked.raw["model"]), ("/v1/responses", &json!("m")));
    assert_eq!(credentials_in(asked), ["authorization: Bearer k1"]);
}

#[tokio::test]
async fn a_password_in_the_url_is_not_shown_as_its_header_spells_it() {
    let model = Model::start(|asked| status(401, &asked.headers["authorization"])).await;
    let url = model.url.replace("://", "://user:planted%20password@");
    let run = run_with(&Project::solo(""), &["--llm-url", &url], &[]).await;
    assert!(run.err.contains("Basic [redacted]"), "{run}");
}

#[tokio::test]
async fn an_unknown_name_with_a_vendors_prefix_says_where_it_went() {
    let gateway = Model::answering([status(404, "no such model")]).await;
    let run = run_with(&Project::solo(""), &["--model", "anthropic/m"], &[("OPENAI_BASE_URL", &gateway.url)]).await;
    assert!(run.err.contains(&format!("`anthropic/m` picked no vendor and went to {}", origin_of(&gateway))), "{run}");
}

#[tokio::test]
async fn a_large_request_that_an_h2_server_turns_away_unread_is_sent_again_at_once() {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}/v1", listener.local_addr().unwrap());
    tokio::spawn(async move {
        let mut connection = h2::server::handshake(listener.accept().await.unwrap().0).await.unwrap();
        connection.accept().await.unwrap().unwrap().1.send_reset(h2::Reason::REFUSED_STREAM);
        let (_request, mut respond) = connection.accept().await.unwrap().unwrap();
        let mut body = respond.send_response(hyper::Response::new(()), false).unwrap();
        body.send_data((chunk(json!({"content": "done"}), None) + &ending("stop")).into(), true).unwrap();
        while connection.accept().await.is_some() {}
    });
    let project = Project::new("limits: {retry_s: 0.01}")
        .file("agents/solo/AGENT.md", format!("---\nkind: llm\n---\n{}", "Be brief. ".repeat(20_000)));
    project.self_sign("own", "localhost");
    let url = project.behind_tls_offering(&["h2"], &url, "own", None).await;
    let mut run = project.command(&["run", ".", "go", "--conversation", "c", "--llm-url", &url]);
    let run = output(run.env("SSL_CERT_FILE", project.path("own.pem"))).await;
    assert_eq!((run.code, &*run.out), (0, "done\n"), "{run}");
}
