//! An agent's card, which says what it does and how to call it.

use serde_json::{Value as Json, json};

use super::message::input_modes;
use crate::api::Api;
use crate::proto::Profile;

pub const VERSION: &str = "1.0";

/// `url` is where the agent is called.
pub fn card(api: &Api, url: &str, profile: &Profile) -> Json {
    let Profile { name, description, .. } = profile;
    let description = if description.is_empty() { format!("The agent {name}.") } else { description.clone() };
    let mut card = described(api, url, name, &description);
    if !profile.variables.is_empty() {
        let variables = profile.variables.join(", ");
        card["skills"][0]["description"] = format!("{description} It takes `metadata.variables`: {variables}.").into();
    }
    if !profile.output_schema.is_empty() {
        card["defaultOutputModes"] = json!(["application/json"]);
    }
    card
}

/// For a caller with no token. It says how to get in, and nothing of the config, not even whether there is such an agent.
pub fn public_card(api: &Api, url: &str) -> Json {
    described(api, url, "agent", "An agent that Tenter runs. With a token, the extended card says what it does.")
}

fn described(api: &Api, url: &str, name: &str, description: &str) -> Json {
    let needs_token = api.access.needs_token();
    let mut card = json!({
        "name": name,
        "description": description,
        "version": env!("CARGO_PKG_VERSION"),
        "supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": VERSION}],
        "capabilities": {"streaming": true, "pushNotifications": false, "extendedAgentCard": needs_token},
        "defaultInputModes": input_modes(),
        "defaultOutputModes": ["text/plain", "application/json"],
        "skills": [{"id": name, "name": name, "description": description, "tags": ["tenter"]}],
    });
    if needs_token {
        let mut schemes = vec![("bearer", json!({"httpAuthSecurityScheme": {"scheme": "Bearer"}}))];
        if let Some(issuer) = api.access.issuer() {
            let discovery = format!("{}/.well-known/openid-configuration", issuer.url().trim_end_matches('/'));
            schemes.push(("oidc", json!({"openIdConnectSecurityScheme": {"openIdConnectUrl": discovery}})));
        }
        card["securityRequirements"] =
            schemes.iter().map(|(name, _)| json!({"schemes": {*name: {"list": []}}})).collect();
        card["securitySchemes"] = schemes.into_iter().collect();
    }
    card
}
