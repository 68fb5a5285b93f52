//! What a call of an MCP or worker tool needs before it is sent: the policy's permission, and if it is destructive,
//! approval by a person or the reviewer.

use serde_json::{Map, Value as Json};

use super::listing::ListedTool;
use crate::acceptance::review_call;
use crate::context::{Context, DispatchedCall, ToolOutcome};
use crate::data::{parse_json, unquote_nested};
use crate::fabric::{OutputSchema, Trust, Verifier};
use crate::failure::Failure;
use crate::model::{ToolSpec, portable_schema};
use crate::proto::Need;
use crate::run::fits;
use crate::tool_loop::tool::{Effect, ToolUse};

pub struct OutsideTool {
    pub spec: ToolSpec,
    /// What its server or worker calls it.
    pub own_name: String,
    /// As its server or worker gave it. `spec` has the form that model APIs take.
    pub own_schema: Json,
    /// The tool's usual name if it was renamed, or else empty. Policies match this name too.
    shared_name: String,
}

impl OutsideTool {
    /// `None` if no model API would take the tool.
    pub fn new(listed: &ListedTool) -> Option<Self> {
        let spec = ToolSpec::new(&listed.full_name(), &listed.description, portable_schema(&listed.parameters)?);
        let shared_name = Some(listed.usual_name()).filter(|usual| *usual != spec.name).unwrap_or_default();
        Some(Self { spec, own_name: listed.name.clone(), own_schema: listed.parameters.clone(), shared_name })
    }

    /// The call's arguments as a JSON object. The error is for the model to read.
    pub fn arguments_of(&self, call: &ToolUse) -> Result<Map<String, Json>, &'static str> {
        let mut given = parse_json(&call.request.arguments).unwrap_or_default();
        unquote_nested(&mut given, &self.spec.parameters);
        if let Json::Object(given) = given { Ok(given) } else { Err("The arguments must be a JSON object.") }
    }

    fn is_among(&self, patterns: &[String]) -> bool {
        patterns.iter().any(|pattern| fits(pattern, &self.own_name))
    }

    pub fn effect(&self, trust: &Trust) -> Effect {
        if self.is_among(&trust.read_only) { Effect::Reads } else { Effect::ChangesOutside }
    }

    /// The tool's own schema counts too, since the operator wrote the condition with that in mind.
    fn is_harmless(&self, arguments: &Json, trust: &Trust) -> bool {
        let satisfies =
            |schema: &Json| OutputSchema::new(schema.clone()).is_ok_and(|rules| rules.mismatches(arguments).is_empty());
        let meets_condition = |condition| satisfies(condition) && satisfies(&self.own_schema);
        self.is_among(&trust.harmless) || trust.harmless_when.get(&self.own_name).is_some_and(meets_condition)
    }

    pub fn need(&self, cx: &Context, call: &ToolUse, arguments: &Json, trust: &Trust) -> Need {
        let writes = self.effect(trust) == Effect::ChangesOutside;
        let is_destructive = writes && !self.is_harmless(arguments, trust);
        let must_ask = is_destructive && trust.verified_by == Verifier::Person;
        Need {
            shared_name: self.shared_name.clone(),
            writes,
            outside_effect: writes,
            is_outside: true,
            must_ask,
            // Arguments that a person wrote need no reviewer.
            was_reviewed: cx.has_logged(call.key) || (is_destructive && !must_ask && !cx.tools().is_edited()),
            ..cx.tools().need(&self.spec.name)
        }
    }

    /// Has the call reviewed if `need` says so, and then dispatches it. The inner error is the denial to show the
    /// model.
    pub async fn dispatch(
        &self,
        cx: &Context,
        call: &ToolUse<'_>,
        need: Need,
    ) -> Result<Result<DispatchedCall, ToolOutcome>, Failure> {
        if need.was_reviewed {
            if let Err(why) = cx.tools().would_permit(need.clone()).await? {
                return Ok(Err(ToolOutcome::denied(why)));
            }
            let review =
                review_call(cx, call.key, &self.spec.name, &self.spec.description, &call.request.arguments).await?;
            if !review.approved {
                let why = format!("the host's reviewer did not allow it: {}", review.reasons);
                return Ok(Err(ToolOutcome::denied(why)));
            }
        }
        cx.tools().dispatch(call.seq, need).await
    }
}
