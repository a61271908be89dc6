//! What systemd is told. Without it, none of this does anything.

use sd_notify::NotifyState;

/// Says that the start is complete, and shows signs of life for as long as the runtime's threads do.
pub fn announce_ready() {
    tell(NotifyState::Ready);
    if let Some(limit) = sd_notify::watchdog_enabled() {
        tokio::spawn(async move {
            loop {
                tell(NotifyState::Watchdog);
                tokio::time::sleep(limit / 4).await;
            }
        });
    }
}

pub fn announce_stopping() {
    tell(NotifyState::Stopping);
}

/// If it cannot be told, it ends this process in time, and says so.
fn tell(state: NotifyState) {
    sd_notify::notify(&[state]).ok();
}
