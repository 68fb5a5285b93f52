//! ListProfiles: what a caller can start a run with.

use super::call::CallHeaders;
use super::caller::{READ, READ_ALL_OF};
use super::error::ApiError;
use super::paging::Pager;
use super::service::Api;
use crate::fabric::{self, Definition};
use crate::proto::{Budget, ListProfilesRequest, ListProfilesResponse, Profile};
use crate::util::text::{clip, cut};

const DESCRIPTION_CHARS: usize = 2000;
const INSTRUCTIONS_CHARS: usize = 64 << 10;

impl Api {
    pub async fn list_profiles(
        &self,
        headers: &CallHeaders,
        request: ListProfilesRequest,
    ) -> Result<ListProfilesResponse, ApiError> {
        let caller = self.admit(headers, READ).await?;
        let ListProfilesRequest { page_size, page_token } = request;
        let pager = Pager::new(&(), page_size, &page_token, 500, 500)?;
        let definition = self.scheduler.definition();
        let show = if caller.may_any(READ_ALL_OF) { in_full } else { in_brief };
        let listed = definition
            .profiles
            .values()
            .filter(|profile| Some(&profile.name) > pager.after.as_ref() && profile.name != fabric::REVIEWER)
            .filter(|profile| caller.may_use_profile(&profile.name))
            .map(|profile| show(profile, &definition));
        let (profiles, next_page_token) = pager.fill(listed, |profile| &profile.name);
        let mut workspaces = self.scheduler.workspaces().names();
        workspaces.retain(|name| caller.may_use_workspace(name));
        let settings = self.scheduler.settings();
        let models = settings.models.aliases().into_iter().filter(|_| !caller.only_converses()).cloned().collect();
        let root = self.default_profile(&caller).unwrap_or_default();
        Ok(ListProfilesResponse { profiles, next_page_token, root, workspaces, models })
    }
}

/// What anyone who may start the profile needs to know.
fn in_brief(profile: &fabric::Profile, definition: &Definition) -> Profile {
    let schema = profile.output_schema.as_ref().and_then(|name| definition.schemas.get(name));
    Profile {
        name: profile.name.clone(),
        kind: profile.kind.clone(),
        backend: profile.backend.clone(),
        description: clip(&profile.description, DESCRIPTION_CHARS),
        sub_agents: profile.sub_agents.clone(),
        handoffs: profile.handoffs.clone(),
        variables: profile.variables.0.keys().cloned().collect(),
        inputs: profile.inputs.clone(),
        output_schema: profile.output_schema.clone().unwrap_or_default(),
        output_schema_json: schema.map(ToString::to_string).unwrap_or_default(),
        ..Profile::default()
    }
}

/// For a caller that may read prompts, which hold the instructions too.
fn in_full(profile: &fabric::Profile, definition: &Definition) -> Profile {
    Profile {
        // For want of a description, this is the start of the instructions.
        description: clip(&profile.card_text(), DESCRIPTION_CHARS),
        instructions: cut(&profile.instructions, INSTRUCTIONS_CHARS),
        model: profile.model.clone().unwrap_or_default(),
        tools: profile.offered_tools().unwrap_or_default().to_vec(),
        policy: profile.ceiling(),
        budget: Some(profile.budget.into()).filter(|budget| *budget != Budget::default()),
        ..in_brief(profile, definition)
    }
}
