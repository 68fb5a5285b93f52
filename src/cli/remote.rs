//! The commands that talk to a running server. Those that only read can open a data folder instead.

use std::io::{IsTerminal, Write};
use std::time::SystemTime;

use super::args::{Cancel, Delete, Ending, Runs, Show, Spawn, State, Steer, Urgency, Watch};
use super::client::{Client, connect, fetch, run_summary, whole_run};
use super::exit::Exit;
use super::follow::Follower;
use super::terminal::{fitted, say, say_json, say_json_text, table, tell, to_the_second};
use super::view::{outline, parked_remark, state_word};
use super::{approvals, inputs, questions};
use crate::fabric::Limits;
use crate::proto::*;
use crate::run::ThreadId;
use crate::server::Tenter;
use crate::util::text::one_line;

/// The event in `update`, or `None` for a heartbeat or a delta.
fn event_in(update: &Update) -> Option<&Event> {
    if let Some(update::Kind::Event(event)) = &update.kind { Some(event) } else { None }
}

pub async fn spawn(
    Spawn { work, parent, request_id, roots, auto_accept, priority, detach, output, remote }: Spawn,
) -> anyhow::Result<Exit> {
    let mut follower = Follower::new(&output)?;
    follower.cancels = true;
    let request = SpawnRequest {
        request_id: request_id.unwrap_or_default(),
        parent_thread_id: parent.unwrap_or_default(),
        deltas: follower.wants_deltas(),
        auto_accept,
        priority: if priority == Some(Urgency::Batch) { Priority::Batch } else { Priority::Unspecified }.into(),
        ..inputs::request(work, roots, Limits::default().request_bytes.0)?
    };
    follower.hint_if_queued = (!request.conversation_id.is_empty())
        .then_some("Still queued. An earlier message may be waiting for a person: see `tenter pending`.");
    let mut client = connect(&remote).await?;
    let mut stream = client.spawn(request).await?.into_inner();
    if !detach {
        return follower.follow(&mut client, stream).await;
    }
    let first = stream.message().await?;
    say(&first.as_ref().and_then(event_in).ok_or_else(|| anyhow::anyhow!("the server sent no event"))?.thread_id)?;
    Ok(Exit::Ok)
}

pub async fn watch(
    tenter: Tenter,
    Watch { thread_id, after, no_follow, output, source }: Watch,
) -> anyhow::Result<Exit> {
    let mut follower = Follower::new(&output)?;
    follower.quiet_through = after;
    let mut client = source.connect_to_read(tenter, &thread_id).await?;
    // Watch from the start whatever `--after` says, since the tree and the report need every event.
    let request =
        WatchRequest { thread_id: thread_id.clone(), after_seq: 0, deltas: follower.wants_deltas(), no_follow };
    let stream = client.watch(request).await?;
    let exit = follower.follow(&mut client, stream.into_inner()).await?;
    // Only heartbeats say that a run is parked, and a stream that does not follow has none.
    if let Some(thread) = ThreadId::parse(&thread_id).filter(|_| no_follow && !output.json) {
        let run = run_summary(&mut client, thread.run.as_str()).await?;
        if run.state() == RunState::Parked {
            tell(parked_remark(&run.parked_reason));
        }
    }
    Ok(exit)
}

pub async fn steer(Steer { thread_id, message, interrupt, json, remote }: Steer) -> anyhow::Result<Exit> {
    let request = SteerRequest { thread_id, message, interrupt, request_id: String::new() };
    let mut stream = connect(&remote).await?.steer(request).await?.into_inner();
    let mut delivered = false;
    while let Some(update) = stream.message().await? {
        if let Some(Kind::SteerSettled(settled)) = event_in(&update).and_then(|event| event.kind.as_ref()) {
            delivered = settled.delivered();
        }
        if json {
            say_json("Update", &update)?;
        }
    }
    if !json {
        say(if delivered { "delivered" } else { "not delivered: the thread ended before a model answered it" })?;
    }
    Ok(if delivered { Exit::Ok } else { Exit::NotOk })
}

