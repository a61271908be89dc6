//! The access rules that a route can have, and what each demands on a recorder and on a viewer.

use std::sync::Arc;

use service::Service;
use service::auth::{Accounts, Negotiator, OidcProvider, Role, Sessions, Throttle, Token};

use super::access_log::AccessLog;
use super::guard::{Guard, Proof};
use super::proxy::TrustedProxy;
use super::user::UserAuth;
use crate::server::{AllowedNetworks, Listener};

#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// A health probe reveals nothing about the cluster, so the caller's address alone always decides.
    Probe,
    /// Hadoop's sinks cannot send a token, so on a recorder the caller's address decides. A viewer has no sinks, and
    /// demands a token as well. A caller who is known is held to its role on either.
    Address,
    /// Like [`Self::Address`], and a recorder also demands a Kerberos ticket if it has a keytab.
    AddressAndTicket,
    /// Like [`Self::AddressAndTicket`], or else a token that may write, from any address.
    AddressOrWriter,
    /// The caller's address, and the token from this collector's heartbeat.
    AddressAndPeerToken,
    /// A token that may read, a session, or a user whom a trusted proxy names, from any address.
    Reader,
    /// Anybody, for the routes that begin and end a session.
    SigningIn,
}

/// The secrets against which a server checks its callers.
pub struct Credentials {
    /// Admits users.
    pub accounts: Accounts,
    pub proxy: Option<TrustedProxy>,
    pub provider: Option<OidcProvider>,
    pub access_log: AccessLog,
    /// Whether a proxy adds TLS.
    pub is_behind_tls: bool,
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
            accounts: credentials.accounts,
            proxy: credentials.proxy,
            provider: credentials.provider,
            log: credentials.access_log,
            throttle: Throttle::default(),
            sessions: Sessions::new(service.clock().clone()),
            port: listener.address().port(),
            has_tls: listener.has_tls() || credentials.is_behind_tls,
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
        let users = self.users.clone();
        let negotiator = self.negotiator.clone();
        let proof = match rule {
            Rule::Reader => return Arc::new(Guard { networks: None, proof: Proof::Account(users, Some(Role::Read)) }),
            Rule::SigningIn => return Arc::new(Guard { networks: None, proof: Proof::SigningIn(users) }),
            Rule::Probe => Proof::Nothing,
            Rule::Address | Rule::AddressAndTicket | Rule::AddressOrWriter if self.is_viewer => {
                Proof::Account(users, None)
            }
            Rule::Address => Proof::OptionalAccount { users, negotiator: None, is_enough: false },
            Rule::AddressAndTicket => Proof::OptionalAccount { users, negotiator, is_enough: false },
            Rule::AddressOrWriter => Proof::OptionalAccount { users, negotiator, is_enough: true },
            Rule::AddressAndPeerToken => Proof::Token(self.peer_token.clone()),
        };
        Arc::new(Guard { networks: Some(self.networks.clone()), proof })
    }

    /// The control port listens only on loopback, so its guard does not check addresses.
    pub fn for_control_port(token: Token) -> Arc<Guard> {
        Arc::new(Guard { networks: None, proof: Proof::Token(token) })
    }
}
