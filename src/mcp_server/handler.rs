//! The methods that rmcp calls, on standard input and over HTTP alike.

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, ErrorCode, Implementation, ListToolsResult, PaginatedRequestParams,
    ServerCapabilities, ServerConfig,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler};

use super::call::Call;
use super::call_context::{Defaults, OverHttp};
use super::tools::tool;
use crate::api::{Api, ApiError, CallHeaders, Code};
use crate::proto::ListProfilesRequest;
use crate::run_report::find_profile;
use crate::util::text::first_chars;

const INSTRUCTIONS: &str = "Each tool is an agent that works on a goal by itself, which can take minutes. A result \
    ends with Tenter's own report: whether the work passed its checks, and what became of any changed files.";

#[derive(Clone)]
pub struct Handler {
    pub api: Api,
    pub defaults: Defaults,
}

fn protocol_error(error: ApiError) -> ErrorData {
    let code = if error.code == Code::InvalidArgument { ErrorCode::INVALID_PARAMS } else { ErrorCode(-32000) };
    ErrorData::new(code, error.message.clone(), Some(error.info_as_json()))
}

/// A trace context in the request's `_meta` is the call's own, so it wins over that of the HTTP request.
fn headers_of(context: &RequestContext<RoleServer>) -> CallHeaders {
    let mut headers = OverHttp::of(context).map(|http| http.headers.clone()).unwrap_or_default();
    if let Some(parent) = context.meta.get_traceparent() {
        headers.traceparent = Some(parent.to_owned());
        headers.tracestate = context.meta.get_tracestate().map(str::to_owned);
    }
    headers
}

impl ServerHandler for Handler {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("tenter", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        request: Option<PaginatedRequestParams>,
        context: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let page_token = request.and_then(|request| request.cursor).unwrap_or_default();
        let request = ListProfilesRequest { page_token, page_size: 0 };
        let page = self.api.list_profiles(&headers_of(&context), request).await.map_err(protocol_error)?;
        let offered = page.profiles.into_iter().filter(|profile| self.defaults.offers(&profile.name));
        let mut listed = ListToolsResult::with_all_items(offered.map(tool).collect());
        listed.next_cursor = Some(page.next_page_token).filter(|token| !token.is_empty());
        Ok(listed)
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let headers = headers_of(&context);
        let profile = find_profile(&self.api, &headers, &request.name).await.map_err(protocol_error)?;
        let unknown =
            || ErrorData::invalid_params(format!("there is no tool `{}`", first_chars(&request.name, 100)), None);
        let profile = profile
            .filter(|profile| profile.name == request.name && self.defaults.offers(&profile.name))
            .ok_or_else(unknown)?;
        Call { api: &self.api, defaults: &self.defaults, headers, profile, context }.make(request).await
    }
}
