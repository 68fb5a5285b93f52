//! From blackboard keys to the inputs of a plan.

use crate::context::Context;
use crate::fabric::Skill;
use crate::failure::{Category, Failure, detail};
use crate::pipeline::{Input, Inputs};

/// The thread's inputs, each named by the last part of its key. Entries of `options.input_map` add to or replace them.
pub async fn gather(cx: &Context) -> Result<Inputs, Failure> {
    let short = |key: String| (key.rsplit(['.', '/']).next().unwrap_or_default().to_owned(), key);
    let (names, keys): (Vec<String>, Vec<String>) =
        cx.input_keys().into_iter().map(short).chain(cx.profile().known_options().input_map).unzip();
    // An agent's output is under its path, and a path below the root has a slash and no dot.
    let input = |(key, data): (String, _)| Input::of(data, key.contains('/') && !key.contains('.'));
    Ok(names.into_iter().zip(cx.blackboard().read_data(keys).await?.into_iter().map(input)).collect())
}

/// Gives each of a pipeline's ports the input of its name, or else the one unused input of its type.
pub fn onto_ports(mut offered: Inputs, pipeline: &Skill) -> Result<Inputs, Failure> {
    if pipeline.inputs.is_empty() {
        return Ok(offered);
    }
    let mut bound: Inputs = pipeline.inputs.keys().filter_map(|name| offered.shift_remove_entry(name)).collect();
    let mut missing = Vec::new();
    for (name, port) in &pipeline.inputs {
        if bound.contains_key(name) {
            continue;
        }
        match Input::only_for(port.kind(), offered.iter()).cloned().and_then(|only| offered.shift_remove(&only)) {
            Some(input) => {
                bound.insert(name.clone(), input);
            }
            None if port.required => {
                let have: Vec<String> =
                    offered.iter().map(|(name, input)| format!("`{name}` ({})", input.kind.word())).collect();
                let have = if have.is_empty() { "none".to_owned() } else { have.join(", ") };
                let message =
                    format!("it needs an input named `{name}`, or exactly one of type {}", port.kind().word());
                missing.push(
                    detail(format!("inputs.{name}"), "missing_pipeline_input", message)
                        .hinting(format!("the unused inputs are: {have}")),
                );
            }
            None => {}
        }
    }
    Failure::check(Category::Data, format!("the pipeline `{}` lacks an input", pipeline.name), missing).map(|()| bound)
}
