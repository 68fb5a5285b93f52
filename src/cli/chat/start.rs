//! Opening a chat: its config, its data folder, and the conversation that it goes on with.

use std::io::IsTerminal;
use std::path::PathBuf;

use sha2::{Digest, Sha256};

use super::asking::Asking;
use super::editor::Editor;
use super::screen::{INDENT, Screen, Tone};
use super::state::Chat;
use crate::cli::args::{self, LogFormat};
use crate::cli::client::{self, Client, event_after, root_result};
use crate::cli::exit::{Exit, bad_usage};
use crate::cli::setup::{NO_MODEL_NOTICE, for_one_user, load, source_of_answers, start_exporter, tell_warnings};
use crate::cli::terminal::{can_ask, say, start_logging};
use crate::proto::{
    Assignment, Check, Conversation, GetConversationRequest, Kind, ListConversationsRequest, Policy, Role,
    SpawnRequest, WatchRequest, WhenBusy,
};
use crate::run::RunId;
use crate::runtime::Rejection;
use crate::server::{SavedSettings, Server, Tenter};
use crate::util::text::cut;

const ID_PREFIX: &str = "chat-";
const MESSAGES_RECALLED: i32 = 6;

pub async fn chat(tenter: Tenter, mut args: args::Chat) -> anyhow::Result<Exit> {
    if !can_ask() || !std::io::stdout().is_terminal() {
        return Err(bad_usage("`tenter chat` needs a terminal; in a script, use `tenter run` with --conversation"));
    }
    start_logging("error,opentelemetry=off,rmcp=off", LogFormat::Text);
    if let Some(config) = args.config.as_ref().filter(|config| !config.exists()) {
        return Err(bad_usage(format!(
            "there is no config folder `{}`; type your message once the chat has begun, and name a chat as --resume=ID",
            config.display()
        )));
    }
    if args.runtime.workspaces.is_empty() {
        args.runtime.workspaces.push(".".into());
    }
    let mut tenter = for_one_user(tenter);
    let path = std::env::var_os("PATH").unwrap_or_default();
    tenter.usual_shell =
        std::env::split_paths(&path).any(|folder| folder.join("bash").exists()).then(|| "bash".to_owned());
    let fabric = load(tenter, args.config.as_deref(), &args.extras, &args.runtime).await?;
    tell_warnings(&fabric);
    let mut next = first_request(&args, fabric.workspace_names().map_err(bad_usage)?);
    if !next.profile.is_empty() {
        Rejection::check_profile(&fabric.parsed().definition, &next.profile).map_err(bad_usage)?;
    }
    let folders = args.runtime.workspaces.iter().map(|folder| folder.canonicalize()).collect::<Result<Vec<_>, _>>()?;
    let data = args.data.clone().map_or_else(|| usual_data_folder(&folders), Ok)?;
    let settings = SavedSettings::of(&fabric).map_err(bad_usage)?;
    let exporter = start_exporter(&args.runtime)?;
    let server = fabric.open_as(crate::store::Role::Guest, &data).await.map_err(bad_usage)?;
    if source_of_answers(&server) == Some(NO_MODEL_NOTICE) {
        return Err(bad_usage(
            "a chat needs a model: pass --model with openai/NAME, anthropic/NAME or gemini/NAME, or pass --llm-url URL --model NAME",
        ));
    }
    tokio::spawn(server.scheduler().clone().clear_abandoned_files());
    let mut client = client::embedded(&server);
    let earlier = match &args.resume {
        Some(id) => Some(find_earlier(&mut client, &server, id).await?),
        None => None,
    };
    if let Some(earlier) = &earlier {
        keep_checks_and_approvals(&mut client, &earlier.last_run_id, &args, &mut next).await?;
    }
    next.conversation_id = earlier.as_ref().map_or_else(new_id, |earlier| earlier.conversation_id.clone());

    let (editor, printer) = Editor::start().map_err(|error| bad_usage(format!("cannot use this terminal: {error}")))?;
    let mut chat = Chat {
        client,
        editor,
        screen: Screen::new(printer),
        asking: Asking::default(),
        next,
        folder: folders.first().cloned().filter(|_| folders.len() == 1),
        data_folder: data,
        settings,
        unmerged: None,
        discarded: None,
        undone: Vec::new(),
        unsent: Vec::new(),
        steers_sent: Vec::new(),
        has_runs: earlier.is_some(),
        is_over: false,
    };
    chat.greet(&server, &folders, args.runtime.no_sandbox);
    let talked = async {
        if let Some(earlier) = &earlier {
            chat.recall(earlier).await?;
        }
        chat.talk().await
    };
    let talked = talked.await;
    server.scheduler().drain(async {}).await;
    exporter.finish().await;
    let farewell =
        chat.has_runs.then(|| format!("To go on, run the same command with --resume={}", chat.next.conversation_id));
    // The editor gives the terminal back when it is dropped.
    drop(chat);
    if let Some(farewell) = farewell {
        say(farewell)?;
    }
    talked.map(|()| Exit::Ok)
}

