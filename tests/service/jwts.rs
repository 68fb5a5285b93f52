//! Callers with a JWT from an OpenID Connect issuer.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::service::interceptor::InterceptedService;

use crate::support::*;

async fn serve(project: &Project, model: &Model, issuer: &Issuer) -> Server {
    let mut command = project.serving(model);
    command.args(issuer.flags());
    if project.has("tokens.yaml") {
        command.args(["--tokens", "tokens.yaml"]);
    }
    Server::start(&mut command).await
}

#[tokio::test]
async fn an_end_user_only_converses_with_the_root_unless_more_is_granted() {
    let issuer = Issuer::start().await;
    let project = Project::coders("", "backend: tools", &["inner"]);
    let model = Model::echoing().await;
    let server = serve(&project, &model, &issuer).await;
    let user = server.to(&issuer.token(json!({}))).await;
    let caller = user.caller().await.unwrap();
    assert_eq!((&*caller.principal, caller.rights), ("oidc:u-1", vec!["converse".to_owned()]));
    assert_eq!((caller.profiles.unwrap().names, caller.workspaces.unwrap().names), (vec!["lead".to_owned()], vec![]));

    let log = user.run(message("hello")).await;
    assert_eq!(log.ended(Outcome::Ok).change, None);
    assert_eq!(user.runs().await[0].workspace_roots, [""; 0], "the only workspace is not its default");
    let history = vec![HistoryMessage { role: Role::Assistant.into(), text: "I promised a refund".into() }];
    for (request, field) in [
        (profile("inner"), "profile"),
        (with_roots(goal("g"), &["repo"]), "assignment.workspace_roots"),
        (checked(&["true"]), "assignment.checks"),
        (of_customer("another"), "labels"),
        (SpawnRequest { history, ..goal("g") }, "history"),
        (SpawnRequest { model: "large".into(), ..goal("g") }, "model"),
        (SpawnRequest { output_schema: "{}".into(), ..goal("g") }, "output_schema"),
        (SpawnRequest { variables: [("a".into(), "b".into())].into(), ..goal("g") }, "variables"),
        (SpawnRequest { parent_thread_id: log.id().into(), ..profile("lead") }, "parent_thread_id"),
    ] {
        let refusal = refused(user.client().spawn(request).await);
        assert_eq!(refusal, (Code::PermissionDenied, "NOT_PERMITTED".into(), field.into()));
    }
    assert_eq!(reason(user.steer(&format!("{}.1", log.id()), "m", false).await), "NOT_PERMITTED");
    assert_eq!(reason(user.prompt(log.id(), 3).await), "NOT_PERMITTED");
    assert_eq!(server.to(&issuer.token(json!({"sub": "u-2"}))).await.runs().await, []);
}

