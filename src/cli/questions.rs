//! Showing a model's question and answering it, and listing all that waits for a person.

use super::approvals::{arguments_with_hint, unread_steers, visible_string};
use super::args::{Answer, Pending};
use super::client::{Client, connect};
use super::exit::Exit;
use super::terminal::{can_ask, fitted, say, say_json, tell, typed_line};
use crate::api::DEFAULT_PRINCIPAL;
use crate::proto::{self, AnswerRequest, CancelRequest, Event, ListPendingRequest, QuestionAsked, pending};

/// The question and its options on one line, so that no part of them can pose as a line of Tenter's.
pub fn described(asked: &QuestionAsked) -> String {
    let options = asked.options.iter().map(|option| format!(" [{option}]"));
    fitted(&format!("{}{}", asked.question, options.collect::<String>()), usize::MAX)
}

/// Only at the terminal does a number pick an option.
fn with_numbered_options(asked: &QuestionAsked) -> QuestionAsked {
    let options = (1..).zip(&asked.options).map(|(number, option)| format!("{number}: {option}"));
    QuestionAsked { options: options.collect(), ..asked.clone() }
}

/// The option that `typed` is the number of, or else `typed` itself.
pub fn answer_meant(asked: &QuestionAsked, typed: String) -> String {
    let option = typed.parse::<usize>().ok().and_then(|number| asked.options.get(number.checked_sub(1)?));
    option.filter(|_| !asked.options.contains(&typed)).cloned().unwrap_or(typed)
}

pub fn answer_request(question_id: String, text: String) -> AnswerRequest {
    AnswerRequest { question_id, text, ..AnswerRequest::default() }
}

pub async fn answer(Answer { question_id, text, remote }: Answer) -> anyhow::Result<Exit> {
    connect(&remote).await?.answer(answer_request(question_id, text)).await?;
    say("answered")?;
    Ok(Exit::Ok)
}

pub async fn pending(Pending { conversation, principal, labels, json, remote }: Pending) -> anyhow::Result<Exit> {
    let mut client = connect(&remote).await?;
    let mut request = ListPendingRequest {
        conversation_id: conversation.unwrap_or_default(),
        principal: principal.unwrap_or_default(),
        labels: labels.into_iter().collect(),
        ..ListPendingRequest::default()
    };
    loop {
        let page = client.list_pending(request.clone()).await?.into_inner();
        for pending in &page.pending {
            if json { say_json("Pending", pending)? } else { say(entry(pending))? }
        }
        if page.next_page_token.is_empty() {
            return Ok(Exit::Ok);
        }
        request.page_token = page.next_page_token;
    }
}

fn entry(pending: &proto::Pending) -> String {
    let (what, command) = match &pending.kind {
        Some(pending::Kind::Question(asked)) => {
            (format!("asks: {}", described(asked)), format!("tenter answer {} TEXT", asked.question_id))
        }
        Some(pending::Kind::Approval(asked)) => {
            let what = format!("wants to call {} with {}", asked.tool, arguments_with_hint(asked, &pending.run_id));
            (what, format!("tenter approve {} [--deny]", asked.approval_id))
        }
        None => ("waits for something that this build does not know".to_owned(), String::new()),
    };
    let conversation = match pending.conversation_id.as_str() {
        "" => String::new(),
        id => format!(" in {}", visible_string(id)),
    };
    let whose = match pending.principal.as_str() {
        DEFAULT_PRINCIPAL => String::new(),
        principal => format!(" for {}", visible_string(principal)),
    };
    format!("{}{whose}{conversation} {what}{}\n  {command}", pending.path, unread_steers(&pending.unread_steers))
}

/// Asks at the terminal, for `tenter run`, which has no server that `tenter answer` could reach.
pub async fn ask_user(client: &mut Client, event: &Event, asked: &QuestionAsked) -> anyhow::Result<()> {
    let prompt = format!("{} asks: {}", event.path, described(&with_numbered_options(asked)));
    let text = loop {
        let typed = if can_ask() { typed_line(&prompt).await? } else { None };
        let Some(typed) = typed else {
            let reason = "the input ended while a question waited".to_owned();
            client.cancel(CancelRequest { thread_id: event.run_id.clone(), reason }).await?;
            return Ok(());
        };
        if !typed.is_empty() {
            break answer_meant(asked, typed);
        }
    };
    match client.answer(answer_request(asked.question_id.clone(), text)).await {
        Err(late) if late.code() == tonic::Code::FailedPrecondition => {
            tell(format_args!("not used: {}", late.message()))
        }
        other => drop(other?),
    }
    Ok(())
}
