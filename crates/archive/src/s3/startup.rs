//! Waiting out an outage of S3 while a service starts.
//!
//! A running service tries again in its next cycle, but a start has no next cycle, and on EMR a failed start ends the
//! node. A start sends its requests through many layers, some of them on the threads of Delta's library. So the
//! deadline belongs to the process, and is not handed down as an argument.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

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
        *current() = Some(Wait { deadline: Instant::now() + LIMIT, has_warned: false });
        Self(())
    }
}

impl Drop for StartupRetries {
    fn drop(&mut self) {
        *current() = None;
    }
}

impl Wait {
    fn goes_on(&mut self, now: Instant, cause: &str) -> bool {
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

/// Whether a request that has used up its attempts should go on. The first `cause` that is waited for is logged.
pub(super) fn waits_for(cause: &str) -> bool {
    current().as_mut().is_some_and(|wait| wait.goes_on(Instant::now(), cause))
}

fn current() -> MutexGuard<'static, Option<Wait>> {
    CURRENT.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waiting_ends_at_the_deadline_or_with_the_guard() {
        let start = Instant::now();
        let mut wait = Wait { deadline: start + LIMIT, has_warned: false };
        assert!(wait.goes_on(start + Duration::from_mins(4), "busy"));
        assert!(!wait.goes_on(start + Duration::from_mins(5), "busy"));

        let guard = StartupRetries::begin();
        assert!(waits_for("busy"));
        drop(guard);
        assert!(!waits_for("busy"));
    }
}
