//! Who a caller is, and what that caller may do.

use std::path::Path;
use std::sync::Arc;

use history::User;

use super::named_tokens::{self, LiveTokens};
use super::role::Role;
use super::token::Token;

/// What a caller has proved. A session keeps this, and so its rights are looked up anew for each request.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Identity {
    /// The holder of the server's own token.
    Administrator,
    /// The holder of the named token with this hash.
    Token(String),
    /// A person for whom a provider or a proxy vouches.
    Person { name: String, groups: Vec<String> },
}

/// The sender of a request, with the rights that it has now.
#[derive(Clone)]
pub struct Caller {
    /// Such as `token grafana` or `user alice`.
    pub label: String,
    pub role: Role,
    /// The name and the groups to which Spark's ACLs are applied. Without them, all applications are visible.
    pub user: Option<Arc<User>>,
    /// Whether it has come through the control port, and so has the rights of the server's own account.
    pub is_operator: bool,
    /// Whether it is a browser that can sign out.
    pub has_session: bool,
}

/// How Spark's ACLs are applied.
#[derive(Default)]
pub struct AclPolicy {
    pub admin_users: Vec<String>,
    pub admin_groups: Vec<String>,
    /// Whether an application without ACLs is its owner's alone.
    pub is_strict: bool,
}

/// The tokens of one server, and the rights of those who sign in to it.
pub struct Accounts {
    token: Token,
    named: LiveTokens,
    policy: AclPolicy,
}

impl Caller {
    pub fn operator() -> Self {
        Self { is_operator: true, ..Self::new("operator".into(), Role::Admin, None) }
    }

    fn new(label: String, role: Role, user: Option<User>) -> Self {
        let user = user.filter(|_| role != Role::Admin).map(Arc::new);
        Self { label, role, user, is_operator: false, has_session: false }
    }
}

impl Accounts {
    /// The named tokens are those of `data_dir`.
    pub fn new(token: Token, data_dir: &Path, policy: AclPolicy) -> Self {
        Self { token, named: LiveTokens::new(data_dir), policy }
    }

    /// The server's own token.
    pub fn token(&self) -> &Token {
        &self.token
    }

    /// Returns whose token `offered` is, if it has the form of one. A named token may still turn out to be unknown.
    pub fn identify(&self, offered: &[u8]) -> Option<Identity> {
        if self.token.matches(offered) {
            return Some(Identity::Administrator);
        }
        offered.starts_with(named_tokens::PREFIX.as_bytes()).then(|| Identity::Token(named_tokens::hash(offered)))
    }

    /// Returns `None` for a token that has been revoked, or has never existed.
    pub fn caller(&self, identity: &Identity) -> Option<Caller> {
        let AclPolicy { admin_users, admin_groups, is_strict } = &self.policy;
        let user =
            |name: &str, groups: &[String]| User { name: name.into(), groups: groups.into(), is_strict: *is_strict };
        Some(match identity {
            Identity::Administrator => Caller::new("administrator".into(), Role::Admin, None),
            Identity::Token(hash) => {
                let token = self.named.find(hash)?;
                let user = (!token.sees_all_applications).then(|| user(&token.name, &[]));
                Caller::new(format!("token {}", token.name), token.role, user)
            }
            Identity::Person { name, groups } => {
                let is_admin = admin_users.contains(name) || groups.iter().any(|group| admin_groups.contains(group));
                let role = if is_admin { Role::Admin } else { Role::Read };
                Caller::new(format!("user {name}"), role, Some(user(name, groups)))
            }
        })
    }
}