fn new_id() -> String {
    format!("{ID_PREFIX}{}", &uuid::Uuid::new_v4().simple().to_string()[..8])
}

fn first_request(args: &args::Chat, roots: Vec<String>) -> SpawnRequest {
    // With several folders, a check runs in each.
    let in_each = |command: &String| -> Vec<Check> {
        roots.iter().map(|root| Check { command: command.clone(), root: root.clone(), timeout_s: None }).collect()
    };
    let checks = args.checks.iter().flat_map(in_each).collect();
    let ask = args.ask.iter().cloned().chain(args.runtime.no_sandbox.then(|| "shell".to_owned())).collect();
    SpawnRequest {
        profile: args.profile.clone().unwrap_or_default(),
        assignment: Some(Assignment {
            checks,
            workspace_roots: Some(roots.into_iter().collect()),
            ..Assignment::default()
        }),
        policy: Some(Policy { ask, ..Policy::default() }),
        when_busy: WhenBusy::Reject.into(),
        interactive: true,
        deltas: true,
        cancel_on_disconnect: true,
        ..SpawnRequest::default()
    }
}

/// A resumed chat keeps its checks and its approvals, unless the flags name others.
async fn keep_checks_and_approvals(
    client: &mut Client,
    run_id: &str,
    args: &args::Chat,
    next: &mut SpawnRequest,
) -> anyhow::Result<()> {
    if let Some(Kind::Spawned(last)) = event_after(client, run_id, 0).await?.and_then(|event| event.kind) {
        if args.checks.is_empty() {
            next.assignment.get_or_insert_default().checks = last.assignment.unwrap_or_default().checks;
        }
        if args.ask.is_empty() {
            let ask = &mut next.policy.get_or_insert_default().ask;
            let more: Vec<String> =
                last.policy.unwrap_or_default().ask.into_iter().filter(|one| !ask.contains(one)).collect();
            ask.extend(more);
        }
    }
    Ok(())
}

/// The default data folder lies outside the workspace, so that a chat leaves nothing there.
fn usual_data_folder(workspaces: &[PathBuf]) -> anyhow::Result<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    let state = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let state = state.ok_or_else(|| bad_usage("there is no home folder to keep the chat in; pass --data DIR"))?;
    let hash =
        workspaces.iter().fold(Sha256::new(), |hash, folder| hash.chain_update(folder.as_os_str().as_encoded_bytes()));
    let name = workspaces.first().and_then(|folder| folder.file_name()).unwrap_or_default().to_string_lossy();
    Ok(state.join("tenter").join(format!(
        "{}-{}",
        crate::fabric::plain_name(&name),
        hex::encode(&hash.finalize()[..4])
    )))
}