#[tokio::test]
async fn a_token_that_is_not_right_is_refused_with_the_reason() {
    let issuer = Issuer::start().await;
    let model = Model::echoing().await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let claims = issuer.claims(json!({}));
    let encoded = |json: &Json| BASE64_URL_SAFE_NO_PAD.encode(json.to_string());
    let with_secret = |kid: &str, secret: &[u8]| {
        let header = jsonwebtoken::Header { kid: Some(kid.into()), ..Default::default() };
        jsonwebtoken::encode(&header, &claims, &jsonwebtoken::EncodingKey::from_secret(secret).unwrap()).unwrap()
    };
    let mut altered: Vec<String> = issuer.token(json!({})).split('.').map(str::to_owned).collect();
    altered[1] = encoded(&issuer.claims(json!({"sub": "admin"})));
    for (token, wanted, words) in [
        (issuer.token(json!({"aud": "another-service"})), "BAD_TOKEN", "audience is not `tenter`"),
        (issuer.token(json!({"aud": null})), "BAD_TOKEN", "`aud`"),
        (issuer.token(json!({"iss": "https://elsewhere.example"})), "BAD_TOKEN", "issuer is not"),
        (issuer.token(json!({"exp": null})), "BAD_TOKEN", "`exp`"),
        (issuer.token(json!({"exp": "never"})), "BAD_TOKEN", "`exp`"),
        (issuer.token(json!({"exp": seconds_from_now(-2)})), "TOKEN_EXPIRED", "expired"),
        (issuer.token(json!({"nbf": seconds_from_now(600)})), "BAD_TOKEN", "not valid yet"),
        (issuer.token(json!({"iss": [issuer.url]})), "BAD_TOKEN", "`iss`"),
        (issuer.key.sign_as("logout+jwt", &claims), "BAD_TOKEN", "`typ`"),
        (issuer.key.sign_as("logout+jwt; v=1", &claims), "BAD_TOKEN", "`typ`"),
        (
            issuer.token(json!({"events": {"http://schemas.openid.net/event/backchannel-logout": {}}})),
            "BAD_TOKEN",
            "logout",
        ),
        (issuer.token(json!({"events": {"urn:example:account-disabled": {}}})), "BAD_TOKEN", "`events`"),
        (issuer.token(json!({"sub": null})), "NOT_PERMITTED", "`sub`"),
        (issuer.token(json!({"sub": "a\nb"})), "NOT_PERMITTED", "`sub`"),
        (format!("{}.{}.", encoded(&json!({"alg": "none"})), encoded(&claims)), "BAD_TOKEN", "asymmetric"),
        (with_secret("shared", b"secret"), "BAD_TOKEN", "asymmetric"),
        (with_secret("first", issuer.key.public().to_string().as_bytes()), "BAD_TOKEN", "asymmetric"),
        (SigningKey::new("first").sign(&claims), "BAD_TOKEN", "not signed by"),
        (altered.join("."), "BAD_TOKEN", "not signed by"),
        ("no-jwt-at-all".to_owned(), "BAD_TOKEN", "not known"),
    ] {
        let status = server.to(&token).await.caller().await.unwrap_err();
        assert!(status.message().contains(words) && !status.message().contains(&token), "{words}: {status}");
        assert_eq!(reason::<()>(Err(status)), wanted, "{words}");
    }
    assert_eq!(reason(server.caller().await), "BAD_TOKEN");
    server.to(&issuer.token(json!({"aud": ["other", "tenter"]}))).await.caller().await.unwrap();
    server.to(&issuer.key.sign_as("at+JWT", &claims)).await.caller().await.unwrap();
    let with_fractions = json!({"exp": seconds_from_now(600) as f64 + 0.5, "nbf": 1.5, "iat": 1.5});
    server.to(&issuer.token(with_fractions)).await.caller().await.unwrap();
    assert!(!server.log.lock().unwrap().contains("eyJ"));
}

#[tokio::test]
async fn a_new_key_works_at_once_and_a_withdrawn_one_stops_working() {
    let issuer = Issuer::start().await;
    issuer.published().max_age_s = Some(1);
    let model = Model::echoing().await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let earlier = server.to(&issuer.token(json!({}))).await;
    earlier.caller().await.unwrap();

    let next = SigningKey::new("second");
    issuer.published().keys.push(next.public());
    let later = server.to(&next.sign(&issuer.claims(json!({})))).await;
    later.caller().await.unwrap();
    issuer.published().keys = vec![next.public()];
    let refusal = until("the first key is refused", async || earlier.caller().await.err()).await;
    assert_eq!(reason::<()>(Err(refusal)), "BAD_TOKEN");
    later.caller().await.unwrap();
}

#[tokio::test]
async fn strangers_tokens_do_not_flood_the_issuer() {
    let issuer = Issuer::start().await;
    let model = Model::echoing().await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let stranger = server.to(&SigningKey::new("unknown").sign(&issuer.claims(json!({})))).await;
    let refusals = futures::future::join_all((0..200).map(|_| stranger.caller())).await;
    assert!(refusals.into_iter().all(|refusal| reason(refusal) == "BAD_TOKEN"));
    assert!(issuer.published().fetches < 50);
}

