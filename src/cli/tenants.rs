//! `tenter usage` and `tenter caller`.

use super::args::{Caller, Usage};
use super::client::connect;
use super::exit::Exit;
use super::terminal::{aligned, fitted, say, say_json, table, tell, to_the_second};
use crate::proto::{GetCallerRequest, GetUsageRequest, Names, QuotaAmount, QuotaStatus, UsageSum};
use crate::server::Tenter;

const VALUE_WIDTH: usize = 60;

pub async fn usage(tenter: Tenter, args: Usage) -> anyhow::Result<Exit> {
    let Usage { group_by, start_time, end_time, principal, labels, json, source } = args;
    let mut request = GetUsageRequest {
        group_by,
        start_time: start_time.map(Into::into),
        end_time: end_time.map(Into::into),
        principal: principal.unwrap_or_default(),
        labels: labels.into_iter().collect(),
        ..GetUsageRequest::default()
    };
    let mut client = source.connect_to_read(tenter, "").await?;
    let mut all = client.get_usage(request.clone()).await?.into_inner();
    while !all.next_page_token.is_empty() {
        request.page_token = all.next_page_token;
        let page = client.get_usage(request.clone()).await?.into_inner();
        all.rows.extend(page.rows);
        all.quotas.extend(page.quotas);
        all.next_page_token = page.next_page_token;
    }
    if json {
        return say_json("GetUsageResponse", &all).map(|()| Exit::Ok);
    }
    if (all.start_time, all.end_time) != (request.start_time, request.end_time) {
        let from = to_the_second(all.start_time).map(|time| format!(" from {time}")).unwrap_or_default();
        let until = to_the_second(all.end_time).map(|time| format!(" until {time}")).unwrap_or_default();
        tell(format_args!("Usage is kept by whole hours in UTC, so this is the usage{from}{until}."));
    }
    say(table_of_sums(&request.group_by, &all.rows, &all.total.unwrap_or_default()))?;
    if !all.quotas.is_empty() {
        say(format_args!("\n{}", table_of_quotas(&all.quotas)))?;
    }
    if all.quotas_cut {
        tell("Some quotas are left out. Ask for one with --principal or --label.");
    }
    Ok(Exit::Ok)
}

fn dollars(micro_usd: u64) -> String {
    format!("${}.{:06}", micro_usd / 1_000_000, micro_usd % 1_000_000)
}

fn shown(value: &str) -> String {
    if value.is_empty() { "(none)".to_owned() } else { fitted(value, VALUE_WIDTH) }
}

fn table_of_sums(group_by: &[String], rows: &[UsageSum], total: &UsageSum) -> String {
    let counts = |sum: &UsageSum| {
        let counts = [sum.runs, sum.llm_calls, sum.input_tokens, sum.output_tokens].map(|count| count.to_string());
        counts.into_iter().chain([dollars(sum.cost_micro_usd)])
    };
    let headings = ["RUNS", "CALLS", "INPUT TOKENS", "OUTPUT TOKENS", "COST"].map(str::to_owned);
    let mut lines = vec![group_by.iter().map(|name| name.to_uppercase()).chain(headings).collect()];
    for row in rows {
        let values = group_by.iter().map(|name| shown(row.group.get(name).map_or("", String::as_str)));
        lines.push(values.chain(counts(row)).collect());
    }
    let title = (0..group_by.len()).map(|column| if column == 0 { "total" } else { "" }.to_owned());
    lines.push(title.chain(counts(total)).collect());
    aligned(&lines)
}

fn table_of_quotas(quotas: &[QuotaStatus]) -> String {
    let mut lines: Vec<Vec<String>> = Vec::new();
    for quota in quotas {
        let resets = to_the_second(quota.reset_time).map(|time| time.to_string()).unwrap_or_default();
        let mut add = |amount: Option<QuotaAmount>, write: fn(u64) -> String, unit: &str, resets: &str| {
            let Some(QuotaAmount { max, used, left }) = amount else { return };
            let limit = format!("{}{unit}", write(max));
            lines.push(vec![
                quota.per.clone(),
                shown(&quota.value),
                limit,
                write(used),
                write(left),
                resets.to_owned(),
            ]);
        };
        add(quota.tokens, |count| count.to_string(), &format!(" tokens per {}", quota.window), &resets);
        add(quota.cost_micro_usd, dollars, &format!(" per {}", quota.window), &resets);
        add(quota.live_runs, |count| count.to_string(), " live runs", "");
    }
    table(&["QUOTA", "FOR", "LIMIT", "USED", "LEFT", "RESETS"], lines)
}

pub async fn caller(Caller { json, remote }: Caller) -> anyhow::Result<Exit> {
    let caller = connect(&remote).await?.get_caller(GetCallerRequest {}).await?.into_inner();
    if json {
        return say_json("GetCallerResponse", &caller).map(|()| Exit::Ok);
    }
    let list = |names: &[String]| if names.is_empty() { "(none)".to_owned() } else { names.join(", ") };
    let scope = |scope: &Option<Names>| scope.as_ref().map_or("(any)".to_owned(), |scope| list(&scope.names));
    let labels: Vec<_> = caller.labels.iter().map(|(key, value)| format!("{key}={value}")).collect();
    let remark = if caller.authenticated { "" } else { " (the server has no tokens)" };
    let lines = [
        ("principal", format!("{}{remark}", caller.principal)),
        ("rights", list(&caller.rights)),
        ("profiles", scope(&caller.profiles)),
        ("workspaces", scope(&caller.workspaces)),
        ("pools", scope(&caller.pools)),
        ("labels", list(&labels)),
        ("expires", to_the_second(caller.expire_time).map_or("never".to_owned(), |time| time.to_string())),
    ];
    say(aligned(&lines.map(|(name, value)| vec![name.to_owned(), value])))?;
    Ok(Exit::Ok)
}
