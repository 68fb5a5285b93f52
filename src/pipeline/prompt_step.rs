//! A skill with `runtime: prompt`: its template goes to a model, and the answer onto its ports.

use std::sync::Arc;

use serde_json::{Value as Json, json};

use super::component::{StepCall, StepOutput};
use crate::context::Context;
use crate::data::Data;
use crate::fabric::{ComponentSpec, ModelRole, PortType, Skill, TemplatePart, template_parts};
use crate::failure::{Category, Failure, detail};
use crate::model::Message;
use crate::prompting::{ModelChoice, Prompt, Sources, bounded, json_in, text_in};
use crate::run::keys;
use crate::util::text::clip;

const SYSTEM: &str =
    "You are one step of a pipeline. Do what the message asks, from the material in it alone, and invent nothing.";

pub async fn run(cx: &Context, skill: &Skill, spec: &ComponentSpec, call: &StepCall) -> Result<StepOutput, Failure> {
    let settings = spec.prompt.clone().unwrap_or_default();
    let usual = ModelChoice::of(cx, ModelRole::Interpreter);
    let choice = ModelChoice {
        model: settings.model.unwrap_or(usual.model.clone()),
        temperature: settings.temperature.or(usual.temperature),
        temperature_is_default: settings.temperature.is_none() && usual.temperature_is_default,
        ..usual
    };
    let sources = settings.grounding.unwrap_or(true).then(|| {
        let mut sources = Sources::default();
        sources.add_json(&call.params);
        call.inputs.values().for_each(|data| sources.add(data));
        sources
    });
    let grounded = |answer: &Json, steers: &[String]| {
        sources.as_ref().map_or(Ok(()), |sources| sources.check_with(steers, answer))
    };

    let system = format!("{SYSTEM} {}", reply_format(spec));
    let user = render(cx, skill, call);
    let media = call.inputs.values().filter_map(Data::as_media).map(|file| cx.blackboard().reference_to(file));
    let prompt = Prompt::new(&choice, system, Vec::new(), user).showing(media.collect());
    let answered = if spec.outputs.is_empty() {
        let read = |reply: &Message, steers: &[String]| {
            let text = Json::from(text_in(&reply.text)?);
            grounded(&text, steers).map(|()| StepOutput::new(json!({"text": text, "outputs": {}})))
        };
        prompt.until_grounded(cx, keys::PROMPT, read).await
    } else {
        let read = |reply: &Message, steers: &[String]| {
            let output = on_ports(spec, json_in(cx, &reply.text)?)?;
            grounded(&output.result["outputs"], steers).map(|()| output)
        };
        prompt.for_json(&choice, Some(Arc::new(schema(spec)))).until_grounded(cx, keys::PROMPT, read).await
    };
    Ok(answered?.value)
}

fn render(cx: &Context, skill: &Skill, call: &StepCall) -> String {
    let template = skill.section("instructions").unwrap_or_default();
    let fill = |(part, written): (TemplatePart, &str)| match part {
        TemplatePart::Text(text) => text.to_owned(),
        TemplatePart::Unknown => written.to_owned(),
        TemplatePart::Objective(format) => format.apply(None, call.objective.clone()),
        TemplatePart::Param(name, format) => {
            format.apply(Some(&call.params[name]), Data::from(call.params[name].clone()).render())
        }
        TemplatePart::Input(port, format) => {
            let rendered = call.input(port).map(Data::render).unwrap_or_default();
            let shown = bounded(cx, port, rendered, cx.shown_limits().input_shown_bytes as usize);
            format.apply(call.input(port).and_then(Data::as_json), shown)
        }
    };
    template_parts(&template).into_iter().map(fill).collect()
}

fn reply_format(spec: &ComponentSpec) -> String {
    let key = |(name, port): (&String, &crate::fabric::Port)| {
        let kind = match port.kind() {
            PortType::Text => "a string",
            PortType::Number => "a number",
            PortType::Json => "an object or a list",
            _ => "any value",
        };
        format!("\n- \"{name}\": {kind}. {}", port.description).trim_end().to_owned()
    };
    if spec.outputs.is_empty() {
        return "Answer in plain text.".to_owned();
    }
    format!("Answer with one JSON object that has these keys:{}", spec.outputs.iter().map(key).collect::<String>())
}

fn schema(spec: &ComponentSpec) -> Json {
    let rule = |(name, port): (&String, &crate::fabric::Port)| match port.kind() {
        PortType::Text => (name.clone(), json!({"type": "string"})),
        PortType::Number => (name.clone(), json!({"type": "number"})),
        PortType::Json => (name.clone(), json!({"type": ["object", "array"]})),
        _ => (name.clone(), json!({})),
    };
    json!({"type": "object", "properties": spec.outputs.iter().map(rule).collect::<Json>(), "required": spec.outputs.keys().collect::<Vec<_>>()})
}

fn on_ports(spec: &ComponentSpec, answer: Json) -> Result<StepOutput, Failure> {
    let wrong = |details| Failure::of(Category::LlmOutput, "the answer does not have the outputs asked for", details);
    let Json::Object(mut given) = answer else {
        return Err(wrong(vec![detail("", "not_an_object", "the answer must be a JSON object")]));
    };
    let mut output = StepOutput::default();
    let mut kept = serde_json::Map::new();
    let mut mistakes = Vec::new();
    for (name, port) in &spec.outputs {
        match given.shift_remove(name) {
            None => {
                mistakes.push(detail(format!("outputs.{name}"), "missing", format!("the key `{name}` is required")))
            }
            Some(value) if !port.kind().accepts(&value.clone().into()) => {
                mistakes.push(detail(
                    format!("outputs.{name}"),
                    "wrong_artifact_type",
                    format!("it must be {}", port.kind().word()),
                ));
            }
            Some(value) => output = output.publish(name, kept.entry(name).or_insert(value).clone()),
        }
    }
    if !mistakes.is_empty() {
        return Err(wrong(mistakes));
    }
    if !given.is_empty() {
        output = output.warn(format!(
            "dropped keys that are not outputs: {}",
            clip(&given.keys().cloned().collect::<Vec<_>>().join(", "), 200)
        ));
    }
    let first_text =
        spec.outputs.iter().find(|(_, port)| port.kind() == PortType::Text).map(|(name, _)| kept[name].clone());
    let text = first_text.unwrap_or_else(|| clip(&json!(kept).to_string(), 4000).into());
    output.result.extend([("text".to_owned(), text), ("outputs".to_owned(), kept.into())]);
    Ok(output)
}
