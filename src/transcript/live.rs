//! The transcript of a conversation that is going on.

use std::ops::{Deref, DerefMut, Range};
use std::sync::Arc;

use super::edit::{change, insert_user, mend_calls, next_tool_result};
use super::hash::with_message;
use super::settings::{Settings, store_text};
use crate::model::{Format, Message, ModelRequest, Role, ToolSpec, is_signed_over_history};
use crate::proto::transcript_edit::Kind as Edit;
use crate::proto::{
    CallPosition, CutOutput, InsertedText, LlmCall, MessageRange, RecordedPrompt, Reference, StoredText,
    TranscriptEdit, Turns,
};
use crate::run::{HashChain, RequestHash, SteerText};
use crate::runtime::ValueBatch;

/// The next request of a conversation, and how it follows from one that is in the log.
pub struct Transcript {
    request: ModelRequest,
    /// The `seq` of the `llm_call` whose request the edits in `unlogged` apply to, or 0 if they start from no messages.
    follows: u64,
    unlogged: Vec<Unlogged>,
    /// The hash of the settings that `follows` had.
    logged_settings: Option<HashChain>,
    /// For each message, the hash of all up to and including it. It is filled in when a call needs it.
    hashes: Vec<HashChain>,
    settings_hash: Option<HashChain>,
    /// Filled in only for a conversation that others go on from.
    tools_hash: Option<HashChain>,
    turn_of: Option<u32>,
}

/// An edit that no call has logged yet.
enum Unlogged {
    Edit(Edit),
    /// A message that no event holds, and the edit that will append it once its text is stored.
    Text(String, fn(StoredText) -> Edit),
    /// The same, for a user's message that goes before the one with this index.
    Insertion(String, u32),
}

impl Transcript {
    /// With the model and the settings of `request`, and no messages.
    pub fn new(request: ModelRequest) -> Self {
        Self {
            request: ModelRequest { messages: Vec::new(), ..request },
            follows: 0,
            unlogged: Vec::new(),
            logged_settings: None,
            hashes: Vec::new(),
            settings_hash: None,
            tools_hash: None,
            turn_of: None,
        }
    }

    pub fn request(&self) -> &ModelRequest {
        &self.request
    }

    pub fn messages(&self) -> &[Message] {
        &self.request.messages
    }

    pub fn set_temperature(&mut self, temperature: Option<f64>) {
        self.settings_mut().temperature = temperature;
    }

    /// An optional format is one that the messages ask for too.
    pub fn set_format(&mut self, format: Format, is_optional: bool) {
        let request = self.settings_mut();
        request.format = format;
        request.format_is_optional = is_optional;
    }

    pub fn set_tools(&mut self, tools: Arc<[ToolSpec]>) {
        self.settings_mut().tools = tools;
    }

    /// Lets another thread or run find its calls in the log, and go on from them. `starter` began the conversation.
    pub fn mark_as_turns_of(&mut self, starter: u32) {
        self.turn_of = Some(starter);
        self.request.is_sent_again = true;
    }

    fn settings_mut(&mut self) -> &mut ModelRequest {
        self.settings_hash = None;
        self.tools_hash = None;
        &mut self.request
    }

    /// Appends a message that no event holds. A tool's result is always in an event, so it cannot come this way.
    pub fn append(&mut self, role: Role, text: impl Into<String>) {
        let (role, edit): (Role, fn(_) -> Edit) = match role {
            Role::System => (role, Edit::AppendSystem),
            Role::Assistant => (role, Edit::AppendAssistant),
            Role::User | Role::Tool => (Role::User, Edit::AppendUser),
        };
        let message = Message::new(role, text);
        self.unlogged.push(Unlogged::Text(message.text.clone(), edit));
        self.request.messages.push(message);
    }

    /// Appends `message` just as the event numbered `seq` holds it.
    pub fn append_logged(&mut self, seq: u64, message: Message) {
        self.unlogged.push(Unlogged::Edit(Edit::AppendEvent(seq)));
        self.request.messages.push(message);
    }

    /// Answers the first tool call that has no answer yet, with the output of the `tool_result` numbered `seq`.
    pub fn append_tool_result(&mut self, seq: u64, output: String, media: &[Reference], is_error: bool) {
        self.append_logged(seq, next_tool_result(self.messages(), output, media, is_error));
    }

