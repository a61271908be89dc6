//! The browsers that have signed in. A browser sends a cookie to every port of a host, so the cookie must be worth
//! less than the token: it is random, it expires, and it ends with the server, which alone can change its token.

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use subtle::ConstantTimeEq;

/// A working day.
pub(super) const LIFETIME: Duration = Duration::from_hours(12);
/// Beyond this many, the oldest session ends. A script that follows a link again and again cannot fill the memory.
const MAX_SESSIONS: usize = 1000;

/// The sessions that have not ended, the oldest first.
#[derive(Default)]
pub(super) struct Sessions(VecDeque<Session>);

struct Session {
    id: String,
    /// By the wall clock, which goes on while a laptop sleeps.
    expiry: SystemTime,
}

impl Sessions {
    /// Begins a session, and returns its id.
    pub fn begin(&mut self, now: SystemTime) -> String {
        self.0.retain(|session| session.expiry > now);
        if self.0.len() == MAX_SESSIONS {
            self.0.pop_front();
        }
        let id = format!("{:032x}", rand::random::<u128>());
        self.0.push_back(Session { id: id.clone(), expiry: now + LIFETIME });
        id
    }

    pub fn is_live(&self, id: &str, now: SystemTime) -> bool {
        self.0.iter().any(|session| bool::from(session.id.as_bytes().ct_eq(id.as_bytes())) && session.expiry > now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: SystemTime = SystemTime::UNIX_EPOCH;

    #[test]
    fn a_session_expires_however_much_it_is_used() {
        let mut sessions = Sessions::default();
        let id = sessions.begin(START);
        assert!(sessions.is_live(&id, START + LIFETIME - Duration::from_secs(1)));
        assert!(!sessions.is_live(&id, START + LIFETIME));
        assert!(!sessions.is_live("", START) && !sessions.is_live(&id[1..], START));
    }

    #[test]
    fn the_oldest_session_makes_room_for_a_new_one() {
        let mut sessions = Sessions::default();
        let ids: Vec<String> = (0..=MAX_SESSIONS).map(|_| sessions.begin(START)).collect();
        assert_eq!(sessions.0.len(), MAX_SESSIONS);
        assert!(!sessions.is_live(&ids[0], START));
        assert!(sessions.is_live(&ids[1], START) && sessions.is_live(&ids[MAX_SESSIONS], START));
    }
}
