//! `tenter conversations`: a server's conversations, or the messages of one.

use super::args::Conversations;
use super::client::{Client, connect};
use super::exit::Exit;
use super::terminal::{fitted, say, say_json, table, to_the_second};
use crate::proto::{
    Conversation, ConversationMessage, GetConversationRequest, ListConversationsRequest, Outcome, Reference, Role,
};

pub async fn conversations(
    Conversations { conversation_id, limit, json, remote }: Conversations,
) -> anyhow::Result<Exit> {
    let mut client = connect(&remote).await?;
    match conversation_id {
        Some(id) => show(&mut client, id, json).await?,
        None => list(&mut client, limit, json).await?,
    }
    Ok(Exit::Ok)
}

async fn list(client: &mut Client, limit: usize, json: bool) -> anyhow::Result<()> {
    let mut request =
        ListConversationsRequest { page_size: limit.try_into().unwrap_or(i32::MAX), ..Default::default() };
    let mut all = Vec::new();
    loop {
        let page = client.list_conversations(request.clone()).await?.into_inner();
        all.extend(page.conversations);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() || all.len() >= limit {
            break;
        }
    }
    all.truncate(limit);
    if json {
        return all.iter().try_for_each(|conversation| say_json("Conversation", conversation));
    }
    let row = |one: Conversation| {
        let updated = to_the_second(one.update_time).unwrap_or_default();
        let state = if one.busy { "busy" } else { "idle" };
        vec![one.conversation_id, state.to_owned(), updated.to_string(), one.last_run_id, fitted(&one.goal, 60)]
    };
    let titles = ["CONVERSATION", "STATE", "UPDATED", "LAST RUN", "FIRST MESSAGE"];
    Ok(say(table(&titles, all.into_iter().map(row)))?)
}

async fn show(client: &mut Client, conversation_id: String, json: bool) -> anyhow::Result<()> {
    let mut request = GetConversationRequest { conversation_id, ..GetConversationRequest::default() };
    loop {
        let page = client.get_conversation(request.clone()).await?.into_inner();
        for message in &page.messages {
            if json { say_json("ConversationMessage", message)? } else { say(shown(message))? }
        }
        if page.next_page_token.is_empty() {
            return Ok(());
        }
        request.page_token = page.next_page_token;
    }
}

/// The text is indented, so that it cannot pose as the heading of another message.
fn shown(message: &ConversationMessage) -> String {
    let heading = match (message.role(), message.outcome()) {
        (Role::Assistant, _) => "assistant".to_owned(),
        (_, Outcome::Unspecified | Outcome::Ok) => format!("user (run {})", message.run_id),
        (_, outcome) => format!("user (run {}, {})", message.run_id, outcome.word()),
    };
    let cut = if message.text_cut { "\n[cut]" } else { "" };
    let named = |file: &Reference| format!("\n[{}]", file.describe());
    let body = format!("{}{cut}{}", message.text, message.media.iter().map(named).collect::<String>());
    format!("{heading}:\n  {}", body.replace('\n', "\n  "))
}