    /// Appends the reply that the event `seq` holds, with its tool calls made fit to be sent back.
    pub fn append_calls(&mut self, seq: u64, reply: Message) {
        self.append_logged(seq, reply);
        for edit in mend_calls(self.messages(), self.messages().len() - 1) {
            self.edit(edit);
        }
    }

    /// Appends `messages`, which are what the log has for `turns`.
    pub fn append_turns(&mut self, turns: Turns, mut messages: Vec<Message>) {
        self.unlogged.push(Unlogged::Edit(Edit::AppendTurns(turns)));
        self.request.messages.append(&mut messages);
    }

    /// Leaves only the instructions, and has the next call follow from no other.
    pub fn clear_turns(&mut self) {
        let instructions =
            std::mem::take(&mut self.request.messages).into_iter().filter(|one| one.role == Role::System);
        *self = Self { turn_of: self.turn_of, ..Self::new(std::mem::take(&mut self.request)) };
        for message in instructions {
            self.append(Role::System, message.text);
        }
    }

    /// Adds an image or a PDF to the last message.
    pub fn attach(&mut self, media: Reference) {
        self.edit(Edit::Attach(Box::new(media)));
    }

    /// Has compaction keep the last message word for word.
    pub fn keep_last(&mut self) {
        self.keep(self.messages().len().saturating_sub(1));
    }

    pub fn keep(&mut self, message: usize) {
        if let Some(message) = self.request.messages.get_mut(message) {
            message.is_kept = true;
        }
    }

    pub fn insert_user(&mut self, at: usize, text: String) {
        insert_user(&mut self.request.messages, at, text.clone());
        self.unlogged.push(Unlogged::Insertion(text, at as u32));
        self.hashes.truncate(at);
    }

    pub fn append_steers(&mut self, steers: Vec<SteerText>) {
        for steer in steers {
            self.append_logged(steer.seq, Message::new(Role::User, steer.message));
            self.keep_last();
        }
    }

    pub fn drop_output(&mut self, message: usize) {
        self.edit(Edit::DropOutput(message as u32));
    }

    pub fn cut_output(&mut self, message: usize, max_bytes: usize) {
        let kept_bytes = self.messages()[message].text.floor_char_boundary(max_bytes) as u64;
        self.edit(Edit::CutOutput(CutOutput { message: message as u32, kept_bytes }));
    }

    pub fn clear_arguments(&mut self, message: usize, call: usize) {
        self.edit(Edit::ClearArguments(CallPosition { message: message as u32, call: call as u32 }));
    }

    pub fn drop_media(&mut self, message: usize) {
        self.edit(Edit::DropMedia(message as u32));
    }

    /// Takes a reply's opaque state away.
    pub fn forget_state(&mut self, message: usize) {
        self.edit(Edit::ForgetState(message as u32));
    }

    pub fn forget_all_state(&mut self) {
        for at in 0..self.messages().len() {
            let message = &self.messages()[at];
            if message.reasoning.is_some() || message.tool_calls.iter().any(|call| !call.extra.is_empty()) {
                self.forget_state(at);
            }
        }
    }

    /// Takes away the state that was signed over the instructions and tools with this hash, unless they are still the same.
    pub fn forget_state_unless_under(&mut self, preamble_hash: &str) {
        let is_signed = |at: &usize| self.messages()[*at].reasoning.as_deref().is_some_and(is_signed_over_history);
        let signed: Vec<usize> = (0..self.messages().len()).filter(is_signed).collect();
        if !signed.is_empty() && self.preamble_hash() != preamble_hash {
            signed.into_iter().for_each(|at| self.forget_state(at));
        }
    }

    fn preamble_hash(&mut self) -> String {
        let instructions = self.messages().iter().take_while(|message| message.role == Role::System);
        let messages = instructions.fold(HashChain::default(), with_message);
        let hash_tools = || HashChain::default().then(Settings::of(&self.request).tools.as_deref());
        let settings = *self.tools_hash.get_or_insert_with(hash_tools);
        RequestHash { messages, settings }.finish("", [])
    }

    pub fn remove(&mut self, messages: Range<usize>) {
        if !messages.is_empty() {
            self.edit(Edit::Remove(MessageRange { start: messages.start as u32, end: messages.end as u32 }));
        }
    }

    fn edit(&mut self, edit: Edit) {
        if let Some(first_changed) = change(&mut self.request.messages, &edit) {
            self.hashes.truncate(first_changed);
            self.unlogged.push(Unlogged::Edit(edit));
        }
    }

