//! Policies only ever restrict: a call may do only what the host, its thread and every ancestor allow at the moment of
//! dispatch.

use prost::Message;

use super::hosts::Hosts;
use super::ids::ThreadNo;
use super::patterns::{lets_in, lets_in_either};
use super::state::Run;
use super::work_state::Permit;
use crate::proto::{Names, Need, Network, Policy, PolicyInForce, PolicyLayer, PolicySource, Sandbox};

/// The tool with which a model asks a person.
pub const ASK_USER: &str = "ask_user";
/// The size of all the layers that GetRun shows for one thread.
const SHOWN_BYTES: usize = 256 << 10;

/// The rights that all of `layers` allow. Each layer comes with the name of whoever set it, so that the error can say
/// which one refuses. A call that `is_trusted` is not held to `tools` or `ask`.
fn permit<'a>(
    layers: impl IntoIterator<Item = (&'a str, &'a Policy)>,
    need: &Need,
    is_trusted: bool,
) -> Result<Permit, String> {
    let mut permit = Permit { must_ask: need.must_ask, may_write: true, has_network: true, hosts: Hosts::default() };
    for (owner, policy) in layers {
        if let Some(refused) = refused_by(policy, need, is_trusted) {
            return Err(format!("the policy of {owner} does not allow {refused}"));
        }
        permit.must_ask |= !is_trusted && need.is_tool_in(&policy.ask);
        // A trusted check writes only to its throwaway copy.
        permit.may_write &= is_trusted || policy.sandbox() != Sandbox::ReadOnly;
        permit.has_network &= policy.network() != Network::None;
        if let Some(hosts) = &policy.hosts {
            permit.hosts.narrow(hosts);
        }
    }
    Ok(permit)
}

/// The first part of `need` that `policy` refuses, in words.
fn refused_by(policy: &Policy, need: &Need, is_trusted: bool) -> Option<String> {
    let refuses = |list: &Option<Names>, name: &str| {
        !name.is_empty() && list.as_ref().is_some_and(|list| !lets_in(&list.names, name))
    };
    let refuses_tool =
        !need.tool.is_empty() && policy.tools.as_ref().is_some_and(|tools| !need.is_tool_in(&tools.names));
    if refuses_tool && !is_trusted {
        Some(format!("the tool `{}`", need.tool))
    } else if refuses(&policy.skills, &need.skill) {
        Some(format!("the skill `{}`", need.skill))
    } else if refuses(&policy.mcp, &need.mcp_server) {
        Some(format!("the MCP server `{}`", need.mcp_server))
    } else if need.writes && policy.sandbox() == Sandbox::ReadOnly {
        Some("writing".to_owned())
    } else {
        None
    }
}

impl Need {
    pub fn of_tool(tool: &str, thread: ThreadNo) -> Self {
        Self { tool: tool.to_owned(), as_thread: thread.0, ..Self::default() }
    }

    fn is_tool_in(&self, patterns: &[String]) -> bool {
        lets_in_either(patterns, &self.tool, &self.shared_name)
    }

    /// Whether it is for `shell` or a check, and not for a worker's tool of that name.
    pub(super) fn is_command(&self) -> bool {
        self.tool == "shell" && !self.is_outside
    }

    pub(super) fn could_have_outside_effect(&self, permit: &Permit) -> bool {
        self.outside_effect || (self.is_command() && (permit.has_network || self.is_unconfined))
    }
}

impl Run {
    /// The rights that a call with this `need` would get now, or why a policy refuses it.
    pub fn permit(&self, need: &Need) -> Result<Permit, String> {
        let thread = ThreadNo(need.as_thread);
        // A reviewer reads the diff with `read_value`, so no policy on the author may take that tool away.
        let is_trusted = need.trusted || (self[thread].reviews.is_some() && need.tool == "read_value");
        let host = [&*self.bounds.policy, &self.pinned_policy].map(|policy| ("the host", policy));
        let threads =
            self.lineage(thread).flat_map(|no| self[no].layers().map(move |policy| (&*self[no].path, policy)));
        permit(host.into_iter().chain(threads), need, is_trusted)
    }

    pub fn policy_in_force(&self, thread: ThreadNo) -> PolicyInForce {
        // The host's policy of today says nothing of what a thread could do before it ended.
        let of_today =
            Some(&*self.bounds.policy).filter(|now| self[thread].ended.is_none() && **now != self.pinned_policy);
        let host = [&self.pinned_policy].into_iter().chain(of_today).map(|policy| (PolicySource::Host, "", policy));
        let lineage: Vec<ThreadNo> = self.lineage(thread).collect();
        let threads = lineage.into_iter().rev().flat_map(|no| {
            let fixed = self[no].fixed_policies.iter().map(|(source, policy)| (*source, policy));
            let live = self.live_policy_for(thread, no).map(|policy| (PolicySource::SetPolicy, policy));
            fixed.chain(live).map(move |(source, policy)| (source, &*self[no].path, policy))
        });
        let mut in_force = PolicyInForce::default();
        in_force.set_sandbox(Sandbox::WorkspaceWrite);
        in_force.set_network(Network::All);
        let mut bytes = 0;
        for (source, path, policy) in host.chain(threads).filter(|(.., policy)| **policy != Policy::default()) {
            if policy.sandbox() == Sandbox::ReadOnly {
                in_force.set_sandbox(Sandbox::ReadOnly);
            }
            if policy.network() == Network::None {
                in_force.set_network(Network::None);
            }
            bytes += policy.encoded_len();
            in_force.layers_cut = bytes > SHOWN_BYTES;
            if !in_force.layers_cut {
                let layer = PolicyLayer { source: source.into(), path: path.to_owned(), policy: Some(policy.clone()) };
                in_force.layers.push(layer);
            }
        }
        in_force
    }

    /// The layer that SetPolicy has put on `above`, as it binds `thread` now or did when that ended.
    fn live_policy_for(&self, thread: ThreadNo, above: ThreadNo) -> Option<&Policy> {
        match self[thread].ended {
            None => self[above].live_policy.as_deref(),
            Some(_) => {
                self[thread].live_policies_at_end.iter().find(|(no, _)| *no == above).map(|(_, policy)| &**policy)
            }
        }
    }

    pub(super) fn may_ask_user(&self, thread: ThreadNo) -> bool {
        self.is_interactive && self[thread].reviews.is_none() && self.permit(&Need::of_tool(ASK_USER, thread)).is_ok()
    }

    /// Whether what `thread` wrote may be merged now.
    pub fn may_merge(&self, thread: ThreadNo) -> Result<(), String> {
        self.permit(&Need { writes: true, ..Need::of_tool("", thread) }).map(|_| ())
    }
}