pub async fn cancel(Cancel { thread_id, reason, json, remote }: Cancel) -> anyhow::Result<Exit> {
    let request = CancelRequest { thread_id, reason: reason.unwrap_or_default() };
    let mut stream = connect(&remote).await?.cancel(request).await?.into_inner();
    while let Some(update) = stream.message().await? {
        match event_in(&update).and_then(|event| Some((&event.path, event.result()?))) {
            _ if json => say_json("Update", &update)?,
            Some((path, result)) => say(format_args!("{path} {}", result.outcome().word()))?,
            None => {}
        }
    }
    Ok(Exit::Ok)
}

fn list_request(args: &Runs) -> ListRunsRequest {
    let state = args.state.map_or(RunState::Unspecified, |state| match state {
        State::Queued => RunState::Queued,
        State::Running => RunState::Running,
        State::Parked => RunState::Parked,
        State::Ended => RunState::Ended,
    });
    let outcome = args.outcome.map_or(Outcome::Unspecified, |ending| match ending {
        Ending::Ok => Outcome::Ok,
        Ending::Partial => Outcome::Partial,
        Ending::Failed => Outcome::Failed,
        Ending::Cancelled => Outcome::Cancelled,
        Ending::Rejected => Outcome::Rejected,
    });
    ListRunsRequest {
        principal: args.principal.clone().unwrap_or_default(),
        page_size: args.limit.try_into().unwrap_or(i32::MAX),
        page_token: String::new(),
        state: state.into(),
        pending_approval: args.pending_approval,
        labels: args.labels.iter().cloned().collect(),
        session_id: args.session.clone().unwrap_or_default(),
        conversation_id: args.conversation.clone().unwrap_or_default(),
        profile: args.profile.clone().unwrap_or_default(),
        outcome: outcome.into(),
        config_hash: args.config_hash.clone().unwrap_or_default(),
        spawned_after: args.spawned_after.map(Into::into),
        spawned_before: args.spawned_before.map(Into::into),
    }
}

pub async fn runs(tenter: Tenter, args: Runs) -> anyhow::Result<Exit> {
    let mut request = list_request(&args);
    let Runs { limit, json, source, .. } = args;
    let mut client = source.connect_to_read(tenter, "").await?;
    let mut runs = Vec::new();
    loop {
        let page = client.list_runs(request.clone()).await?.into_inner();
        runs.extend(page.runs);
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() || runs.len() >= limit {
            break;
        }
    }
    runs.truncate(limit);
    if request.filter_of_format_2().is_some() && runs.iter().any(|run| run.config_hash.is_empty()) {
        anyhow::bail!("the server is of an earlier release, which ignores these filters");
    }
    if json {
        return runs.iter().try_for_each(|run| say_json("Run", run)).map(|()| Exit::Ok);
    }
    let has_several_principals = runs.iter().any(|run| run.principal != runs[0].principal);
    let row = |run: Run| -> Vec<String> {
        let state = match run.state() {
            RunState::Ended => run.outcome().word(),
            RunState::Queued => "queued",
            RunState::Parked => "parked",
            _ if run.pending_approvals + run.pending_questions > 0 => "asking",
            _ => "running",
        };
        let spawned = to_the_second(run.spawn_time).unwrap_or_default();
        let principal = has_several_principals.then(|| fitted(&run.principal, 60));
        let first = [run.run_id, state.to_owned(), spawned.to_string(), run.profile];
        first.into_iter().chain(principal).chain([fitted(&run.goal, 60)]).collect()
    };
    let mut titles = vec!["RUN", "STATE", "SPAWNED", "PROFILE"];
    titles.extend(has_several_principals.then_some("PRINCIPAL"));
    titles.push("GOAL");
    say(table(&titles, runs.into_iter().map(row)))?;
    Ok(Exit::Ok)
}

