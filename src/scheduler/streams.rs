//! Opening a stream on a run's log, whether the run is at work, asleep or over.

use std::sync::Arc;

use super::Scheduler;
use super::waking::Purpose;
use crate::failure::Failure;
use crate::run::{Command, Refusal, Run, ThreadId};
use crate::runtime::{EventStream, Rejection, RequestKey, RunHandle, Selection, View};
use crate::store::Receipt;

/// What a call that starts a thread says of itself and of its stream, and not of the work.
#[derive(Clone, Default)]
pub struct CallOptions {
    /// The token's principal, which need not be the run's.
    pub principal: Arc<str>,
    pub request: Option<RequestKey>,
    pub traceparent: String,
    pub tracestate: String,
    pub deltas: bool,
    pub cancel_on_disconnect: bool,
}

pub struct WatchOrder {
    /// The principal whose limit of open streams this one counts against.
    pub watcher: Arc<str>,
    pub thread: ThreadId,
    pub after: u64,
    pub deltas: bool,
    pub follow: bool,
}

enum Opened {
    Stream(Box<EventStream>),
    /// The run's owner left while the stream was being opened.
    TryAgain(View),
}

impl Scheduler {
    pub(super) fn view(&self, watcher: &str) -> Result<View, Rejection> {
        let permit = Some(self.host.watchers.take(watcher, self.host.clock.now())?);
        Ok(View { selection: Selection::All, deltas: false, follow: true, on_disconnect: None, permit })
    }

    /// `principal` is that of the run which the stream will show.
    pub(super) fn view_for(self: &Arc<Self>, principal: &str, caller: &CallOptions) -> Result<View, Rejection> {
        let mut view = View { deltas: caller.deltas, ..self.view(&caller.principal)? };
        if caller.cancel_on_disconnect {
            let this = self.clone();
            let principal = principal.to_owned();
            view.on_disconnect = Some(Box::new(move |thread| {
                if let Ok(runtime) = tokio::runtime::Handle::try_current() {
                    runtime.spawn(this.stop_for_disconnect(principal, thread));
                }
            }));
        }
        Ok(view)
    }

    async fn stop_for_disconnect(self: Arc<Self>, principal: String, thread: ThreadId) {
        let stop = || async {
            let cause = Failure::cancelled("the caller disconnected");
            let owner = self.live_run(&principal, &thread.run).ok_or(Rejection::OwnedElsewhere)?.handle;
            let stopped = owner.submit(Command::Stop { thread: thread.no, cause }.into(), |_| ());
            stopped.await.map_err(|_gone| Rejection::OwnedElsewhere)
        };
        if let Err(why) = self.while_awake(&principal, &thread.run, Purpose::Stop, stop).await {
            tracing::debug!(run_id = %thread.run, "the run was not stopped when its caller left: {why}");
        }
    }

    pub async fn watch(&self, principal: &str, order: WatchOrder) -> Result<EventStream, Rejection> {
        let WatchOrder { watcher, thread, after, deltas, follow } = order;
        self.stream_from(principal, &thread, after, View { deltas, follow, ..self.view(&watcher)? }).await
    }

    pub(super) async fn replay(
        &self,
        principal: &str,
        receipt: &Receipt,
        view: View,
    ) -> Result<EventStream, Rejection> {
        let thread = ThreadId::parse(&receipt.thread_id).ok_or(Refusal::UnknownThread)?;
        self.stream_from(principal, &thread, receipt.seq - 1, view).await
    }

    pub(super) async fn stream_from(
        &self,
        principal: &str,
        thread: &ThreadId,
        after: u64,
        mut view: View,
    ) -> Result<EventStream, Rejection> {
        let no = thread.no;
        let mut seems_live = self.is_live(&thread.run);
        loop {
            // A run that was woken between the read of its log and the stream's start would leave the stream behind.
            let needs_owner = view.follow && std::mem::take(&mut seems_live);
            let _not_woken =
                if view.follow && !needs_owner { Some(self.waking.lock(thread.run.clone()).await) } else { None };
            let host = self.host.clone();
            let open = move |run: &Run, live: Option<&RunHandle>| {
                if after > run.last_seq && run[no].ended.is_none() {
                    Err(Rejection::CursorAhead(run.last_seq))
                } else if needs_owner && live.is_none() && !run.has_ended() {
                    Ok(Opened::TryAgain(view))
                } else {
                    Ok(Opened::Stream(Box::new(EventStream::new(host, run, live, no, after, view))))
                }
            };
            match self.with_thread(principal, thread, open).await?? {
                Opened::Stream(stream) => return Ok(*stream),
                Opened::TryAgain(unused) => view = unused,
            }
        }
    }
}
