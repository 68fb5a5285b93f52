//! One turn's tool calls. They run together, or in the order asked if one has an effect, and each gets exactly one result.

use futures::future::try_join_all;

use super::delegation::DelegationTools;
use super::tool::Running;
use super::tool_set::ToolSet;
use crate::context::{Context, ToolOutcome, ToolProgress};
use crate::failure::Failure;
use crate::model::{ToolRequest, ToolSpec};
use crate::proto::ToolStatus;
use crate::run::keys;
use crate::util::text::{first_chars, suggest};

/// All that one thread is offered.
pub struct Tools<'a> {
    pub delegation: Option<&'a DelegationTools>,
    pub bench: ToolSet,
}

impl Tools<'_> {
    pub fn specs(&self) -> impl Iterator<Item = &ToolSpec> {
        self.delegation.into_iter().flat_map(DelegationTools::specs).chain(&self.bench.specs)
    }

    /// The outcomes are in the order of `calls`. Each is logged as soon as it is there, so a slow call cannot cost a
    /// finished one its result.
    pub async fn run(&self, cx: &Context, calls: &[ToolRequest], turn: u32) -> Result<Vec<ToolOutcome>, Failure> {
        let (mut outcomes, mut rest) = (Vec::new(), calls);
        while !rest.is_empty() {
            // A child that is asked for after a write waits for it, so that it finds what was written.
            let first_write = rest.iter().position(|call| self.has_effect(cx, call)).unwrap_or(rest.len());
            let later_child = rest[first_write..].iter().position(|call| call.name == "delegate");
            let together;
            (together, rest) = rest.split_at(later_child.map_or(rest.len(), |later| first_write + later));
            outcomes.extend(self.run_together(cx, together, turn, outcomes.len()).await?);
        }
        Ok(outcomes)
    }

    async fn run_together(
        &self,
        cx: &Context,
        calls: &[ToolRequest],
        turn: u32,
        first: usize,
    ) -> Result<Vec<ToolOutcome>, Failure> {
        let key = |i: usize| keys::tool_call(turn, first + i);
        let work_key = |i: usize| keys::tool_work(turn, first + i);
        let opening = calls.iter().enumerate().map(|(i, call)| async move { cx.open_tool_call(&key(i), call).await });
        let progress = try_join_all(opening.collect::<Vec<_>>()).await?;
        let delegates = |call: &ToolRequest| {
            self.delegation.is_some_and(|tools| tools.specs().iter().any(|spec| spec.name == call.name))
        };
        let open = calls
            .iter()
            .enumerate()
            .filter(|(i, call)| matches!(progress[*i], ToolProgress::Open(_)) && delegates(call));
        let mut delegated = match self.delegation {
            Some(tools) => tools.start(cx, open.map(|(i, call)| (work_key(i), call)).collect()).await?.into_iter(),
            None => Vec::new().into_iter(),
        };

        // A model that writes a file and then runs it means that order. The lock is fair, and is asked for in it.
        let in_order = calls.iter().any(|call| self.has_effect(cx, call)).then(|| tokio::sync::Mutex::new(()));
        let mut finishing: Vec<Running> = Vec::new();
        for (i, (request, progress)) in calls.iter().zip(progress).enumerate() {
            let call = match progress {
                ToolProgress::Open(call) => call,
                ToolProgress::Done(outcome) => {
                    finishing.push(Box::pin(async { Ok(outcome) }));
                    continue;
                }
            };
            let (key, takes_turns) = (work_key(i), !delegates(request) || request.name == "accept");
            let delegated = delegates(request).then(|| delegated.next()).flatten();
            let in_order = in_order.as_ref().filter(|_| takes_turns);
            finishing.push(Box::pin(async move {
                let _turn = if let Some(order) = in_order { Some(order.lock().await) } else { None };
                let cx = &cx.for_call();
                let outcome = match delegated {
                    Some(work) => work.await?,
                    None => Box::pin(self.on_bench(cx, key, call, request)).await?,
                };
                cx.close_tool_call(call, outcome).await
            }));
        }
        try_join_all(finishing).await
    }

    async fn on_bench(
        &self,
        cx: &Context,
        key: String,
        call: u64,
        request: &ToolRequest,
    ) -> Result<ToolOutcome, Failure> {
        match self.bench.specs.iter().find(|spec| spec.name == request.name) {
            Some(spec) => {
                let (host, began) = (cx.host(), cx.host().clock.now());
                let outcome = self.bench.run(cx, &key, call, spec, request).await?;
                let error = Some(outcome.status).filter(|status| *status != ToolStatus::Ok).map(ToolStatus::word);
                host.metrics.tool_ended(&spec.name, host.clock.since(began), error);
                Ok(outcome)
            }
            None => {
                let hint = suggest(&request.name, self.specs().map(|spec| &spec.name));
                Ok(ToolOutcome::error(format!("There is no tool `{}`; {hint}", first_chars(&request.name, 80))))
            }
        }
    }

    fn has_effect(&self, cx: &Context, request: &ToolRequest) -> bool {
        request.name == "accept" || self.bench.has_effect(cx, &request.name)
    }
}
