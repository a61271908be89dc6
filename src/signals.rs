//! Requests to stop and to reload.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal;

/// EMR gives a shutdown action 60 s. This leaves howdah done within 55.
pub const DRAIN_TIME: Duration = Duration::from_secs(53);

pub enum Request {
    Stop,
    Reload,
}

pub struct Signals {
    terminate: Signal,
    interrupt: Signal,
    hang_up: Signal,
}

impl Signals {
    pub fn listen() -> std::io::Result<Self> {
        let [terminate, interrupt, hang_up] =
            [SignalKind::terminate(), SignalKind::interrupt(), SignalKind::hangup()].map(signal);
        Ok(Self { terminate: terminate?, interrupt: interrupt?, hang_up: hang_up? })
    }

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Stop,
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.hang_up.recv() => Request::Reload,
        }
    }

    pub async fn stop(&mut self) {
        while let Request::Reload = self.next().await {}
    }

    /// Runs the last work of the process, unless a person presses Ctrl-C. A second SIGTERM does not
    /// cut it short, since a shutdown script and the service manager may each send one.
    pub async fn unless_interrupted(&mut self, work: impl Future<Output = bool>) -> bool {
        tokio::select! {
            is_complete = work => is_complete,
            _ = self.interrupt.recv() => {
                terminal::complain("interrupted; the next start takes up what is left");
                false
            }
        }
    }
}