    /// Replaces the request with `request`, whose messages must be plain texts. Leading messages that both have in
    /// common are not stored again.
    pub fn replace(&mut self, mut request: ModelRequest) {
        let wanted = std::mem::take(&mut request.messages);
        let pairs = self.messages().iter().zip(&wanted);
        let shared = pairs.take_while(|(has, wants)| has.role == wants.role && has.text == wants.text).count();
        self.remove(shared..self.messages().len());
        for message in wanted.into_iter().skip(shared) {
            self.append(message.role, message.text);
        }
        request.messages = std::mem::take(&mut self.request.messages);
        *self.settings_mut() = request;
    }

    pub fn hash(&mut self) -> RequestHash {
        let mut messages = self.hashes.last().copied().unwrap_or_default();
        for message in &self.request.messages[self.hashes.len()..] {
            messages = with_message(messages, message);
            self.hashes.push(messages);
        }
        let settings = *self.settings_hash.get_or_insert_with(|| Settings::of(&self.request).hash());
        RequestHash { messages, settings }
    }

    /// Builds what an `llm_call` stores of this request. The texts that it refers to go into `values`.
    pub fn record(&mut self, values: &mut ValueBatch) -> RecordedPrompt {
        let has_new_settings = Some(self.hash().settings) != self.logged_settings;
        let settings = has_new_settings.then(|| Box::new(Settings::of(&self.request).store(values)));
        let edits = self.unlogged.iter().map(|unlogged| match unlogged {
            Unlogged::Edit(edit) => edit.clone(),
            Unlogged::Text(text, append) => append(store_text(text.clone(), values)),
            Unlogged::Insertion(text, at) => {
                Edit::InsertUser(InsertedText { at: *at, text: Some(store_text(text.clone(), values)) })
            }
        });
        let edits = edits.map(|edit| TranscriptEdit { kind: Some(edit) }).collect();
        let preamble_hash = self.turn_of.map(|_| self.preamble_hash()).unwrap_or_default();
        let Self { follows, turn_of, .. } = *self;
        RecordedPrompt { follows, edits, settings, turn_of, preamble_hash, ..RecordedPrompt::default() }
    }

    /// The `llm_call` numbered `seq` has logged this request, so later calls can follow from it.
    pub fn was_logged_as(&mut self, seq: u64) {
        self.follows = seq;
        self.logged_settings = Some(self.hash().settings);
        self.unlogged = Vec::new();
    }

    /// Notes that replay has reached `call`, which carried `steers`. Later calls follow from it only if its hash
    /// matches this request. It may not: store format 1 stores no requests, and another build may word one differently.
    pub fn was_replayed_as(&mut self, seq: u64, call: &LlmCall, steers: &[SteerText]) {
        if self.hash().finish(&call.model, steers.iter().map(|steer| &*steer.message)) == call.request_hash {
            self.was_logged_as(seq);
        }
    }

    /// The request as one call sends it: to the model `name`, and with `steers` at its end.
    pub fn outgoing(&mut self, name: &str, steers: &[SteerText]) -> Outgoing<'_> {
        let request = &mut self.request;
        let message_count = request.messages.len();
        request.messages.extend(steers.iter().map(|steer| Message::new(Role::User, &steer.message)));
        let alias = std::mem::replace(&mut request.model, name.to_owned());
        Outgoing { alias, message_count, max_output_tokens: request.max_output_tokens, request }
    }
}

/// A transcript's request, lent to one call so that it need not be copied. It is put back as it was when this is
/// dropped.
pub struct Outgoing<'a> {
    request: &'a mut ModelRequest,
    alias: String,
    message_count: usize,
    max_output_tokens: Option<u64>,
}

impl Deref for Outgoing<'_> {
    type Target = ModelRequest;

    fn deref(&self) -> &ModelRequest {
        self.request
    }
}

impl DerefMut for Outgoing<'_> {
    fn deref_mut(&mut self) -> &mut ModelRequest {
        self.request
    }
}

impl Drop for Outgoing<'_> {
    fn drop(&mut self) {
        self.request.model = std::mem::take(&mut self.alias);
        self.request.messages.truncate(self.message_count);
        self.request.max_output_tokens = self.max_output_tokens;
        for attachment in self.request.messages.iter_mut().flat_map(|message| &mut message.attachments) {
            attachment.loaded = None;
        }
    }
}
