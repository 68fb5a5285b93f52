//! Stopping a worker's call that nobody waits for any more, and reporting what became of it.

use serde_json::json;

use super::{Context, Shared};
use crate::data::Data;
use crate::failure::Category;
use crate::proto::CallResult;
use crate::run::Command;
use crate::util::text::first_chars;
use crate::workers::WorkerCall;

const LATE_ANSWER_CHARS: usize = 4000;
const UNCONFIRMED: &str = "Its worker did not confirm that it has stopped, so it may still be running.";

/// A call that a worker is working on. If it is dropped, the thread's ending and a drain wait for the worker to stop.
pub struct InFlight {
    /// `None` once the call is over.
    pub worker_call: Option<WorkerCall>,
    cx: Context,
    name: String,
    is_tool: bool,
}

impl InFlight {
    pub fn new(cx: &Context, worker_call: WorkerCall, name: &str, is_tool: bool) -> Self {
        Self { worker_call: Some(worker_call), cx: cx.copy(), name: name.to_owned(), is_tool }
    }
}

impl Drop for InFlight {
    fn drop(&mut self) {
        if let (Some(worker_call), Ok(runtime)) = (self.worker_call.take(), tokio::runtime::Handle::try_current()) {
            runtime.spawn(stop(self.cx.copy(), worker_call, std::mem::take(&mut self.name), self.is_tool));
        }
    }
}

async fn stop(cx: Context, worker_call: WorkerCall, name: String, is_tool: bool) {
    let Shared { host, owner, .. } = &*cx.thread;
    let thread = cx.no();
    let remark = match host.clock.within(host.limits.remote_cancel_s.duration(), worker_call.cancel()).await.flatten() {
        Some(result) if is_tool => late_answer(result).await,
        Some(_) => None,
        None => {
            owner.tell(Command::CancelUnconfirmed { thread, name });
            is_tool.then(|| UNCONFIRMED.to_owned())
        }
    };
    if let Some(remark) = remark {
        owner.tell(Command::CutOffTool { thread, call: cx.step, remark });
    }
}

/// What a tool that was told to stop answered all the same. `None` if that only confirms the cancel.
async fn late_answer(result: CallResult) -> Option<String> {
    let (how, answer) = match result.error {
        Some(error) if error.category == Category::Cancelled.word() => return None,
        Some(error) => ("failed with", error.message),
        None => match Data::from_wire(Some(result.output?)).await {
            Ok(file) if file.as_media().is_some() => ("returned a file that was not kept:", file.render()),
            Ok(value) => ("returned", Some(value.render()).filter(|text| !matches!(&**text, "" | "null"))?),
            Err(wrong) => ("returned what could not be read:", wrong.message().to_owned()),
        },
    };
    let kept = first_chars(&answer, LATE_ANSWER_CHARS);
    let lost = match answer.len() - kept.len() {
        0 => String::new(),
        bytes => format!(" {bytes} more bytes were not kept."),
    };
    // It is quoted, so that it cannot pose as the host's words.
    Some(format!("Its worker was told to stop, and {how} {}.{lost}", json!(kept)))
}
