//! Turns the settings about users into the parts that check them.

use std::path::Path;

use anyhow::{Context, anyhow};
use service::auth::{AclPolicy, OidcProvider, OidcSettings, Token};
use url::Url;
use web::{Listener, OIDC_CALLBACK_PATH, TrustedProxy};

use super::listen;
use crate::settings::{self, Blame, Common, Users};

/// The address that users open. Its path is the base path.
pub fn public_url(common: &Common, users: &Users, listener: &Listener) -> anyhow::Result<Url> {
    let mut url = users.public_url.clone().map_or_else(|| listen::local_url(listener), Ok)?;
    if users.public_url.is_none() && listener.address().ip().is_unspecified() {
        url.set_host(Some(&common.hostname()))?;
    }
    let base_path = users.base_path.clone().map_or_else(|| settings::base_path(url.path()), Ok);
    url.set_path(&base_path.map_err(|cause| anyhow!("cannot use --public-url: {cause}")).blame("public-url")?);
    Ok(url)
}

pub fn proxy(users: &Users) -> anyhow::Result<Option<TrustedProxy>> {
    let Users { trusted_proxy, trusted_user_header, trusted_groups_header, .. } = users;
    let proxy = match trusted_user_header {
        None if trusted_proxy.is_empty() && trusted_groups_header.is_none() => return Ok(None),
        None => Err(anyhow!("--trusted-proxy and --trusted-groups-header need --trusted-user-header")),
        Some(_) if trusted_proxy.is_empty() => Err(anyhow!(
            "anybody can send a header, so --trusted-user-header needs the proxy's address in --trusted-proxy"
        )),
        Some(name) => TrustedProxy::new(
            trusted_proxy.clone(),
            name.trim(),
            trusted_groups_header.as_deref().map(str::trim),
        )
        .context(
            "--trusted-user-header and --trusted-groups-header take the name of a header, such as X-Forwarded-User",
        ),
    };
    proxy.map(Some).blame("trusted-user-header")
}

pub fn provider(users: &Users, public_url: &Url) -> anyhow::Result<Option<OidcProvider>> {
    let (issuer, client_id) = match (&users.oidc_issuer, &users.oidc_client_id) {
        (None, None) => return Ok(None),
        (Some(issuer), Some(client_id)) => (issuer.trim(), client_id.trim()),
        _ => return Err(anyhow!("--oidc-issuer and --oidc-client-id need each other")).blame("oidc-issuer"),
    };
    // Whoever could alter the provider's keys on their way could sign in as anybody.
    let is_safe = |url: Url| url.scheme() == "https" || url.scheme() == "http" && monitor::is_loopback(&url);
    if !issuer.parse().is_ok_and(is_safe) {
        return Err(anyhow!("cannot use --oidc-issuer: write an https:// URL")).blame("oidc-issuer");
    }
    let client_secret = users.oidc_client_secret_file.as_deref().map(read_secret).transpose();
    let mut redirect_url = public_url.clone();
    redirect_url.set_path(&format!("{}{OIDC_CALLBACK_PATH}", public_url.path().trim_end_matches('/')));
    let settings = OidcSettings {
        issuer: issuer.to_owned(),
        client_id: client_id.to_owned(),
        client_secret: client_secret.blame("oidc-client-secret-file")?,
        redirect_url,
        scopes: trimmed(&users.oidc_scopes),
        user_claim: users.oidc_user_claim.trim().to_owned(),
        groups_claim: users.oidc_groups_claim.trim().to_owned(),
    };
    Ok(Some(OidcProvider::new(settings)?))
}

pub fn acl_policy(users: &Users) -> AclPolicy {
    let (admin_users, admin_groups) = (trimmed(&users.admin_users), trimmed(&users.admin_groups));
    AclPolicy { admin_users, admin_groups, is_strict: users.strict_acls }
}

fn read_secret(file: &Path) -> anyhow::Result<Token> {
    let text = std::fs::read_to_string(file)
        .map_err(|cause| archive::Error::io(format_args!("read {}", file.display()), &cause))?;
    Ok(Token::new(text.trim_start_matches('\u{feff}'), &file.display().to_string())?)
}

fn trimmed(names: &[String]) -> Vec<String> {
    names.iter().map(|name| name.trim().to_owned()).filter(|name| !name.is_empty()).collect()
}
