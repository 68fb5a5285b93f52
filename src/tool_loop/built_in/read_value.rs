//! `read_value`: a page of something that was too long to be shown whole.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use crate::context::{Context, ToolOutcome};
use crate::data::{Media, render_stored};
use crate::failure::Failure;
use crate::model::ToolSpec;
use crate::proto::value::Kind;
use crate::tool_loop::arguments::{arguments_in_range, spec_of, text, whole_number};
use crate::tool_loop::tool::{Effect, Tool, ToolUse};
use crate::util::text::first_bytes;

pub struct ReadValue;

#[derive(Deserialize)]
struct Arguments {
    key: String,
    #[serde(default)]
    offset: usize,
}

#[async_trait]
impl Tool for ReadValue {
    fn spec(&self) -> &ToolSpec {
        static SPEC: LazyLock<ToolSpec> = LazyLock::new(|| {
            let properties = json!({"key": text("As the cut named it."), "offset": whole_number(0, "In bytes.")});
            spec_of("read_value", "Read on in something that was cut.", &["key"], properties)
        });
        &SPEC
    }

    fn effect(&self, _: &Context) -> Effect {
        Effect::Reads
    }

    async fn run(&self, cx: &Context, call: ToolUse<'_>) -> Result<ToolOutcome, Failure> {
        let Arguments { key, offset } = arguments_in_range(self.spec(), call.request)?;
        let tools = cx.tools();
        let get_ready = |_| async { Ok(tools.read_slot().await) };
        let (dispatched, _slot) =
            match tools.dispatch_when_ready(call.seq, tools.need(&self.spec().name), get_ready).await? {
                Ok(ready) => ready,
                Err(denial) => return Ok(denial),
            };
        let value = cx.blackboard().value_under(&key).await?;
        if let Some(Kind::Media(media)) = value.kind {
            let outcome = tools.with_media(ToolOutcome::ok(""), vec![Media::from_proto(*media)?]).await;
            return Ok(dispatched.with_reason(outcome));
        }
        let whole = render_stored(value, cx.blackboard().value_bytes()).await?;
        let start = whole.floor_char_boundary(offset);
        // Leave room for the `[cut: ...]` notice, so that the page is not cut again.
        let page = first_bytes(&whole[start..], cx.limits().tool_shown_bytes.0.saturating_sub(key.len() + 100).max(4));
        let text = match start + page.len() {
            end if end < whole.len() => {
                format!("{page}\n[cut: read_value `{key}` from offset {end} of {}]", whole.len())
            }
            _ => page.to_owned(),
        };
        Ok(dispatched.with_reason(ToolOutcome::ok(text)))
    }
}
