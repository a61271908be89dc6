//! The server, as a part of `up`, `serve`, `open` and `demo`. This turns the settings into a `Service` and its listeners.

mod listen;
mod running;
mod start;
mod users;

pub use running::Server;
pub use start::Opened;
