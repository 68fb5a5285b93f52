//! Connections to the other replicas.

use std::collections::HashMap;
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt};
use tonic::transport::{Channel, ClientTlsConfig, Endpoint};

use super::headers::relayed;
use crate::api::{ApiError, CallHeaders, Peers, Stream, Verb};
use crate::proto::agent_service_client::AgentServiceClient;
use crate::proto::{
    AnswerRequest, AnswerResponse, ApproveRequest, ApproveResponse, SetPolicyRequest, SetPolicyResponse, Update,
};
use crate::runtime::Rejection;
use crate::util::blocking::lock;

/// The ping interval and timeout, which detect an owner that has frozen with its connection open.
const PING: Duration = Duration::from_secs(3);
const MAX_PEERS_REMEMBERED: usize = 256;

#[derive(Default)]
pub struct PeerChannels {
    tls: Mutex<Option<ClientTlsConfig>>,
    channels: Mutex<HashMap<String, Channel>>,
}

impl PeerChannels {
    pub fn use_tls(&self, tls: ClientTlsConfig) {
        *lock(&self.tls) = Some(tls);
        lock(&self.channels).clear();
    }

    fn client(&self, address: String) -> Result<AgentServiceClient<Channel>, ApiError> {
        Ok(AgentServiceClient::new(self.channel_to(address).ok_or(Rejection::OwnedElsewhere)?))
    }

    /// `None` for an address that is no URL.
    pub(super) fn channel_to(&self, address: String) -> Option<Channel> {
        let mut channels = lock(&self.channels);
        if let Some(known) = channels.get(&address) {
            return Some(known.clone());
        } else if channels.len() >= MAX_PEERS_REMEMBERED {
            channels.clear();
        }
        let mut endpoint = Endpoint::from_shared(address.clone()).ok()?;
        if let Some(tls) = lock(&self.tls).clone() {
            endpoint = endpoint.tls_config(tls).ok()?;
        }
        let endpoint = endpoint.connect_timeout(PING).http2_keep_alive_interval(PING).keep_alive_timeout(PING);
        Some(channels.entry(address).or_insert(endpoint.connect_lazy()).clone())
    }
}

#[async_trait]
impl Peers for PeerChannels {
    async fn stream(&self, address: String, headers: &CallHeaders, verb: Verb) -> Result<Stream<Update>, ApiError> {
        let mut peer = self.client(address)?;
        let response = match verb {
            Verb::Spawn(spawn) => peer.spawn(relayed(headers, *spawn)).await,
            Verb::Fork(fork) => peer.fork(relayed(headers, fork)).await,
            Verb::Rerun(rerun) => peer.rerun(relayed(headers, rerun)).await,
            Verb::Steer(steer) => peer.steer(relayed(headers, steer)).await,
            Verb::Cancel(cancel) => peer.cancel(relayed(headers, cancel)).await,
            Verb::Watch(watch) => peer.watch(relayed(headers, watch)).await,
        };
        Ok(response?.into_inner().err_into().boxed())
    }

    async fn set_policy(
        &self,
        address: String,
        headers: &CallHeaders,
        request: SetPolicyRequest,
    ) -> Result<SetPolicyResponse, ApiError> {
        Ok(self.client(address)?.set_policy(relayed(headers, request)).await?.into_inner())
    }

    async fn approve(
        &self,
        address: String,
        headers: &CallHeaders,
        request: ApproveRequest,
    ) -> Result<ApproveResponse, ApiError> {
        Ok(self.client(address)?.approve(relayed(headers, request)).await?.into_inner())
    }

    async fn answer(
        &self,
        address: String,
        headers: &CallHeaders,
        request: AnswerRequest,
    ) -> Result<AnswerResponse, ApiError> {
        Ok(self.client(address)?.answer(relayed(headers, request)).await?.into_inner())
    }
}
