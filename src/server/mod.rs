//! Puts the layers together: register, load, open, serve.

mod builder;
mod error;
mod loaded;
mod open;
mod saved;
mod serve;

pub use self::builder::Tenter;
pub use self::error::ServerError;
pub use self::loaded::Fabric;
pub(crate) use self::saved::{Launch, SavedSettings};
pub use self::serve::Server;
