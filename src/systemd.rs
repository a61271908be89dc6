//! Tells systemd about the start, the health and the stop of the process. Without systemd this does nothing.

use sd_notify::NotifyState;

/// Reports that the start is complete. It then feeds systemd's watchdog from a task, so a stuck runtime is restarted.
pub fn announce_ready() {
    notify(NotifyState::Ready);
    if let Some(limit) = sd_notify::watchdog_enabled() {
        tokio::spawn(async move {
            loop {
                notify(NotifyState::Watchdog);
                tokio::time::sleep(limit / 4).await;
            }
        });
    }
}

pub fn announce_stopping() {
    notify(NotifyState::Stopping);
}

/// A failure is ignored. systemd notices the missing message by itself, and reports a timeout.
fn notify(state: NotifyState) {
    sd_notify::notify(&[state]).ok();
}