/// The chat `id`, or the last one if that is empty. If its process died in the middle of a run, that run is resumed.
async fn find_earlier(client: &mut Client, server: &Server, id: &str) -> anyhow::Result<Conversation> {
    let mut request = ListConversationsRequest { page_size: 500, ..ListConversationsRequest::default() };
    let earlier = loop {
        let page = client.list_conversations(request.clone()).await?.into_inner();
        let is_meant = |one: &Conversation| {
            one.conversation_id == id || (id.is_empty() && one.conversation_id.starts_with(ID_PREFIX))
        };
        match page.conversations.into_iter().find(is_meant) {
            Some(found) => break found,
            None if page.next_page_token.is_empty() => {
                return Err(bad_usage(format!("there is no such chat of this folder to resume {id}").trim_end()));
            }
            None => request.page_token = page.next_page_token,
        }
    };
    if earlier.busy && !server.scheduler().resume_if_orphaned(&RunId::new(&earlier.last_run_id)).await? {
        return Err(bad_usage(format!("{} is at work in another terminal", earlier.conversation_id)));
    }
    Ok(earlier)
}

impl Chat {
    fn greet(&mut self, server: &Server, folders: &[PathBuf], is_unconfined: bool) {
        let names: Vec<_> = folders.iter().map(|folder| folder.display().to_string()).collect();
        self.screen.say(Tone::Heading, "", &format!("Tenter, in {}", names.join(", ")));
        let promise = match is_unconfined {
            true => "There is no sandbox, so a command has all your rights.",
            false => "The agent works on a copy. Your folder changes only when you merge.",
        };
        self.screen.say(Tone::Quiet, "", promise);
        self.screen.say(Tone::Quiet, "", "Type to steer it, and press Escape to interrupt. /help has more.");
        for check in self.next.assignment.iter().flat_map(|assignment| &assignment.checks) {
            self.screen.say(Tone::Quiet, "", &format!("Each change must pass `{}`.", check.command));
        }
        if let Some(policy) = self.next.policy.as_ref().filter(|policy| !policy.ask.is_empty()) {
            self.screen.say(Tone::Quiet, "", &format!("You are asked before: {}.", policy.ask.join(", ")));
        }
        let has_skills = folders.iter().any(|folder| folder.join(".claude/skills").is_dir());
        if has_skills && server.scheduler().definition().guides.is_empty() {
            self.screen.say(Tone::Quiet, "", "To use this project's skills, pass --skills .claude/skills.");
        }
        let refusal = server.scheduler().workspaces().confinement.refusal(true).map(|why| format!("warning: {why}"));
        for warning in
            source_of_answers(server).map(str::to_owned).into_iter().chain(refusal).chain(server.sandbox_warnings())
        {
            self.screen.say(Tone::Plain, "", &warning);
        }
        self.screen.gap();
    }

    /// Shows the last messages, and then goes on with the last run or offers its change.
    async fn recall(&mut self, earlier: &Conversation) -> anyhow::Result<()> {
        let request = GetConversationRequest {
            conversation_id: earlier.conversation_id.clone(),
            page_size: MESSAGES_RECALLED,
            newest_first: true,
            ..GetConversationRequest::default()
        };
        for message in self.client.get_conversation(request).await?.into_inner().messages.iter().rev() {
            let lead = if message.role() == Role::User { "> " } else { INDENT };
            self.screen.say(Tone::Quiet, lead, &cut(message.text.trim(), 2000));
            self.screen.gap();
        }
        let run_id = &earlier.last_run_id;
        if let Some(result) = root_result(&mut self.client, run_id).await? {
            return self.offer(run_id, &result).await;
        }
        self.screen.say(Tone::Quiet, "", "That message was cut off, and its work now goes on.");
        let request = WatchRequest { thread_id: run_id.clone(), deltas: true, ..WatchRequest::default() };
        let stream = self.client.watch(request).await?.into_inner();
        self.follow(stream).await
    }
}
