//! The calls that read and delete conversations.

use futures::{Stream, TryStreamExt};

use super::call::CallHeaders;
use super::caller::{CONVERSE, READ, not_permitted};
use super::error::{ApiError, invalid};
use super::paging::Pager;
use super::service::Api;
use super::validate;
use crate::fabric::Right;
use crate::proto::{
    ConversationMessage, DeleteConversationRequest, DeleteConversationResponse, GetConversationRequest,
    GetConversationResponse, ListConversationsRequest, ListConversationsResponse,
};
use crate::run::RunId;
use crate::runtime::{EXCHANGES_AT_ONCE, Rejection, messages_of};
use crate::store::{ConversationName, ConversationQuery, Store, StoreError};

impl Api {
    pub async fn get_conversation(
        &self,
        headers: &CallHeaders,
        mut request: GetConversationRequest,
    ) -> Result<GetConversationResponse, ApiError> {
        let name = self.conversation_named(headers, READ, &request.principal, &request.conversation_id).await?;
        let size = std::mem::take(&mut request.page_size);
        let token = std::mem::take(&mut request.page_token);
        let pager = Pager::new(&request, size, &token, 100, 500)?;
        let store = self.scheduler.store();
        let query = ConversationQuery { principal: Some(name.principal), id: Some(name.id), before: None, limit: 1 };
        let conversation = store.conversations().list_conversations(query).await?.pop();
        let conversation = conversation.ok_or(Rejection::ConversationNotFound)?;

        let after = pager.place_in_run()?;
        // Each run has a message, so the newest page needs no more runs than this. Any other is found from the whole branch.
        let limit = if request.newest_first && after.is_none() { pager.size as u32 + 1 } else { u32::MAX };
        let mut runs = store.conversations().branch(&RunId::new(&conversation.last_run_id), limit).await?;
        if !request.newest_first {
            runs.reverse();
        }
        if let Some((run, _)) = &after {
            let gone = || invalid("page_token", "its place is no longer on the conversation's current branch");
            runs.drain(..runs.iter().position(|known| known == run).ok_or_else(gone)?);
        }
        let is_to_come = |(index, message): &(u64, ConversationMessage)| match &after {
            Some((run, last)) if run.as_str() == message.run_id => {
                index != last && (index < last) == request.newest_first
            }
            _ => true,
        };
        let _slot = self.scheduler.read_slot().await;
        let rest =
            messages_in(store, &runs, request.newest_first).try_filter(|one| std::future::ready(is_to_come(one)));
        let (messages, next_page_token) = pager.fill_from_runs(rest, |message| &message.run_id).await?;
        Ok(GetConversationResponse { conversation: Some(conversation), messages, next_page_token })
    }

    pub async fn list_conversations(
        &self,
        headers: &CallHeaders,
        request: ListConversationsRequest,
    ) -> Result<ListConversationsResponse, ApiError> {
        let caller = self.admit(headers, READ).await?;
        let pager = Pager::new(&"conversations".to_owned(), request.page_size, &request.page_token, 50, 500)?;
        let limit = pager.size + 1;
        let mut before = pager.after.clone();
        let mut found = Vec::new();
        loop {
            let query = ConversationQuery { principal: caller.principal_to_list("")?, id: None, before, limit };
            let listed = self.scheduler.store().conversations().list_conversations(query).await?;
            before = listed.last().filter(|_| listed.len() == limit).map(|oldest| oldest.last_run_id.clone());
            for conversation in listed {
                let name = ConversationName {
                    principal: conversation.principal.clone(),
                    id: conversation.conversation_id.clone(),
                };
                if self.is_conversation_in_scope(&caller, &name).await? {
                    found.push(conversation);
                }
            }
            if found.len() >= limit || before.is_none() {
                break;
            }
        }
        let (conversations, next_page_token) = pager.fill(found, |conversation| &conversation.last_run_id);
        Ok(ListConversationsResponse { conversations, next_page_token })
    }

    pub async fn delete_conversation(
        &self,
        headers: &CallHeaders,
        request: DeleteConversationRequest,
    ) -> Result<DeleteConversationResponse, ApiError> {
        let name = self.conversation_named(headers, CONVERSE, &request.principal, &request.conversation_id).await?;
        self.scheduler.delete_conversation(&name).await?;
        Ok(DeleteConversationResponse {})
    }

    /// Unlike a run's id, a conversation's does not say whose it is.
    async fn conversation_named(
        &self,
        headers: &CallHeaders,
        needed: &[Right],
        principal: &str,
        id: &str,
    ) -> Result<ConversationName, ApiError> {
        let caller = self.admit(headers, needed).await?;
        validate::required("conversation_id", id, validate::ID_BYTES)?;
        let principal = if principal.is_empty() { &*caller.principal } else { principal };
        if *principal != *caller.principal && !needed.iter().any(|right| caller.reaches_all(*right)) {
            let message = "the token does not reach other principals' conversations";
            return Err(not_permitted(Some("principal"), message));
        }
        let name = ConversationName { principal: principal.to_owned(), id: id.to_owned() };
        let is_in_scope = self.is_conversation_in_scope(&caller, &name).await?;
        Ok(is_in_scope.then_some(name).ok_or(Rejection::ConversationNotFound)?)
    }
}

/// The messages of `runs`, each with its index among those of its run. They are read only as they are taken.
fn messages_in(
    store: &dyn Store,
    runs: &[RunId],
    newest_first: bool,
) -> impl Stream<Item = Result<(u64, ConversationMessage), StoreError>> {
    async_stream::try_stream! {
        for runs in runs.chunks(EXCHANGES_AT_ONCE) {
            for exchange in store.conversations().exchanges(runs).await? {
                let mut messages: Vec<_> = (0..).zip(messages_of(store, &exchange).await?).collect();
                if newest_first {
                    messages.reverse();
                }
                for message in messages {
                    yield message;
                }
            }
        }
    }
}
