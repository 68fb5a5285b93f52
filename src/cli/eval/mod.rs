//! `tenter eval`: runs a file of cases under a config, with a model or from recorded answers.

mod answers;
mod cases;
mod expectations;
mod from_run;
mod offered_tools;
mod play;
mod recorded_run;
mod recordings;
mod report;
mod runner;
mod session;
mod suite;
mod yaml;

use std::fs::File;
use std::path::Path;

use self::answers::Answers;
use self::cases::Case;
use self::recordings::RecordedModel;
use self::runner::Runner;
use self::session::Session;
use self::suite::Suite;
use super::args::{Eval, was_typed};
use super::config::prepared;
use super::exit::{Exit, bad_usage};
use super::setup::{for_one_user, log_warnings, source_of_answers, start_exporter, tell_warnings, with_runtime_flags};
use super::terminal::{fitted, say, say_json_text, tell};
use crate::fabric::Seconds;
use crate::server::Tenter;
use crate::store::Role;
use crate::util::text::{counted, suggest};

pub async fn eval(tenter: Tenter, mut args: Eval) -> anyhow::Result<Exit> {
    if let Some(run_id) = &args.from_run {
        let mut client = args.source.connect_to_read(tenter, run_id).await?;
        return from_run::add_case(&mut client, run_id, &args.cases, args.name).await.map(|()| Exit::Ok);
    }
    if ["server", "token", "ca", "client_cert"].into_iter().any(was_typed) {
        return Err(bad_usage("cases run in this process; only --from-run talks to a server"));
    }
    let suite = Suite::read(&args.cases)?;
    let cases = chosen(&suite, &args.only)?;
    if args.list {
        for Case { name, .. } in cases {
            if args.json {
                say_json_text(&serde_json::json!({"name": name}).to_string())?
            } else {
                say(fitted(name, 400))?
            }
        }
        return Ok(Exit::Ok);
    }

    log_warnings();
    let (tenter, answers) = Answers::choose(for_one_user(tenter), &mut args)?;
    let exporter = start_exporter(&args.runtime)?;
    let tenter = prepared(with_runtime_flags(tenter, &args.runtime), &args.config.extras).await?;
    let scratch = tempfile::Builder::new().prefix("tenter-eval-").tempdir()?;
    let data = if was_typed("data") { &args.source.data } else { scratch.path() };
    let runner = open(tenter.clone(), &args.config.config, Purpose::UnderTest, &suite, data, &args, &answers).await?;
    let baseline = match &args.baseline {
        Some(config) => Some(open(tenter, config, Purpose::Baseline, &suite, data, &args, &answers).await?),
        None => None,
    };
    let has_endpoint = runner.server.scheduler().settings().models.usual.is_set();
    let model = RecordedModel { model: args.runtime.model.model.clone().filter(|name| !name.is_empty()), has_endpoint };
    if args.record {
        answers.check_model(&model, &args.only)?;
    }
    let junit = args.junit.as_deref().map(|path| create_report(path, [&args.cases, &answers.path])).transpose()?;
    if args.record {
        warn_if_in_a_workspace(&runner, &args.cases);
    }
    if !args.json {
        let from_file = format!("No model is asked: the answers come from {}.", answers.path.display());
        let source =
            if answers.asks_model { source_of_answers(&runner.server).map(str::to_owned) } else { Some(from_file) };
        source.into_iter().chain(runner.server.sandbox_warnings()).for_each(tell);
    }

    let session =
        Session { runner: &runner, baseline: baseline.as_ref(), suite: &suite, answers: &answers, args: &args };
    let ended = session.run(&cases).await;
    for runner in baseline.iter().chain([&runner]) {
        runner.server.scheduler().drain(async {}).await;
    }
    exporter.finish().await;
    let ended = ended?;
    if args.record && !ended.recorded.is_empty() {
        let told = format!("Recorded {} in {}.", counted(ended.recorded.len(), "case"), answers.path.display());
        answers
            .save(model, ended.recorded, |name| !args.only.is_empty() || cases.iter().any(|case| case.name == name))?;
        tell(told);
    }
    if let Some(file) = junit {
        report::write_junit(file, &args.cases.to_string_lossy(), &ended.results, ended.duration)?;
    }
    if !args.json {
        say(format_args!("\n{}", report::summary(&ended.results, ended.duration)))?;
    }
    Ok(match ended.results.iter().all(|result| result.passed) {
        _ if ended.was_interrupted => Exit::Interrupted,
        true => Exit::Ok,
        false => Exit::NotOk,
    })
}

fn create_report(path: &Path, inputs: [&Path; 2]) -> anyhow::Result<File> {
    if path
        .canonicalize()
        .is_ok_and(|path| inputs.iter().any(|input| input.canonicalize().is_ok_and(|input| input == path)))
    {
        return Err(bad_usage(format!("--junit would overwrite {}", path.display())));
    }
    File::create(path).map_err(|error| bad_usage(format!("cannot write {}: {error}", path.display())))
}

fn warn_if_in_a_workspace(runner: &Runner, cases: &Path) {
    let Ok(cases) = cases.canonicalize() else { return };
    if let Some(folder) = runner.folders.iter().find(|folder| cases.starts_with(folder)) {
        tell(format_args!(
            "warning: the recordings will lie in the workspace {}, whose files they change, so they may never replay; keep the \
             cases outside it",
            folder.display()
        ));
    }
}

/// The cases with these names, or all.
fn chosen<'a>(suite: &'a Suite, names: &[String]) -> anyhow::Result<Vec<&'a Case>> {
    let known = || suite.file.cases.iter().map(|case| &case.name);
    if let Some(name) = names.iter().find(|name| !known().any(|known| known == *name)) {
        return Err(bad_usage(format!("{} has no case `{name}`; {}", suite.path().display(), suggest(name, known()))));
    }
    Ok(suite.file.cases.iter().filter(|case| names.is_empty() || names.contains(&case.name)).collect())
}

#[derive(PartialEq)]
enum Purpose {
    UnderTest,
    /// It may be from before some of the tools and agents that the cases name.
    Baseline,
}

async fn open(
    tenter: Tenter,
    config: &Path,
    purpose: Purpose,
    suite: &Suite,
    data: &Path,
    args: &Eval,
    answers: &Answers,
) -> anyhow::Result<Runner> {
    let started: Vec<String> = tenter.additions.workers.iter().map(|worker| worker.pool.clone()).collect();
    let mut fabric = tenter.load(config)?;
    if purpose == Purpose::UnderTest {
        suite.check(fabric.parsed())?;
        tell_warnings(&fabric);
    }
    let parsed = fabric.parsed_mut();
    for pool in parsed.definition.workers.keys().filter(|pool| !started.contains(pool)) {
        tell(format_args!("warning: no --worker has started the pool `{pool}`, so an agent that needs it fails"));
        // No other worker can attach to this process, so a longer wait would be in vain.
        parsed.limits.worker_wait_s = Seconds(1.0);
    }
    if suite.has_rubric() {
        parsed.add_judge(suite.file.judge_model.clone());
    }
    Ok(Runner {
        roots: fabric.workspace_names().map_err(bad_usage)?,
        folders: fabric.folders().map_err(bad_usage)?.into_values().map(|workspace| workspace.path).collect(),
        server: fabric.open_as(Role::Guest, data).await.map_err(bad_usage)?,
        asks_model: answers.asks_model,
        live_tools: args.live_tools,
        records: args.record || purpose == Purpose::Baseline,
    })
}