pub async fn show(tenter: Tenter, Show { run_id, key, prompt, json, source }: Show) -> anyhow::Result<Exit> {
    let mut client = source.connect_to_read(tenter, &run_id).await?;
    if let Some(call) = prompt {
        // Calls are numbered across the whole run, so the id of any of its threads is accepted for the run's.
        let run_id = ThreadId::parse(&run_id).map_or(run_id, |thread| thread.run.to_string());
        return show_prompt(&mut client, &run_id, call, json).await;
    }
    if let Some(key) = key {
        let value = fetch(&mut client, &run_id, &key).await?;
        match value.kind {
            Some(value::Kind::Table(_) | value::Kind::Media(_)) if std::io::stdout().is_terminal() => {
                say(crate::data::Data::read(value, usize::MAX).await?.render())?;
            }
            Some(value::Kind::Table(file)) => std::io::stdout().write_all(&file.data)?,
            Some(value::Kind::Media(file)) => std::io::stdout().write_all(&file.data)?,
            _ => say(value.as_str().unwrap_or_default())?,
        }
        return Ok(Exit::Ok);
    }
    let whole = whole_run(&mut client, run_id).await?;
    if json {
        return say_json("GetRunResponse", &whole).map(|()| Exit::Ok);
    }
    let paths: Vec<&str> = whole.threads.iter().map(|thread| &*thread.path).collect();
    let run = whole.run.clone().unwrap_or_default();
    let is_parked = run.state() == RunState::Parked;
    let rows = outline(&paths).into_iter().map(|(index, name)| thread_row(&whole.threads[index], name, is_parked));
    say(table(&["THREAD", "ID", "STATE", "TOKENS", "DETAIL"], rows))?;
    match (run.source_run_id.as_str(), run.source_seq) {
        ("", _) => {}
        (source, 0) => say(format_args!("a rerun of {source}"))?,
        (source, seq) => say(format_args!("a fork of {source}, after its event {seq}"))?,
    }
    if is_parked {
        say(format_args!("\n{}", parked_remark(&run.parked_reason)))?;
        return Ok(Exit::Ok);
    }
    for note in whole.threads.first().and_then(|root| root.result.as_ref()).map_or(&[][..], |result| &result.notes) {
        say(format_args!("note: {}", one_line(note)))?;
    }
    for thread in &whole.threads {
        for asked in &thread.approvals {
            let call = approvals::describe(&mut client, thread, asked).await?;
            say(format_args!("\n{call}\n  tenter approve {} [--deny]", asked.approval_id))?;
        }
        for asked in &thread.questions {
            let question = questions::described(asked);
            say(format_args!("\n{} asks: {question}\n  tenter answer {} TEXT", thread.path, asked.question_id))?;
        }
    }
    Ok(Exit::Ok)
}

/// Prints a model call's request as JSON: indented, or on one line with `--json`.
async fn show_prompt(client: &mut Client, run_id: &str, call: u64, on_one_line: bool) -> anyhow::Result<Exit> {
    let mut document = super::client::prompt(client, run_id, call).await?;
    if !on_one_line {
        document = format!("{:#}", document.parse::<serde_json::Value>()?);
    }
    say_json_text(&document).map(|()| Exit::Ok)
}

fn thread_row(thread: &Thread, name: String, is_parked: bool) -> Vec<String> {
    let wait = |wait: &Wait| {
        let (wait::On::Model(name) | wait::On::Tool(name) | wait::On::Step(name) | wait::On::Child(name)) =
            wait.on.as_ref()?;
        let waited = SystemTime::try_from(wait.since?).ok()?.elapsed().unwrap_or_default();
        Some(format!("{name} for {} s", waited.as_secs()))
    };
    let detail = match (&thread.result, thread.waiting_on.iter().filter_map(wait).collect::<Vec<_>>().join(", ")) {
        (Some(result), _) => result.change.as_ref().map_or_else(|| result.summary.clone(), super::changes::described),
        (None, waits) if waits.is_empty() || is_parked => thread.goal.clone(),
        (None, waits) => format!("waits on {waits}"),
    };
    let state = if is_parked && thread.result.is_none() {
        "parked"
    } else {
        state_word(thread.state(), thread.result.as_ref())
    };
    vec![
        name,
        thread.thread_id.clone(),
        state.to_owned(),
        thread.usage.unwrap_or_default().tokens().to_string(),
        fitted(&detail, 80),
    ]
}

pub async fn delete(Delete { run_id, conversation, remote }: Delete) -> anyhow::Result<Exit> {
    let mut client = connect(&remote).await?;
    match conversation {
        Some(conversation_id) => {
            client.delete_conversation(DeleteConversationRequest { conversation_id, principal: String::new() }).await?;
        }
        None => drop(client.delete_run(DeleteRunRequest { run_id: run_id.unwrap_or_default() }).await?),
    }
    Ok(Exit::Ok)
}
