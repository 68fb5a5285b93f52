//! Sending messages, and reading conversations and what waits for people.

use tonic::Status;

use super::*;

/// A message of the conversation `c`.
pub fn message(said: &str) -> SpawnRequest {
    SpawnRequest { conversation_id: "c".into(), ..goal(said) }
}

pub fn handoff(agent: &str) -> (&'static str, Json) {
    ("handoff", json!({"agent": agent}))
}

pub fn ask_user(question: &str) -> (&'static str, Json) {
    ("ask_user", json!({"question": question}))
}

impl Asked {
    pub fn last_user_message(&self) -> &str {
        self.content(self.messages().iter().rposition(|message| message["role"] == "user").unwrap())
    }

    pub fn follows_a_call(&self) -> bool {
        self.messages().last().unwrap()["role"] == "tool"
    }

    /// As `role: text`, without the instructions.
    pub fn turns(&self) -> Vec<String> {
        let turn = |at: usize| format!("{}: {}", self.messages()[at]["role"].as_str().unwrap(), self.content(at));
        (1..self.messages().len()).map(turn).collect()
    }

    /// Whether it begins with all of `earlier`, as that was sent. A cache's marks and empty reasoning do not count.
    pub fn begins_with(&self, earlier: &Self) -> bool {
        let parts = |asked: &Self| {
            let sent = asked.raw.to_string().replace(r#","cache_control":{"type":"ephemeral"}"#, "");
            let sent = sent.replace(r#","reasoning_content":"""#, "");
            let mut sent: Json = serde_json::from_str(&sent).unwrap();
            let list = ["messages", "input", "contents"].into_iter().find(|list| sent[list].is_array()).unwrap();
            (sent[list].take(), sent)
        };
        let ((now, rest), (before, rest_before)) = (parts(self), parts(earlier));
        now.as_array().unwrap().starts_with(before.as_array().unwrap()) && rest == rest_before
    }
}

impl Model {
    /// Answers each message with `re <message>`.
    pub async fn echoing() -> Self {
        Self::start(|asked| text(format!("re {}", asked.last_user_message()))).await
    }

    pub fn last_asked(&self) -> Asked {
        self.asked().pop().unwrap()
    }
}

impl Server {
    pub async fn conversation(&self, request: GetConversationRequest) -> Result<GetConversationResponse, Status> {
        Ok(self
            .client()
            .get_conversation(GetConversationRequest { conversation_id: "c".into(), ..request })
            .await?
            .into_inner())
    }

    /// The texts of the conversation `c`.
    pub async fn said(&self) -> Vec<String> {
        let page = self.conversation(GetConversationRequest { page_size: 500, ..Default::default() }).await.unwrap();
        page.messages.into_iter().map(|message| message.text).collect()
    }

    pub async fn delete_conversation(&self) -> Result<(), Status> {
        let request = DeleteConversationRequest { conversation_id: "c".into(), ..Default::default() };
        self.client().delete_conversation(request).await.map(drop)
    }

    pub async fn answer(&self, asked: &Event, text: &str) -> Result<QuestionSettled, Status> {
        let Some(Kind::QuestionAsked(asked)) = &asked.kind else { panic!("{asked:?}") };
        let request =
            AnswerRequest { question_id: asked.question_id.clone(), text: text.into(), ..AnswerRequest::default() };
        Ok(self.client().answer(request).await?.into_inner().settled.unwrap())
    }

    pub async fn approve_with(&self, asked: &Event, arguments: impl ToString) -> Result<ApprovalSettled, Status> {
        let Some(Kind::ApprovalRequested(asked)) = &asked.kind else { panic!("{asked:?}") };
        let request = ApproveRequest {
            approval_id: asked.approval_id.clone(),
            decision: Decision::Allow.into(),
            approver: "me".into(),
            arguments: arguments.to_string(),
            ..ApproveRequest::default()
        };
        Ok(self.client().approve(request).await?.into_inner().settled.unwrap())
    }

    pub async fn pending(&self) -> Vec<Pending> {
        self.client().list_pending(ListPendingRequest::default()).await.unwrap().into_inner().pending
    }

    /// Runs the command line against this server.
    pub async fn command(&self, project: &Project, args: &[&str]) -> Output {
        output(project.command(args).args(["--server", &format!("http://{}", self.address)])).await
    }
}

impl Project {
    /// Whether any row of its store holds `text`, on either kind of store.
    pub fn stores(&self, text: &str) -> bool {
        let Some(url) = self.shared_database_url() else {
            return self.bytes_in(".tenter").windows(text.len()).any(|bytes| bytes == text.as_bytes());
        };
        let tables = psql(&url, &["-c", "SELECT tablename FROM pg_tables WHERE tablename LIKE 'tenter%'"]);
        let rows: String = tables.lines().map(|table| psql(&url, &["-c", &format!("TABLE {table}")])).collect();
        rows.contains(text) || rows.contains(&hex::encode(text))
    }
}