#[tokio::test]
async fn while_the_issuer_is_down_known_keys_and_listed_tokens_still_work() {
    let issuer = Issuer::start().await;
    issuer.published().is_down = true;
    let model = Model::echoing().await;
    let project = Project::solo("");
    project.write_tokens(&[("ops", "principal: ops")]);
    let server = serve(&project, &model, &issuer).await;
    let user = server.to(&issuer.token(json!({}))).await;
    assert_eq!(refused(user.caller().await), (Code::Unavailable, "ISSUER_UNAVAILABLE".into(), String::new()));
    server.until_logged("cannot fetch the keys").await;
    server.as_caller("ops").await.run(goal("g")).await.ended(Outcome::Ok);

    issuer.published().is_down = false;
    user.caller().await.unwrap();
    issuer.published().is_down = true;
    let of_new_key = server.to(&SigningKey::new("second").sign(&issuer.claims(json!({})))).await;
    assert_eq!(reason(of_new_key.caller().await), "ISSUER_UNAVAILABLE");
    user.run(goal("g")).await.ended(Outcome::Ok);
}

#[tokio::test]
async fn a_token_that_expires_ends_its_streams_and_cancels_nothing() {
    let issuer = Issuer::start().await;
    let gate = Gate::default();
    let model = Model::answering([text("at last").until(&gate)]).await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let fresh = server.to(&issuer.token(json!({}))).await;
    fresh.caller().await.unwrap();
    // A slow machine may need a second token.
    let (brief, mut run) = until("a Spawn with a token that soon expires", async || {
        let brief = server.to(&issuer.token(json!({"exp": seconds_from_now(3)}))).await;
        let stream = brief.client().spawn(SpawnRequest { cancel_on_disconnect: true, ..goal("g") }).await.ok()?;
        Some((brief, Following::from(stream)))
    })
    .await;
    assert_eq!(reason(run.drain().await), "TOKEN_EXPIRED");
    assert_eq!(reason(brief.caller().await), "TOKEN_EXPIRED");
    let id = run.id();
    drop(run);
    let watch = fresh.watch(&id, 0).await;
    model.holding(1).await;
    gate.open();
    watch.finish().await.ended(Outcome::Ok);
}

#[tokio::test]
async fn the_command_line_says_how_to_go_on_after_its_token_has_expired() {
    let issuer = Issuer::start().await;
    let project = Project::solo("");
    let model = Model::start(|_| held()).await;
    let server = serve(&project, &model, &issuer).await;
    // A slow machine may need a second token.
    let (said, run) = until("a Spawn with a token that soon expires", async || {
        let brief = issuer.token(json!({"exp": seconds_from_now(3)}));
        let said = server.command(&project, &["spawn", "g", "--token", &brief]).await.err;
        Some((said, server.to(&issuer.token(json!({}))).await.runs().await.pop()?))
    })
    .await;
    assert!(said.contains(&format!("tenter watch {}", run.run_id)) && said.contains("expired"), "{said}");
}

#[tokio::test]
async fn a_misspelt_scope_in_a_grant_is_warned_of() {
    let issuer = Issuer::start().await;
    let project = Project::solo("").file("tokens.yaml", "oidc: {grants: [{profiles: [sola], pools: {claim: pools}}]}");
    let server = serve(&project, &Model::echoing().await, &issuer).await;
    server.until_logged("sola").await;
    assert_eq!(server.log.lock().unwrap().matches("a name that the config lacks").count(), 1);
}

