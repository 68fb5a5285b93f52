//! `tenter compare`: two runs side by side.

mod comparison;
mod lines;
mod request;

use serde::Serialize;

pub use self::comparison::{Comparison, Side};
pub use self::request::{Part, difference, request_of};
use super::args::Compare;
use super::client::{Client, run_summary};
use super::exit::Exit;
use super::run_log::RunLog;
use super::terminal::{aligned, say, say_json_text};
use crate::server::Tenter;

/// One run's column. Its usage includes the answers that it did not pay for, so that the two columns are alike in kind.
#[derive(Serialize)]
struct Totals {
    run_id: String,
    state: &'static str,
    config_hash: String,
    llm_calls: u32,
    reused_llm_calls: u32,
    tool_calls: usize,
    tokens: u64,
    cost_usd: f64,
    paid_usd: f64,
}

#[derive(Serialize)]
struct Whole {
    before: Totals,
    after: Totals,
    #[serde(flatten)]
    comparison: Comparison,
}

pub async fn compare(tenter: Tenter, Compare { before, after, json, source }: Compare) -> anyhow::Result<Exit> {
    let made_here = if source.saved_settings(&after)?.is_some() { &after } else { &before };
    let mut client = source.connect_to_read(tenter, made_here).await?;
    let before = RunLog::read(&mut client, &before).await?;
    let after = RunLog::read(&mut client, &after).await?;
    let side = |log| Side { client: client.clone(), log };
    let comparison = Comparison::of(side(&before), side(&after)).await?;
    let whole =
        Whole { before: totals(&mut client, &before).await?, after: totals(&mut client, &after).await?, comparison };
    if json {
        return say_json_text(&serde_json::to_string(&whole)?).map(|()| Exit::Ok);
    }
    say(table(&whole))?;
    if whole.comparison.is_empty() {
        say("\nTheir requests, tool calls and outputs are the same.")?;
    }
    whole.comparison.sections().iter().try_for_each(|section| say(format_args!("\n{section}")))?;
    Ok(Exit::Ok)
}

async fn totals(client: &mut Client, log: &RunLog) -> anyhow::Result<Totals> {
    let run = run_summary(client, log.run_id()).await?;
    let whole = log.full_price();
    Ok(Totals {
        run_id: run.run_id,
        state: log.tree.nodes[0].state(),
        config_hash: run.config_hash,
        llm_calls: whole.llm_calls,
        reused_llm_calls: log.reused_calls(),
        tool_calls: log.tool_calls.len(),
        tokens: whole.tokens(),
        cost_usd: whole.cost_usd(),
        paid_usd: log.paid().cost_usd(),
    })
}

fn table(Whole { before, after, .. }: &Whole) -> String {
    let row = |name: &str, cell: &dyn Fn(&Totals) -> String| vec![name.to_owned(), cell(before), cell(after)];
    let reused = |run: &Totals, remark: String| if run.reused_llm_calls > 0 { remark } else { String::new() };
    let cost = |run: &Totals| match run.cost_usd {
        0.0 if run.tokens > 0 => "no prices".to_owned(),
        cost => format!("${cost:.4}{}", reused(run, format!(" (${:.4} paid)", run.paid_usd))),
    };
    aligned(&[
        ["", "BEFORE (-)", "AFTER (+)"].map(str::to_owned).to_vec(),
        row("run", &|run| run.run_id.clone()),
        row("state", &|run| run.state.to_owned()),
        row("config", &|run| run.config_hash.chars().take(12).collect()),
        row("model calls", &|run| {
            format!("{}{}", run.llm_calls, reused(run, format!(" ({} reused)", run.reused_llm_calls)))
        }),
        row("tool calls", &|run| run.tool_calls.to_string()),
        row("tokens", &|run| run.tokens.to_string()),
        row("cost", &cost),
    ])
}
