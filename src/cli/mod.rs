//! The commands. Each is a plain gRPC client, and so is `run`, which embeds the service.

mod approvals;
mod args;
mod backup;
mod changes;
mod client;
mod config;
mod follow;
mod init;
mod inputs;
mod local;
mod remote;
mod serve;
mod terminal;
mod view;
mod workers;

use std::process::ExitCode;

use clap::Parser;
use tonic::{Code, Status};
use tonic_types::StatusExt;

use self::args::{Cli, Command};
use crate::Tenter;

/// The exit codes are part of the contract.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Exit {
    Ok = 0,
    NotOk = 1,
    BadUsage = 2,
    Interrupted = 130,
}

/// The user's arguments, files or config are at fault.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
struct BadUsage(String);

fn bad_usage(why: impl std::fmt::Display) -> anyhow::Error {
    BadUsage(why.to_string()).into()
}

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
        Command::Run(args) => local::run(tenter, args).await,
        Command::Serve(args) => serve::serve(tenter, args).await,
        Command::Agents(args) => config::agents(tenter, &args).await,
        Command::Lint(args) => config::lint(tenter, &args).await,
        Command::Catalog(args) => config::catalog(tenter, &args).await,
        Command::Init(args) => init::init(&args.dir),
        Command::Schema(args) => config::schema(args.file),
        Command::Spawn(args) => remote::spawn(args).await,
        Command::Watch(args) => remote::watch(args).await,
        Command::Steer(args) => remote::steer(args).await,
        Command::Cancel(args) => remote::cancel(args).await,
        Command::Runs(args) => remote::runs(args).await,
        Command::Approve(args) => approvals::approve(args).await,
        Command::Accept(args) => changes::accept(args).await,
        Command::Diff(args) => changes::diff(args).await,
        Command::Delete(args) => remote::delete(args).await,
        Command::Backup(args) => backup::back_up(&args),
        Command::Show(args) => remote::show(args).await,
    }
}

fn explain(error: &anyhow::Error) -> Exit {
    if let Some(problems) = error.downcast_ref::<crate::Problems>() {
        terminal::tell(problems);
        return Exit::BadUsage;
    }
    if let Some(status) = error.downcast_ref::<Status>() {
        let reason = status.get_details_error_info().map(|info| info.reason).unwrap_or_default();
        terminal::tell(format_args!("error: {}", status.message()));
        let misused = status.code() == Code::InvalidArgument
            || ["PROFILE_NOT_FOUND", "AMBIGUOUS_ROOT", "UNKNOWN_WORKSPACE", "CHECKS_CANNOT_RUN", "REQUEST_TOO_LARGE"]
                .contains(&&*reason);
        return if misused { Exit::BadUsage } else { Exit::NotOk };
    }
    // The reader has gone, as `head` does. There is nobody to tell.
    if error.downcast_ref::<std::io::Error>().is_none_or(|error| error.kind() != std::io::ErrorKind::BrokenPipe) {
        terminal::tell(format_args!("error: {error:#}"));
    }
    if error.is::<BadUsage>() { Exit::BadUsage } else { Exit::NotOk }
}
