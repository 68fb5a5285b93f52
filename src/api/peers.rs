//! How this replica reaches the others. A transport provides it.

use async_trait::async_trait;

use super::call::{CallHeaders, Stream, Verb};
use super::error::ApiError;
use crate::proto::{
    AnswerRequest, AnswerResponse, ApproveRequest, ApproveResponse, SetPolicyRequest, SetPolicyResponse, Update,
};

/// Each method passes a call on to the replica at `address`, and marks it as relayed.
#[async_trait]
pub trait Peers: Send + Sync {
    async fn stream(&self, address: String, headers: &CallHeaders, verb: Verb) -> Result<Stream<Update>, ApiError>;

    async fn set_policy(
        &self,
        address: String,
        headers: &CallHeaders,
        request: SetPolicyRequest,
    ) -> Result<SetPolicyResponse, ApiError>;

    async fn approve(
        &self,
        address: String,
        headers: &CallHeaders,
        request: ApproveRequest,
    ) -> Result<ApproveResponse, ApiError>;

    async fn answer(
        &self,
        address: String,
        headers: &CallHeaders,
        request: AnswerRequest,
    ) -> Result<AnswerResponse, ApiError>;
}
