//! How a tool loop begins: its tools, and its first request.

use futures::FutureExt;

use super::delegation::DelegationTools;
use super::state::LoopState;
use super::tool::Transfer;
use super::tool_set::ToolSet;
use crate::context::{Context, Handed};
use crate::fabric::{ModelRole, without_ordinals};
use crate::failure::Failure;
use crate::model::Message;
use crate::prompting::{AnswerRules, ModelChoice, OpeningMessages, Prompt, Sources, with_memory_heading};
use crate::proto::Turns;
use crate::transcript::PastTurns;

/// Before its first call, the turns of a root are those that the run started from.
const EARLIER_TURNS: Turns = Turns { of: 0, before: 1 };

pub async fn open(
    cx: &Context,
    system: &str,
    role: ModelRole,
    rules: &AnswerRules,
    delegation: Option<&DelegationTools>,
) -> Result<LoopState, Failure> {
    let choice = ModelChoice::of(cx, role);
    let prompt = if cx.profile().project_instructions {
        Prompt::begin(&choice, system.to_owned() + &cx.files().instructions().boxed().await?)
    } else {
        Prompt::begin(&choice, system)
    };
    let mut state = match cx.conversation().handed() {
        Some(handed) => take_over(cx, prompt, rules, delegation, handed).boxed().await?,
        None => begin(cx, prompt, rules, delegation).await?,
    };
    state.has_children = delegation.is_some();
    state.prompt.terms.is_followed_by_step = true;
    if let Some(starter) = cx.conversation().starter() {
        state.prompt.transcript.mark_as_turns_of(starter);
    }
    // With tools there is no JSON mode: some servers never call a tool when they are also asked for JSON.
    state.prompt = if state.tools.specs.is_empty() {
        rules.apply(state.prompt, &choice)
    } else {
        state.prompt.offering(state.tools.specs.clone())
    };
    if let Some(earlier) = state.earlier_preamble_hash.take() {
        state.prompt.transcript.forget_state_unless_under(&earlier);
    }
    Ok(state)
}

async fn tools_of(cx: &Context, delegation: Option<&DelegationTools>) -> Result<ToolSet, Failure> {
    match delegation {
        Some(tools) => tools.for_thread(cx).await,
        None => ToolSet::default().for_thread(cx).await,
    }
}

async fn begin(
    cx: &Context,
    prompt: Prompt,
    rules: &AnswerRules,
    delegation: Option<&DelegationTools>,
) -> Result<LoopState, Failure> {
    let is_continued = cx.is_root() && cx.conversation().is_continued();
    let has_history = cx.blackboard().has_history() && !is_continued;
    let OpeningMessages { history, mut text, media, sources } =
        OpeningMessages::with_inputs(cx, cx.input_keys(), has_history, rules.grounded).await?;
    let mut memory = cx.memory().await?;
    let mut state = LoopState::new(prompt.after(history), tools_of(cx, delegation).await?, sources);
    if is_continued {
        let earlier = cx.conversation().earlier_turns(!state.tools.specs.is_empty()).boxed().await?;
        memory = lines_not_in(&earlier.messages, &memory);
        go_on_from(cx, &mut state, EARLIER_TURNS, earlier);
        text.extend(cx.files().notices().await?.iter().map(|notice| format!("\n\n[From the host: {notice}.]")));
    }
    let memory = with_memory_heading(memory);
    state.add_source(&memory);
    state.prompt = state.prompt.asking(text + &memory).showing(media);
    Ok(state)
}

async fn take_over(
    cx: &Context,
    prompt: Prompt,
    rules: &AnswerRules,
    delegation: Option<&DelegationTools>,
    handed: &Handed,
) -> Result<LoopState, Failure> {
    let mut state = LoopState::new(prompt, tools_of(cx, delegation).await?, rules.grounded.then(Sources::default));
    go_on_from(cx, &mut state, handed.turns, cx.conversation().turns(handed.turns).await?);
    if let Some(message) = &handed.message {
        let text = cx.text_of(message.text.clone()).await?;
        state.add_source(&text);
        state.prompt = state.prompt.asking(text).showing(message.media.clone());
    }
    state.prompt.keep_goal(cx.goal());
    Ok(state)
}

fn go_on_from(cx: &Context, state: &mut LoopState, turns: Turns, past: PastTurns) {
    state.transfer = next_holder(cx, &past.holder);
    state.earlier_preamble_hash = Some(past.preamble_hash.clone());
    state.add_sources_in(&past.messages);
    state.prompt.go_on_from(turns, past);
}

/// The handoff that brings the conversation nearer to `holder`, who had it last, if today's config still allows that.
fn next_holder(cx: &Context, holder: &str) -> Option<Transfer> {
    let below = holder.strip_prefix(&without_ordinals(cx.path()))?.strip_prefix('/')?;
    let agent = cx.profile().handoffs.iter().find(|agent| below.split('/').next() == Some(agent))?;
    Some(Transfer::To { agent: agent.clone(), with_last_message: true })
}

fn lines_not_in(turns: &[Message], memory: &str) -> String {
    let is_new = |line: &&str| !turns.iter().any(|message| message.text.contains(line));
    memory.lines().filter(is_new).collect::<Vec<_>>().join("\n")
}
