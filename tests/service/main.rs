//! One binary for all tests of the built service, since each one more is another link of the whole crate.

mod support;

mod access;
mod apis;
mod approvals;
mod architecture;
mod background_commands;
mod chat;
mod claude_code;
mod command_caps;
mod command_line;
mod compaction;
mod config_as_typed;
mod config_problems;
mod contract;
mod conversation_files;
mod conversation_queue;
mod conversations;
mod database_tls;
mod dependency_folders;
mod docs;
mod doctor;
mod edited_approvals;
mod endpoints;
#[cfg(target_os = "linux")]
mod evals;
mod faults;
mod file_tools;
mod fork_commands;
mod forks;
mod git_in_copies;
mod grounding;
mod handoffs;
#[cfg(target_os = "linux")]
mod hostile_copies;
mod hosts;
mod interrupted_calls;
mod library;
mod listing;
mod local_changes;
mod mcp;
mod mcp_official;
mod media;
mod memory;
#[cfg(target_os = "linux")]
mod memory_bounds;
mod migration;
mod model_fallback;
mod models;
mod operations;
mod p10_everything_has_a_bound;
mod p11_every_request_can_be_read;
mod p12_an_upgrade_loses_nothing;
mod p1_one_way_to_start_work;
mod p2_one_ending;
mod p3_cancel_means_stopped;
mod p4_no_steer_is_lost;
mod p5_one_log_per_run;
mod p6_authority_only_narrows;
mod p7_budgets_nest;
mod p8_finished_is_not_accepted;
mod p9_a_crash_loses_nothing;
mod pipelines;
mod planners;
mod private_certificates;
mod project_instructions;
mod providers;
mod questions;
mod quirks;
#[cfg(target_os = "linux")]
mod recorded_runs;
mod replicas;
mod reruns;
mod restarts;
mod reverts;
mod reviews;
#[cfg(target_os = "linux")]
mod sandbox;
#[cfg(target_os = "linux")]
mod shared_resources;
mod slips;
mod spawn_options;
mod store_format;
mod store_upkeep;
mod supervisors;
mod tables;
mod telemetry;
mod telemetry_variables;
mod text_domain;
mod tools;
mod workers;
mod workspaces;
