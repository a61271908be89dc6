//! Turns SIGTERM and SIGINT into requests to stop, and SIGHUP into requests to reload the settings.

use std::time::Duration;

use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::terminal;

/// How long a stop may take to deliver what is left.
/// EMR allows a shutdown action 60 s, and a drain of 53 s lets the process exit within 55 s.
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
    /// Starts to listen. From then on these signals do not end the process by themselves.
    pub fn listen() -> std::io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            interrupt: signal(SignalKind::interrupt())?,
            hang_up: signal(SignalKind::hangup())?,
        })
    }

    pub async fn next(&mut self) -> Request {
        tokio::select! {
            _ = self.terminate.recv() => Request::Stop,
            _ = self.interrupt.recv() => Request::Stop,
            _ = self.hang_up.recv() => Request::Reload,
        }
    }

    /// Waits for a request to stop, and ignores requests to reload.
    pub async fn stop(&mut self) {
        while let Request::Reload = self.next().await {}
    }

    /// Runs the start of a command, and fails if a request to stop comes first.
    pub async fn unless_stopped<T>(&mut self, start: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
        tokio::select! {
            started = start => started,
            () = self.stop() => anyhow::bail!("stopped before the start was complete"),
        }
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
