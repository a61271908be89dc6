//! The access rules that a route can have, and what each demands on a recorder and on a viewer.

use std::sync::Arc;

use service::Service;
use service::auth::{Negotiator, Sessions, Token};

use super::guard::{Guard, Proof};
use super::user::UserAuth;
use crate::server::{AllowedNetworks, Listener};

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A health probe reveals nothing about the cluster, so the caller's address alone always decides.
    Probe,
    /// Hadoop's sinks cannot send a token, so on a recorder the caller's address decides. A viewer has no sinks, and
    /// demands the token as well.
    Address,
    /// Like [`Self::Address`], and a recorder also demands a Kerberos ticket if it has a keytab.
    AddressAndTicket,
    /// The caller's address, and the token from this collector's heartbeat.
    AddressAndPeerToken,
    /// The token, or a session that was begun with it, from any address.
    Token,
}

/// The secrets against which a server checks its callers.
pub struct Credentials {
    /// Admits users.
    pub token: Token,
    /// Admits the archive's other collectors.
    pub peer_token: Token,
    /// Set if the AMS API demands Kerberos.
    pub negotiator: Option<Negotiator>,
}

/// Builds the guards of one listener. They share its sessions.
pub(crate) struct Guards {
    networks: AllowedNetworks,
    users: Arc<UserAuth>,
    peer_token: Token,
    negotiator: Option<Arc<Negotiator>>,
    is_viewer: bool,
}

impl Guards {
    pub fn new(listener: &Listener, service: &Service, credentials: Credentials) -> Self {
        let users = UserAuth {
            token: credentials.token,
            sessions: Sessions::new(service.clock().clone()),
            port: listener.address().port(),
            has_tls: listener.has_tls(),
        };
        Self {
            networks: listener.allowed.clone(),
            users: Arc::new(users),
            peer_token: credentials.peer_token,
            negotiator: credentials.negotiator.map(Arc::new),
            is_viewer: !service.is_recording(),
        }
    }

    pub fn for_rule(&self, rule: Rule) -> Arc<Guard> {
        let user = || Proof::TokenOrSession(self.users.clone());
        let proof = match rule {
            Rule::Token => return Arc::new(Guard { networks: None, proof: user() }),
            Rule::Address | Rule::AddressAndTicket if self.is_viewer => user(),
            Rule::Probe | Rule::Address => Proof::Nothing,
            Rule::AddressAndTicket => self.negotiator.clone().map_or(Proof::Nothing, Proof::Ticket),
            Rule::AddressAndPeerToken => Proof::Token(self.peer_token.clone()),
        };
        Arc::new(Guard { networks: Some(self.networks.clone()), proof })
    }

    /// The control port listens only on loopback, so its guard does not check addresses.
    pub fn for_control_port(token: Token) -> Arc<Guard> {
        Arc::new(Guard { networks: None, proof: Proof::Token(token) })
    }
}
