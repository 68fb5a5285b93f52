//! Tenter runs trees of LLM agents that are defined in Markdown, as a gRPC service.
//!
//! Most users need only the `tenter` binary. This library is for adding kinds of agent, planners, functions,
//! components or a model provider in Rust: register them on a [`Tenter`], then call [`Tenter::main`] for the usual
//! command line, or serve inside your own program:
//!
//! ```no_run
//! # async fn serve() -> Result<(), Box<dyn std::error::Error>> {
//! let server = tenter::Tenter::new().load("config")?.open(".tenter").await?;
//! let listener = tokio::net::TcpListener::bind("127.0.0.1:50051").await?;
//! server.serve(listener, async { drop(tokio::signal::ctrl_c().await) }).await?;
//! # Ok(()) }
//! ```
#![deny(unsafe_code)]
#![warn(missing_docs)]

// The layers, top down. A module imports only from those below it, and a test holds it to that.
#[cfg(test)]
mod simulation;

mod cli;

mod server;

mod http;

mod a2a;
mod grpc;
mod mcp_server;

mod run_report;

mod api;

mod agents;

mod tool_loop;

mod acceptance;
mod pipeline;

mod prompting;

mod scheduler;

mod owner;

mod context;

mod transcript;

mod runtime;

mod tools;

// Adapters, none of which imports another.
mod model;
mod oidc;
mod store;
mod telemetry;
mod workers;
mod workspace;

mod process;

mod fabric;

mod data;

mod run;

mod failure;

// What any layer may use.
mod proto;
mod util;

pub use agents::{Backend, ChildResult, Function, FunctionCall, PlanRequest, Planner, Setup};
pub use async_trait::async_trait;
pub use context::{Behaviour, Conclusion, Context};
pub use data::{Cell, Column, ColumnKind, Data, Media, Table};
pub use fabric::{ModelApi, Problem, Problems};
pub use failure::{Category, Failure};
pub use grpc::TlsFiles;
pub use model::{Format, Message, ModelError, ModelProvider, ModelRequest, Reply, Role, ToolRequest, ToolSpec};
pub use pipeline::{Component, StepCall, StepOutput};
pub use server::{Fabric, Server, ServerError, Tenter};
pub use telemetry::SpanIds;

/// Compiles the examples in the manual.
#[cfg(doctest)]
#[doc = include_str!("../docs/guides/extending.md")]
struct Manual;
