//! The sessions of browsers that have signed in.
//!
//! A browser sends its cookies to every port of a host, so a cookie must be worth less than the token. A session's id
//! is therefore random, it expires, and it is forgotten when the server stops, which is when the token can change.

use std::collections::VecDeque;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clock::Clock;
use parking_lot::Mutex;
use subtle::ConstantTimeEq;

/// A session lasts for a working day, however much it is used.
pub const SESSION_LIFETIME: Duration = Duration::from_hours(12);
/// Beyond this number the oldest session ends, so that a script that keeps signing in cannot fill the memory.
const MAX_SESSIONS: usize = 1000;

pub struct Sessions {
    /// The oldest session comes first.
    live: Mutex<VecDeque<Session>>,
    /// Expiry uses the time of day, because the monotonic clock stands still while a laptop sleeps.
    clock: Clock,
}

struct Session {
    id: String,
    expiry: DateTime<Utc>,
}

impl Sessions {
    pub fn new(clock: Clock) -> Self {
        Self { live: Mutex::default(), clock }
    }

    /// Begins a session, and returns its id.
    pub fn begin(&self) -> String {
        let now = self.clock.now();
        let mut live = self.live.lock();
        live.retain(|session| session.expiry > now);
        if live.len() == MAX_SESSIONS {
            live.pop_front();
        }
        let id = format!("{:032x}", rand::random::<u128>());
        live.push_back(Session { id: id.clone(), expiry: now + SESSION_LIFETIME });
        id
    }

    pub fn is_live(&self, id: &str) -> bool {
        let now = self.clock.now();
        self.live
            .lock()
            .iter()
            .any(|session| bool::from(session.id.as_bytes().ct_eq(id.as_bytes())) && session.expiry > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_expires_however_much_it_is_used() {
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let sessions = Sessions::new(clock.clone());
        let id = sessions.begin();
        assert!(!sessions.is_live("") && !sessions.is_live(&id[1..]));
        clock.advance(Duration::from_secs(SESSION_LIFETIME.as_secs() - 1));
        assert!(sessions.is_live(&id));
        clock.advance(Duration::from_secs(1));
        assert!(!sessions.is_live(&id));
    }

    #[test]
    fn the_oldest_session_makes_room_for_a_new_one() {
        let sessions = Sessions::new(Clock::manual(DateTime::UNIX_EPOCH));
        let ids: Vec<String> = (0..=MAX_SESSIONS).map(|_| sessions.begin()).collect();
        assert_eq!(sessions.live.lock().len(), MAX_SESSIONS);
        assert!(!sessions.is_live(&ids[0]));
        assert!(sessions.is_live(&ids[1]) && sessions.is_live(&ids[MAX_SESSIONS]));
    }
}
