//! The service, free of any transport: one method for each RPC. Access, validation, paging, errors and routing to a run's
//! owner are all here, so a transport only decodes a request, calls [`Api`] and encodes the answer.
//!
//! The comments in the protos say what each call does.

mod access;
mod answer_room;
mod attach;
mod call;
mod caller;
mod cancel_on_drop;
mod control;
mod conversations;
mod error;
mod forks;
mod local;
mod paging;
mod peers;
mod pending;
mod pieces;
mod profiles;
mod queries;
mod relay;
mod request_room;
mod scopes;
mod service;
mod spawn_order;
mod streams;
mod tables;
mod usage;
mod validate;

pub use self::access::Access;
pub use self::answer_room::AnswerRoom;
pub use self::attach::WorkerApi;
pub use self::call::{Authorization, CallHeaders, Stream, Verb};
pub use self::caller::DEFAULT_PRINCIPAL;
pub use self::cancel_on_drop::CancelOnDrop;
pub use self::error::{ApiError, Code, DOMAIN, FIELD, invalid, needs_format_2, refused};
pub use self::peers::Peers;
pub use self::pieces::Pieces;
pub use self::request_room::{Pace, UNCOUNTED_BYTES, make_room};
pub use self::service::Api;
