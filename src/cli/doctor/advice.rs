//! What to change after a model has failed.

use crate::failure::Failure;
use crate::model::{BAD_TOOL_CALL, KEY_COMMAND_FAILED, NO_KEY, NO_MODEL, TRUNCATED};

pub const FOR_TOOLS: &str = "Agents with tools need a model that calls them. A local server may need that turned on: \
    llama.cpp needs a chat template with tools, and vLLM needs --enable-auto-tool-choice.";
pub const FOR_JSON: &str =
    "Routers, planners and output schemas need JSON. Keep llm.json_mode on, or use a stronger model.";

pub fn for_failure(failure: &Failure) -> &'static str {
    let message = failure.message().to_lowercase();
    let says = |signs: &[&str]| signs.iter().any(|sign| message.contains(sign));
    match failure.code() {
        NO_MODEL | NO_KEY => "Set that, and try again.",
        KEY_COMMAND_FAILED => "Run api_key_command yourself. It must print the key alone, and exit 0.",
        "connection_error" if says(&["through the proxy"]) => "Check the proxy, or add the server's host to NO_PROXY.",
        "connection_error" if says(&["certificate"]) => "Name the server's certificate authority in SSL_CERT_FILE.",
        "connection_error" => "Start the server, or correct base_url or --llm-url.",
        "timeout" => "Check that the server is not stuck. If it is only slow, raise llm.timeout_s.",
        "bad_response" | "incomplete_stream" => "Check base_url, and that `api` names what the server speaks.",
        TRUNCATED => "Raise llm.max_output_tokens, or lower the profile's `reasoning`.",
        BAD_TOOL_CALL => FOR_TOOLS,
        _ if says(&["http 401", "http 403", "api key", "api_key"]) => {
            "Check the key, and its rights: api_key, api_key_command, headers or the vendor's variable."
        }
        _ if says(&["http 429", "http 402", "quota", "credit"]) => "Check the account's rate limits and credit.",
        _ if says(&["temperature"]) => "Remove `temperature` from the config, since this model takes none.",
        _ if says(&["effort", "thinking"]) && !says(&["/responses"]) => "Remove or change the profile's `reasoning`.",
        _ if says(&["/responses"]) => "Set `api: responses`, or leave `api` unset.",
        _ if says(&["tool"]) => FOR_TOOLS,
        _ if says(&["http 404", "http 405", "http 30"]) => {
            "Check the model's name, the path of base_url (it often ends in /v1), and `api`."
        }
        _ if says(&["http 5"]) => "The server has trouble of its own. Try again, or give the alias a `fallback`.",
        _ => "Check the model's name, and that `api` names what the server speaks.",
    }
}
