//! What ListProfiles and GetUsage say of the config, and to whom.

use crate::support::*;

const HEADER: &str = "workspaces: {one: {path: one}, two: {path: two}}
llm: {models: {fast: {name: small}}}
usage: {labels: [customer]}";
const AGENT: &str = "---\nkind: llm\nmodel: fast\ntools: [grep]\nbudget: {max_llm_calls: 3}\n---\nBe brief.\n";

async fn server() -> (Project, Server) {
    let project = Project::new(HEADER).file("agents/solo/AGENT.md", AGENT).file("one/a", "").file("two/a", "");
    let tokens = [
        ("operator", "principal: operator"),
        ("scoped", "principal: scoped, workspaces: [two]"),
        ("user", "principal: user, may: [converse]"),
    ];
    let server = project.serve_to(&Model::playing([]).await, &tokens).await;
    (project, server)
}

async fn listed(server: &Server, token: &str) -> (Profile, ListProfilesResponse) {
    let caller = server.as_caller(token).await;
    let page = caller.client().list_profiles(ListProfilesRequest::default()).await.unwrap().into_inner();
    (page.profiles.iter().find(|profile| profile.name == "solo").unwrap().clone(), page)
}

#[tokio::test]
async fn a_caller_is_told_what_it_can_start_a_run_with() {
    let (_project, server) = server().await;
    let (solo, page) = listed(&server, "operator").await;
    assert_eq!((solo.instructions.trim(), &*solo.model), ("Be brief.", "fast"));
    assert_eq!(solo.tools, ["grep"]);
    assert_eq!(solo.policy.unwrap().tools.unwrap().names, ["grep"]);
    assert_eq!(solo.budget, Some(Budget { max_llm_calls: Some(3), ..Budget::default() }));
    assert_eq!(page.workspaces, ["one", "two"]);
    assert_eq!(page.models, ["fast"]);
    assert_eq!(listed(&server, "scoped").await.1.workspaces, ["two"]);

    let usage = server.as_caller("operator").await.usage(GetUsageRequest::default()).await.unwrap();
    assert_eq!(usage.label_keys, ["customer"]);
}

#[tokio::test]
async fn one_who_only_converses_learns_nothing_of_how_an_agent_works() {
    let (_project, server) = server().await;
    let (solo, page) = listed(&server, "user").await;
    assert_eq!(
        solo,
        Profile { name: "solo".into(), kind: "llm".into(), backend: "fabric".into(), ..Profile::default() }
    );
    assert!(page.workspaces.is_empty() && page.models.is_empty());
    assert!(server.as_caller("user").await.usage(GetUsageRequest::default()).await.unwrap().label_keys.is_empty());
}
