//! The transport below the routes: sockets, TLS, limits on connections, and the check of a request's origin.

mod base_path;
mod connections;
mod error;
mod listener;
mod networks;
mod origin;
mod sockets;
mod tls;

pub(crate) use base_path::base_path;
pub use base_path::set_base_path;
pub use error::ListenError;
pub use listener::Listener;
pub(crate) use networks::AllowedNetworks;
pub use tls::Tls;
