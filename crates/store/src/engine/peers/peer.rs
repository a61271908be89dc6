//! What this collector knows about one other collector.

use std::sync::atomic::AtomicUsize;

use control::peer::Heartbeat;
use parking_lot::Mutex;

use crate::error::Error;

/// One run of another collector. After a restart, that collector is a new peer.
pub(super) struct Peer {
    pub heartbeat: Mutex<Heartbeat>,
    pub liveness: Mutex<Liveness>,
    /// How many entries of the peer's list of new series have been received. A ping asks only for the rest.
    pub received_news: AtomicUsize,
}

/// The outcome of the last ping.
#[derive(Clone)]
pub(super) enum Liveness {
    Unknown,
    Live,
    Silent { cause: String },
}

impl Peer {
    pub fn new(heartbeat: Heartbeat) -> Self {
        Self { heartbeat: Mutex::new(heartbeat), liveness: Mutex::new(Liveness::Unknown), received_news: 0.into() }
    }

    pub fn heartbeat(&self) -> Heartbeat {
        self.heartbeat.lock().clone()
    }

    pub fn is_live(&self) -> bool {
        matches!(*self.liveness.lock(), Liveness::Live)
    }

    pub fn has_failed_ping(&self) -> bool {
        matches!(*self.liveness.lock(), Liveness::Silent { .. })
    }

    /// The error for a query or a flush that needs this peer while it is not live.
    pub fn silence(&self) -> Error {
        let cause = match self.liveness.lock().clone() {
            Liveness::Silent { cause } => cause,
            Liveness::Unknown | Liveness::Live => "no reply yet".into(),
        };
        self.heartbeat().silence(cause).into()
    }
}
