//! The JSON-RPC methods of one agent.

use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::{Value as Json, json};

use super::card::{VERSION, card};
use super::error::{Error, Kind};
use super::follow::{Follower, event_at};
use super::listing::{ListParams, Listing};
use super::message::Message;
use super::task::{self, State};
use crate::api::{Api, ApiError, CallHeaders, Code};
use crate::proto::{self, AnswerRequest, Profile, SteerRequest, update};
use crate::run_report::{Report, Snapshot, cancel_run, run_that_asks, start_run};
use crate::runtime::{Held, Rejection};
use crate::store::nanoseconds_of;
use crate::util::blocking::if_large;

/// The most that a page of ListTasks holds. One task fits even with the largest output, in base64 or
/// with every character escaped.
const PAGE_BYTES: usize = 32 << 20;
const NO_PUSH: &str = "this agent sends no push notifications; use SubscribeToTask or GetTask";

/// One profile, as one caller reaches it.
pub struct Agent {
    pub api: Api,
    pub headers: CallHeaders,
    pub profile: Profile,
    pub url: String,
    /// Counts the outputs in the answer against `limits.buffer_bytes`.
    pub room: Held,
}

pub enum Answer {
    /// The `result`, as JSON text. A page of tasks is written only once, when it is measured.
    One(String),
    Stream(BoxStream<'static, Result<Json, Error>>),
}

#[derive(Deserialize)]
struct SendParams {
    message: Message,
    #[serde(default)]
    configuration: Configuration,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Configuration {
    #[serde(alias = "return_immediately")]
    return_immediately: bool,
    #[serde(alias = "task_push_notification_config")]
    task_push_notification_config: Option<Json>,
}

#[derive(Deserialize)]
struct TaskParams {
    id: String,
}

fn read<T: DeserializeOwned>(params: Json) -> Result<T, Error> {
    serde_path_to_error::deserialize(params).map_err(|why| Kind::InvalidParams.because(format!("params: {why}")))
}

/// In proto JSON a null field is one that is not set. A part's `data` is the caller's own JSON.
fn drop_nulls(json: &mut Json) {
    match json {
        Json::Array(items) => items.iter_mut().for_each(drop_nulls),
        Json::Object(fields) => {
            fields.retain(|_, value| !value.is_null());
            fields.iter_mut().filter(|(name, _)| *name != "data").for_each(|(_, value)| drop_nulls(value));
        }
        _ => {}
    }
}

/// A caller that names no version speaks 0.3, whose methods and messages are others.
fn check_version(named: Option<&str>) -> Result<(), Error> {
    let version = named.map(str::trim).filter(|version| !version.is_empty()).unwrap_or("0.3");
    if version.strip_prefix(VERSION).is_some_and(|patch| patch.is_empty() || patch.starts_with('.')) {
        return Ok(());
    }
    let why = format!("this agent speaks A2A {VERSION} and not {version}; send the header `A2A-Version: {VERSION}`");
    Err(Kind::VersionNotSupported.because(why))
}

impl Agent {
    pub async fn call(mut self, version: Option<&str>, mut request: Json) -> Result<Answer, Error> {
        let has_id = request["id"].is_string() || request["id"].is_number();
        let method = request["method"].as_str().filter(|_| request["jsonrpc"] == "2.0" && has_id).map(str::to_owned);
        let method = method.ok_or_else(|| {
            Kind::InvalidRequest.because(r#"a request is one object with "jsonrpc": "2.0", an `id` and a `method`"#)
        })?;
        check_version(version)?;
        let mut params = Some(request["params"].take()).filter(|params| !params.is_null()).unwrap_or(json!({}));
        // The request may be large, and a call can wait for hours.
        drop(request);
        drop_nulls(&mut params);
        let result = match &*method {
            "SendMessage" => json!({"task": self.send_and_wait(read(params)?).await?}),
            "SendStreamingMessage" => {
                let task = self.send(read(params)?).await?;
                return self.stream(task, true).await;
            }
            "SubscribeToTask" => {
                let task = self.live_task(&read::<TaskParams>(params)?.id).await?;
                return self.stream(task, false).await;
            }
            "GetTask" => {
                let task = self.task(&read::<TaskParams>(params)?.id).await?;
                self.task_json(&task, true).await?
            }
            "ListTasks" => return self.list(read(params)?).await.map(Answer::One),
            "CancelTask" => self.cancel(&read::<TaskParams>(params)?.id).await?,
            "GetExtendedAgentCard" if self.api.access.needs_token() => card(&self.api, &self.url, &self.profile),
            "GetExtendedAgentCard" => {
                return Err(Kind::UnsupportedOperation.because("the public card is the whole one"));
            }
            "CreateTaskPushNotificationConfig"
            | "GetTaskPushNotificationConfig"
            | "ListTaskPushNotificationConfigs"
            | "DeleteTaskPushNotificationConfig" => return Err(Kind::PushNotificationNotSupported.because(NO_PUSH)),
            _ => return Err(Kind::MethodNotFound.because(format!("A2A {VERSION} has no method {method}"))),
        };
        Ok(Answer::One(result.to_string()))
    }

    async fn task(&self, id: &str) -> Result<Snapshot, Error> {
        let task = Snapshot::read(&self.api, &self.headers, id).await?;
        if task.run.profile != self.profile.name {
            return Err(ApiError::from(Rejection::RunNotFound).into());
        }
        Ok(task)
    }

    async fn live_task(&self, id: &str) -> Result<Snapshot, Error> {
        let task = self.task(id).await?;
        if task.result.is_some() { Err(has_ended()) } else { Ok(task) }
    }

    async fn task_json(&mut self, snapshot: &Snapshot, with_artifacts: bool) -> Result<Json, Error> {
        let mut written = task::task(snapshot, task::status(snapshot));
        let Some(result) = &snapshot.result else { return Ok(written) };
        let run_id = &snapshot.run.run_id;
        written["metadata"] = task::metadata(&Report::without_output(run_id, result));
        if with_artifacts {
            let report = Report::read(&self.api, &self.headers, run_id, result, &mut self.room).await?;
            let part = task::output_part(report, result.output.is_some());
            written["artifacts"] = part.map(task::artifact).into_iter().collect();
        }
        Ok(written)
    }

    async fn stream(self, task: Snapshot, ends_at_question: bool) -> Result<Answer, Error> {
        let follower = Follower { api: self.api, headers: self.headers, task, ends_at_question };
        Ok(Answer::Stream(follower.stream().await?.boxed()))
    }

    /// Returns the task as it is once the message is in its log.
    async fn send(&self, SendParams { message, configuration }: SendParams) -> Result<Snapshot, Error> {
        message.check()?;
        if configuration.task_push_notification_config.is_some() {
            return Err(Kind::PushNotificationNotSupported.because(NO_PUSH));
        }
        if !message.task_id.is_empty() {
            self.answer_or_steer(&message).await?;
            return self.task(&message.task_id).await;
        }
        // The caller has most likely left the id out of its answer, and would wait for as long as the question does.
        if let Some(asking) = run_that_asks(&self.api, &self.headers, &message.context_id).await?
            && self.api.outcome_of_request(&self.headers, "", &message.message_id).await?.is_none()
        {
            let why =
                format!("the task {asking} of this context has a question; answer with that taskId, or cancel it");
            return Err(Kind::InvalidParams.because(why));
        }
        let profile = self.profile.name.clone();
        let spawn = if_large(message.file_bytes(), move || message.into_spawn(&profile)).await?;
        let run_id = start_run(&self.api, &self.headers, spawn).await?;
        self.task(&run_id).await
    }

    async fn answer_or_steer(&self, message: &Message) -> Result<(), Error> {
        let Self { api, headers, .. } = self;
        let Message { task_id, message_id, context_id, .. } = message;
        let task = self.task(task_id).await?;
        if !context_id.is_empty() && context_id != task::context_id(&task) {
            return Err(Kind::InvalidParams.because("message.contextId: the task is of another context"));
        }
        let text = message.only_text()?;
        // A repeat goes the way that the message went before, though the task may have another question by now.
        let question_id = match api.outcome_of_request(headers, task_id, message_id).await? {
            None if task.result.is_some() => return Err(has_ended()),
            None => task.questions.into_values().next().map(|asked| asked.question_id),
            Some(earlier) if !earlier.thread_id.starts_with(task_id) => None,
            Some(earlier) => match event_at(api, headers, task_id, earlier.seq).await?.and_then(|event| event.kind) {
                Some(proto::Kind::QuestionSettled(answered)) => Some(answered.question_id),
                _ => None,
            },
        };
        let request_id = message_id.clone();
        match question_id {
            Some(question_id) => drop(api.answer(headers, AnswerRequest { question_id, text, request_id }).await?),
            None => {
                let steer = SteerRequest { request_id, thread_id: task_id.clone(), message: text, interrupt: false };
                drop(api.steer(headers.clone(), steer).await?);
            }
        }
        Ok(())
    }

    async fn send_and_wait(&mut self, params: SendParams) -> Result<Json, Error> {
        let waits = !params.configuration.return_immediately;
        let task = self.send(params).await?;
        let id = task.run.run_id.clone();
        self.wait_for(task, waits).await.map_err(|error| error.of_task(&id))
    }

    async fn wait_for(&mut self, mut task: Snapshot, waits: bool) -> Result<Json, Error> {
        let is_at_work = |task: &Snapshot| matches!(State::of(task), State::Submitted | State::Working);
        if waits && is_at_work(&task) {
            let mut updates = task.watch(&self.api, &self.headers, false).await?;
            while is_at_work(&task)
                && let Some(update) = updates.try_next().await?
            {
                if let Some(update::Kind::Event(event)) = update.kind {
                    task.apply(&event);
                }
            }
        }
        self.task_json(&task, true).await
    }

    async fn cancel(&mut self, id: &str) -> Result<Json, Error> {
        if self.task(id).await?.result.is_none() {
            cancel_run(&self.api, &self.headers, id, "the caller cancelled the task").await?;
        }
        let task = self.task(id).await?;
        if State::of(&task) != State::Canceled {
            return Err(Kind::TaskNotCancelable.because("the task had already ended"));
        }
        self.task_json(&task, true).await
    }

    /// Returns the page as JSON text.
    async fn list(&mut self, params: ListParams) -> Result<String, Error> {
        let with_artifacts = params.include_artifacts;
        let listing = Listing::new(params, &self.profile.name)?;
        let page = self.api.list_runs(&self.headers, listing.request.clone()).await?;
        let mut tasks = Vec::new();
        let mut bytes = 0;
        for run in page.runs {
            let task = match Snapshot::read(&self.api, &self.headers, &run.run_id).await {
                Ok(task) if listing.shows(&task) => task,
                Err(error) if error.code != Code::NotFound => return Err(error.into()),
                _ => continue,
            };
            let text = self.task_json(&task, with_artifacts).await?.to_string();
            bytes += text.len();
            if bytes > PAGE_BYTES {
                return Err(Kind::InvalidParams.because("pageSize: so many tasks are too large for one page; lower it"));
            }
            tasks.push((task.time, text));
        }
        tasks.sort_by_key(|(time, _)| std::cmp::Reverse(time.map(nanoseconds_of)));
        let tasks: Vec<String> = tasks.into_iter().map(|(_, text)| text).collect();
        // Counting all that match would read the whole store.
        let at_least = tasks.len() + usize::from(!page.next_page_token.is_empty());
        let page_size = listing.request.page_size;
        let tasks = tasks.join(",");
        let token = Json::from(page.next_page_token);
        Ok(format!(r#"{{"tasks":[{tasks}],"nextPageToken":{token},"pageSize":{page_size},"totalSize":{at_least}}}"#))
    }
}

fn has_ended() -> Error {
    Kind::UnsupportedOperation.because("the task has ended; to go on, send a message with its contextId and no taskId")
}
