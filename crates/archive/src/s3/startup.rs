//! Waits out an outage of S3 while a service starts.
//!
//! A running service tries again in its next cycle, but a start has no next cycle, and on EMR a failed start terminates
//! the node. The requests of a start pass through many layers, some of them on the threads of Delta's library. So the
//! deadline is global to the process, and is not handed down as an argument.

use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Half of the time that the agent's systemd unit allows for a start.
const LIMIT: Duration = Duration::from_mins(5);

static CURRENT: Mutex<Option<Wait>> = Mutex::new(None);

/// While this guard is held, and for five minutes at most, every S3 request of the process is sent again for as long as
/// S3 throttles it, fails on it or drops its connection. A wrong setting still fails at once. Hold one guard at a time.
#[must_use = "requests wait only while the guard is held"]
pub struct StartupRetries(());

struct Wait {
    deadline: Instant,
    has_warned: bool,
}

impl StartupRetries {
    /// Starts the five minutes.
    pub fn begin() -> Self {
        *CURRENT.lock() = Some(Wait { deadline: Instant::now() + LIMIT, has_warned: false });
        Self(())
    }
}

impl Drop for StartupRetries {
    fn drop(&mut self) {
        *CURRENT.lock() = None;
    }
}

impl Wait {
    fn continues(&mut self, now: Instant, cause: &str) -> bool {
        if now >= self.deadline {
            return false;
        }
        if !self.has_warned {
            self.has_warned = true;
            tracing::warn!("{cause}; the start waits for it, for {} minutes at most", LIMIT.as_secs() / 60);
        }
        true
    }
}

/// Whether a request that has used up its attempts should be sent again. The first `cause` that is waited for is
/// logged.
pub(super) fn should_retry(cause: &str) -> bool {
    CURRENT.lock().as_mut().is_some_and(|wait| wait.continues(Instant::now(), cause))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_ends_at_the_deadline_or_with_the_guard() {
        let start = Instant::now();
        let mut wait = Wait { deadline: start + LIMIT, has_warned: false };
        assert!(wait.continues(start + Duration::from_mins(4), "busy"));
        assert!(!wait.continues(start + Duration::from_mins(5), "busy"));

        let guard = StartupRetries::begin();
        assert!(should_retry("busy"));
        drop(guard);
        assert!(!should_retry("busy"));
    }
}
