//! The sessions of browsers that have signed in.
//!
//! A browser sends its cookies to every port of a host, so a cookie must be worth less than a token. A session's id
//! is therefore random, it expires, and it is forgotten when the server stops, which is when its token can change.

use std::collections::HashMap;
use std::time::Duration;

use chrono::{DateTime, Utc};
use clock::Clock;
use parking_lot::Mutex;

use super::accounts::Identity;
use super::named_tokens::hash;
use super::token::Token;

/// A session lasts for a working day, however much it is used.
pub const SESSION_LIFETIME: Duration = Duration::from_hours(12);
/// Beyond this number a session ends, so that a script that keeps signing in cannot fill the memory.
const MAX_SESSIONS: usize = 10_000;

pub struct Sessions {
    /// The key is the hash of the id, so that the time of a lookup tells nothing about any id.
    live: Mutex<HashMap<String, Session>>,
    /// Expiry uses the time of day, because the monotonic clock stands still while a laptop sleeps.
    clock: Clock,
    max_count: usize,
}

struct Session {
    identity: Identity,
    expiry: DateTime<Utc>,
}

impl Sessions {
    pub fn new(clock: Clock) -> Self {
        Self { live: Mutex::default(), clock, max_count: MAX_SESSIONS }
    }

    /// Begins a session, and returns its id.
    pub fn begin(&self, identity: Identity) -> String {
        let now = self.clock.now();
        let mut live = self.live.lock();
        live.retain(|_, session| session.expiry > now);
        if live.len() >= self.max_count {
            end_oldest_of_greediest(&mut live);
        }
        let id = Token::random().reveal().to_owned();
        live.insert(hash(id.as_bytes()), Session { identity, expiry: now + SESSION_LIFETIME });
        id
    }

    /// Whose session this is, if it is live.
    pub fn identity(&self, id: &str) -> Option<Identity> {
        let (key, now) = (hash(id.as_bytes()), self.clock.now());
        self.live.lock().get(&key).filter(|session| session.expiry > now).map(|session| session.identity.clone())
    }

    pub fn end(&self, id: &str) {
        self.live.lock().remove(&hash(id.as_bytes()));
    }
}

/// Whoever has the most sessions loses one, so that nobody can push out those of others.
fn end_oldest_of_greediest(live: &mut HashMap<String, Session>) {
    let mut counts = HashMap::<&Identity, usize>::new();
    live.values().for_each(|session| *counts.entry(&session.identity).or_default() += 1);
    let first = live.iter().max_by_key(|(_, session)| (counts[&session.identity], std::cmp::Reverse(session.expiry)));
    if let Some(key) = first.map(|(key, _)| key.clone()) {
        live.remove(&key);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_session_expires_however_much_it_is_used() {
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let sessions = Sessions::new(clock.clone());
        let id = sessions.begin(Identity::Administrator);
        assert_eq!((sessions.identity(""), sessions.identity(&id[1..])), (None, None));
        clock.advance(Duration::from_secs(SESSION_LIFETIME.as_secs() - 1));
        assert_eq!(sessions.identity(&id), Some(Identity::Administrator));
        clock.advance(Duration::from_secs(1));
        assert_eq!(sessions.identity(&id), None);
    }

    #[test]
    fn the_oldest_session_makes_room_for_a_new_one() {
        let clock = Clock::manual(DateTime::UNIX_EPOCH);
        let sessions = Sessions { max_count: 10, ..Sessions::new(clock.clone()) };
        let begin = |_| {
            clock.advance(Duration::from_secs(1));
            sessions.begin(Identity::Administrator)
        };
        let ids: Vec<String> = (0..=10).map(begin).collect();
        assert_eq!(sessions.live.lock().len(), 10);
        assert!(sessions.identity(&ids[0]).is_none());
        assert!(sessions.identity(&ids[1]).is_some() && sessions.identity(&ids[10]).is_some());
    }

    #[test]
    fn a_flood_of_sessions_ends_only_its_own() {
        let sessions = Sessions { max_count: 10, ..Sessions::new(Clock::system()) };
        let first = sessions.begin(Identity::Administrator);
        let flood: Vec<_> = (0..30).map(|_| sessions.begin(Identity::Token(String::new()))).collect();
        assert!(sessions.identity(&first).is_some());
        assert_eq!(flood.iter().filter_map(|id| sessions.identity(id)).count(), 9);
    }
}
