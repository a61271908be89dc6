//! The transport below the routes: sockets, TLS, limits on connections, and the check of a request's origin.

mod connections;
mod error;
mod listener;
mod networks;
mod origin;
mod sockets;
mod tls;

pub use error::ListenError;
pub use listener::Listener;
pub(crate) use networks::AllowedNetworks;
pub use tls::Tls;
