//! The request fields that came with store format 2. A replica of release 0.1.0 would ignore them, so a request that
//! uses one must not be passed on to it.

use super::{GetChangeRequest, ListRunsRequest, Policy, RunState, SpawnRequest, Value, value};

impl ListRunsRequest {
    /// The field name of the first filter in use that release 0.1.0 does not have.
    pub fn filter_of_format_2(&self) -> Option<&'static str> {
        let filters = [
            ("profile", !self.profile.is_empty()),
            ("outcome", self.outcome != 0),
            ("config_hash", !self.config_hash.is_empty()),
            ("spawned_after", self.spawned_after.is_some()),
            ("spawned_before", self.spawned_before.is_some()),
            ("conversation_id", !self.conversation_id.is_empty()),
            ("principal", !self.principal.is_empty()),
            ("state", self.state() == RunState::Parked),
        ];
        filters.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}

impl Policy {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        self.hosts.as_ref().map(|_| "policy.hosts")
    }
}

impl GetChangeRequest {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        (self.at_seq > 0).then_some("at_seq").or((self.after_seq > 0).then_some("after_seq"))
    }
}

impl SpawnRequest {
    /// The name of a field in use that release 0.1.0 would ignore.
    pub fn field_of_format_2(&self) -> Option<&'static str> {
        let has_settings =
            |input: &Value| matches!(&input.kind, Some(value::Kind::Table(table)) if table.settings.is_some());
        let of_table = self.inputs.values().any(has_settings).then_some("table.settings");
        self.root_option().or(self.policy.as_ref().and_then(Policy::field_of_format_2)).or(of_table)
    }

    /// The name of the first field in use among those that only a root takes, and that release 0.1.0 does not have.
    pub fn root_option(&self) -> Option<&'static str> {
        let options = [
            ("conversation_id", !self.conversation_id.is_empty()),
            ("after_run_id", !self.after_run_id.is_empty()),
            ("from_start", self.from_start),
            ("discard_change", self.discard_change),
            ("when_busy", self.when_busy != 0),
            ("interactive", self.interactive),
            ("variables", !self.variables.is_empty()),
            ("output_schema", !self.output_schema.is_empty()),
            ("model", !self.model.is_empty()),
            ("priority", self.priority != 0),
        ];
        options.into_iter().find_map(|(field, is_set)| is_set.then_some(field))
    }
}
