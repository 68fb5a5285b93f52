//! Makes calls idempotent: the first call with a `request_id` does the work, and each repeat is pointed to that work.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use tokio::sync::watch;

use super::rejection::Rejection;
use crate::proto::Event;
use crate::store::{Receipt, Store};
use crate::util::blocking::lock;

/// A `request_id`, and a hash of the request that carried it.
#[derive(Clone)]
pub struct RequestKey {
    pub id: String,
    pub digest: Vec<u8>,
}

/// The claims that are held, by principal and request id. Each channel closes when its claim is dropped.
type InFlight = Mutex<HashMap<(String, String), watch::Receiver<()>>>;

#[derive(Default)]
pub struct Requests(Arc<InFlight>);

/// The right to do a request's work. Repeats wait until it is dropped, which is after that work's first commit.
pub struct Claim {
    in_flight: Arc<InFlight>,
    /// The principal and the request id.
    name: (String, String),
    digest: Vec<u8>,
    _held: watch::Sender<()>,
}

pub enum Admission {
    /// The request is new. The claim is `None` if it has no id.
    First(Option<Claim>),
    Repeat(Receipt),
}

impl Requests {
    pub async fn admit(
        &self,
        store: &dyn Store,
        principal: &str,
        key: Option<RequestKey>,
    ) -> Result<Admission, Rejection> {
        let Some(RequestKey { id, digest }) = key else { return Ok(Admission::First(None)) };
        let name = (principal.to_owned(), id);
        let (held, released) = watch::channel(());
        loop {
            let mut rival = lock(&self.0).entry(name.clone()).or_insert_with(|| released.clone()).clone();
            if rival.same_channel(&released) {
                break;
            }
            let _ = rival.changed().await;
        }
        let claim = Claim { in_flight: self.0.clone(), name, digest, _held: held };
        match store.receipt(principal, &claim.name.1).await? {
            None => Ok(Admission::First(Some(claim))),
            Some(receipt) if receipt.digest == claim.digest => Ok(Admission::Repeat(receipt)),
            Some(_) => Err(Rejection::RequestIdReused),
        }
    }
}

impl Claim {
    pub fn receipt_for(&self, event: &Event) -> Receipt {
        Receipt {
            request_id: self.name.1.clone(),
            digest: self.digest.clone(),
            thread_id: event.thread_id.clone(),
            seq: event.seq,
        }
    }
}

impl Drop for Claim {
    fn drop(&mut self) {
        lock(&self.in_flight).remove(&self.name);
    }
}
