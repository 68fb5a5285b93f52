//! The commands. Those that start or read runs are plain gRPC clients, even `run`, which embeds the service.

mod approvals;
mod args;
mod backup;
mod changes;
mod chat;
mod client;
mod compare;
mod completions;
mod config;
mod console;
mod conversations;
mod doctor;
mod eval;
mod exit;
mod follow;
mod forks;
mod init;
mod input_settings;
mod inputs;
mod mcp;
mod questions;
mod remote;
mod run;
mod run_log;
mod run_source;
mod serve;
mod setup;
mod stop_signal;
mod tenants;
mod terminal;
mod view;
mod workers;

use std::process::ExitCode;

use clap::Parser;

use self::args::{Cli, Command};
use self::exit::{Exit, explain};
use crate::server::Tenter;

impl Tenter {
    /// The whole `tenter` command line, with what you have registered. It starts a Tokio runtime of its own.
    pub fn main(self) -> ExitCode {
        let command = Cli::parse().command;
        let runtime = tokio::runtime::Runtime::new().map_err(anyhow::Error::from);
        let outcome = runtime.and_then(|runtime| {
            let outcome = runtime.block_on(dispatch(self, command));
            runtime.block_on(workers::stop_all());
            // A computation that a cancel left behind must not hold up the exit.
            runtime.shutdown_background();
            outcome
        });
        ExitCode::from(outcome.unwrap_or_else(|error| explain(&error)) as u8)
    }
}

async fn dispatch(tenter: Tenter, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(args) => run::run(tenter, args).await,
        Command::Chat(args) => chat::chat(tenter, args).await,
        Command::Serve(args) => serve::serve(tenter, args).await,
        Command::Mcp(args) => mcp::mcp(tenter, args).await,
        Command::Agents(args) => config::agents(tenter, &args).await,
        Command::Lint(args) => config::lint(tenter, &args).await,
        Command::Doctor(args) => doctor::doctor(tenter, &args).await,
        Command::Catalog(args) => config::catalog(tenter, &args).await,
        Command::Init(args) => init::init(&args.dir),
        Command::Schema(args) => config::schema(args.file),
        Command::Spawn(args) => remote::spawn(args).await,
        Command::Watch(args) => remote::watch(tenter, args).await,
        Command::Steer(args) => remote::steer(args).await,
        Command::Cancel(args) => remote::cancel(args).await,
        Command::Runs(args) => remote::runs(tenter, args).await,
        Command::Approve(args) => approvals::approve(args).await,
        Command::Answer(args) => questions::answer(args).await,
        Command::Pending(args) => questions::pending(args).await,
        Command::Conversations(args) => conversations::conversations(args).await,
        Command::Usage(args) => tenants::usage(tenter, args).await,
        Command::Caller(args) => tenants::caller(args).await,
        Command::Accept(args) => changes::accept(tenter, args).await,
        Command::Revert(args) => changes::revert(tenter, args).await,
        Command::Diff(args) => changes::diff(tenter, args).await,
        Command::Delete(args) => remote::delete(args).await,
        Command::Backup(args) => backup::back_up(&args),
        Command::Completions(args) => completions::print(args.shell),
        Command::Show(args) => remote::show(tenter, args).await,
        Command::Fork(args) => forks::fork(tenter, args).await,
        Command::Rerun(args) => forks::rerun(tenter, args).await,
        Command::Compare(args) => compare::compare(tenter, args).await,
        Command::Eval(args) => eval::eval(tenter, args).await,
    }
}
