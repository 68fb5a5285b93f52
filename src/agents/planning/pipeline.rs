//! Runs a named pipeline: the kind `pipeline`, and the planner backend `template`.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::json;

use super::{carry_out, inputs, planned_by};
use crate::agents::backend::Setup;
use crate::context::{Behaviour, Conclusion, Context};
use crate::fabric::Profile;
use crate::failure::{Category, Failure};
use crate::pipeline::Catalog;

/// The profile's field that names a pipeline, and that pipeline's name.
pub fn pipeline_of(profile: &Profile) -> Option<(&'static str, String)> {
    let in_options = || Some(("options.pipeline", profile.known_options().pipeline?));
    profile.pipeline.clone().map(|name| ("pipeline", name)).or_else(in_options)
}

pub struct PipelineAgent {
    catalog: Arc<Catalog>,
    name: String,
    as_planner: bool,
}

impl PipelineAgent {
    pub fn new(setup: &Setup) -> Self {
        let name = pipeline_of(setup.profile).map(|(_, name)| name).unwrap_or_default();
        Self { catalog: setup.catalog.clone(), name, as_planner: setup.profile.kind == "planner" }
    }
}

#[async_trait]
impl Behaviour for PipelineAgent {
    async fn run(&self, cx: &Context) -> Result<Conclusion, Failure> {
        let pipeline = self.catalog.pipeline(&self.name)?;
        let offered = inputs::gather(cx).await?;
        // A planner also passes on inputs that the pipeline does not declare. A missing input is left for the
        // validation of the steps to report.
        let inputs = match inputs::onto_ports(offered.clone(), &pipeline.skill) {
            Ok(bound) if self.as_planner => offered
                .into_iter()
                .filter(|(_, input)| !bound.values().any(|used| used.data == input.data))
                .chain(bound.clone())
                .collect(),
            Err(_) if self.as_planner => offered,
            bound => bound?,
        };
        let params = pipeline.complete_params(cx.profile().known_options().params);
        let params = params.map_err(|wrong| {
            Failure::of(Category::Params, format!("the parameters of `{}` are not valid", self.name), wrong)
        })?;
        let valid = self.catalog.validate(pipeline.instantiate(cx.goal(), &params, &inputs), &inputs, &[])?;
        let output = if self.as_planner {
            planned_by(&format!("template:{}", self.name), &valid, &[])
        } else {
            json!({"pipeline": self.name})
        };
        carry_out(cx, &self.catalog, &valid, output).await
    }
}