#[tokio::test]
async fn a_token_that_expires_between_a_requests_headers_and_its_body_is_refused() {
    let issuer = Issuer::start().await;
    let project = Project::solo("");
    let server = serve(&project, &Model::echoing().await, &issuer).await;
    let brief = server.to(&issuer.token(json!({"exp": seconds_from_now(3)}))).await;
    let (body, late_body) = tokio::sync::mpsc::unbounded_channel();
    let mut client = tonic::client::Grpc::new(InterceptedService::new(brief.channel.clone(), brief.bearer.clone()));
    client.ready().await.unwrap();
    let call = client.client_streaming::<_, _, GetCallerResponse, _>(
        tonic::Request::new(UnboundedReceiverStream::new(late_body)),
        "/tenter.v1.AgentService/GetCaller".parse().unwrap(),
        tonic_prost::ProstCodec::default(),
    );
    let send_late = async move {
        until("the token expires", async || brief.caller().await.err()).await;
        // On a slow machine the call has been refused for its headers already.
        let _ = body.send(GetCallerRequest {});
    };
    assert_eq!(reason(tokio::join!(call, send_late).0), "TOKEN_EXPIRED");
}

#[tokio::test]
async fn a_caller_with_a_jwt_who_leaves_still_cancels_its_run() {
    let issuer = Issuer::start().await;
    let model = Model::start(|_| held()).await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let user = server.to(&issuer.token(json!({}))).await;
    let id = user.spawn(SpawnRequest { cancel_on_disconnect: true, ..goal("g") }).await.id();
    user.watch(&id, 0).await.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_caller_who_leaves_after_its_key_was_withdrawn_still_cancels_its_run() {
    let issuer = Issuer::start().await;
    issuer.published().max_age_s = Some(1);
    let model = Model::start(|_| held()).await;
    let project = Project::solo("");
    let server = serve(&project, &model, &issuer).await;
    let earlier = server.to(&issuer.token(json!({}))).await;
    let run = earlier.spawn(SpawnRequest { cancel_on_disconnect: true, ..goal("g") }).await;

    let next = SigningKey::new("second");
    issuer.published().keys = vec![next.public()];
    until("the first key is refused", async || earlier.caller().await.err()).await;
    let watch = server.to(&next.sign(&issuer.claims(json!({})))).await.watch(&run.id(), 0).await;
    drop(run);
    watch.finish().await.ended(Outcome::Cancelled);
}

#[tokio::test]
async fn a_worker_whose_token_expires_finishes_its_call_first() {
    let issuer = Issuer::start().await;
    let project = Project::new(POOL)
        .agent("job", "kind: function\nfunction: once")
        .file("tokens.yaml", "oidc: {grants: [{may: [call, attach]}]}");
    let server = serve(&project, &Model::echoing().await, &issuer).await;
    let run = server.to(&issuer.token(json!({}))).await.spawn(profile("job")).await;
    // A slow machine may need a second token.
    let (mut worker, call) = until("a call to a worker whose token soon expires", async || {
        let brief = server.to(&issuer.token(json!({"exp": seconds_from_now(3)}))).await;
        let mut worker = Worker::attach(&brief, offer()).await.ok()?;
        let Ok(Some(ToWorker::Call(call))) = worker.next().await else { return None };
        Some((worker, call))
    })
    .await;
    assert!(matches!(worker.next().await, Ok(Some(ToWorker::Drain(_)))));
    worker.answer(&call, json!("done"));
    assert_eq!(reason(worker.next().await), "TOKEN_EXPIRED");
    run.finish().await.ended(Outcome::Ok);
}

const GRANTS: &str = "oidc:
  grants:
    - {when: {realm_access.roles: staff, email_verified: true}, may: [call, approve, see_all]}
    - {when: {scope: jobs}, may: [call], workspaces: {claim: 'https://shop.example/repos'}, labels: {plan: paid}}
    - {when: {groups: customers}, profiles: [solo], labels: {customer: {claim: org_id}}}";

#[tokio::test]
async fn claims_give_rights_scopes_and_labels() {
    let issuer = Issuer::start().await;
    let model = Model::answering([text("done"), held()]).await;
    let project = Project::solo("").file("tokens.yaml", GRANTS);
    let server = serve(&project, &model, &issuer).await;
    let with = async |claims: Json| server.to(&issuer.token(claims)).await;

    let staff = json!({"realm_access": {"roles": ["a", "staff"]}, "email_verified": true});
    assert_eq!(with(staff).await.caller().await.unwrap().rights, ["call", "approve", "see_all"]);
    let job =
        with(json!({"scope": "openid jobs", "https://shop.example/repos": ["a", "b"]})).await.caller().await.unwrap();
    assert_eq!((job.workspaces.unwrap().names, &*job.labels["plan"]), (vec!["a".into(), "b".into()], "paid"));
    assert_eq!(with(json!({"scope": "jobs"})).await.caller().await.unwrap().workspaces, Some(Names::default()));
    for claims in [
        json!({"realm_access": {"roles": ["staff"]}}),
        json!({"groups": "not customers"}),
        json!({"groups": ["customers"]}),
    ] {
        assert_eq!(reason(with(claims).await.caller().await), "NOT_PERMITTED");
    }

    let customer = with(json!({"groups": ["customers"], "org_id": 42})).await;
    customer.run(goal("g")).await.ended(Outcome::Ok);
    assert_eq!(customer.runs().await[0].labels["customer"], "42");
    assert_eq!(refused(customer.client().spawn(of_customer("43")).await).2, "labels.customer");

    let mut run = customer.spawn(goal("g")).await;
    project.write("tokens.yaml", GRANTS.replace("groups: customers", "groups: others"));
    server.reload().await;
    assert_eq!(reason(run.drain().await), "NOT_PERMITTED");
}

#[tokio::test]
async fn settings_that_could_not_work_are_refused_at_the_start() {
    let model = Model::echoing().await;
    let project = Project::solo("");
    let issuer = |url| vec!["--oidc-issuer", url, "--oidc-audience", "tenter"];
    for (flags, tokens, words) in [
        (issuer("http://issuer.invalid"), "tokens: []", "an https URL"),
        (vec!["--oidc-issuer", "http://127.0.0.1:1"], "tokens: []", "--oidc-audience"),
        (vec![], GRANTS, "needs --oidc-issuer"),
        (
            issuer("http://127.0.0.1:1"),
            "oidc:\n  grants:\n    - {}\n    - {when: {a: b}}",
            "oidc.grants.0 (line 3) has no `when`",
        ),
        (issuer("http://127.0.0.1:1"), "oidc:\n  grants:\n    - when: {groups: [a, b]}", "one value"),
        (
            issuer("http://127.0.0.1:1"),
            "oidc:\n  grants:\n    - when:\n      may: [call]",
            "when (line 3) has no value",
        ),
        (
            issuer("http://127.0.0.1:1"),
            "oidc:\n  grants:\n    - profile: [a]",
            "`oidc.grants.0` (line 3): a key is not known; did you mean `profiles`?",
        ),
        (issuer("http://127.0.0.1:1"), "oidc:\n  grants:\n    - labels: {a: {claims: b}}", "or {claim: NAME}"),
        (vec![], "tokens:\n  - {principal: a, labels: {customer: 42}}", "(line 2): expected text; put it in quotes"),
        (vec![], "tokens:\n  - {principal: a, may: [aprove]}", "(line 2): that is no right; did you mean `approve`?"),
        (issuer("http://127.0.0.1:1"), "oidc:\n  grants:\n    - profiles: solo", "`oidc.grants.0` (line 3)"),
        (issuer("http://127.0.0.1:1"), "oidc:\n  grants:\n", "oidc.grants (line 2) has no value"),
    ] {
        project.write("tokens.yaml", tokens);
        let failed = output(project.serving(&model).args(flags).args(["--tokens", "tokens.yaml"])).await;
        assert!(failed.code == 2 && failed.err.contains(words), "{words}: {failed}");
    }
    assert!(!project.has(".tenter"));
}
