//! Signs people in through a provider of `OpenID Connect`, by the authorization code flow with PKCE.

use std::collections::HashMap;
use std::fmt::Display;
use std::io;
use std::time::{Duration, Instant};

use futures::future::BoxFuture;
use hadoop::HttpError;
use openidconnect::core::{CoreAuthenticationFlow, CoreClient, CoreGenderClaim, CoreProviderMetadata};
use openidconnect::{
    AdditionalClaims, AsyncHttpClient, AuthorizationCode, ClientId, ClientSecret, CsrfToken, EndpointMaybeSet,
    EndpointNotSet, EndpointSet, HttpRequest, HttpResponse, IssuerUrl, Nonce, OAuth2TokenResponse, PkceCodeChallenge,
    PkceCodeVerifier, RedirectUrl, Scope, TokenResponse, UserInfoClaims,
};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;

use super::accounts::Identity;
use super::token::Token;
use crate::error::{ConfigError, Error};
use crate::outgoing;

/// The provider's endpoints and keys are fetched again after this time, since it replaces its keys.
const METADATA_LIFETIME: Duration = Duration::from_mins(1);

type Client =
    CoreClient<EndpointSet, EndpointNotSet, EndpointNotSet, EndpointNotSet, EndpointMaybeSet, EndpointMaybeSet>;

pub struct OidcSettings {
    /// Exactly as the provider spells it.
    pub issuer: String,
    pub client_id: String,
    /// A public client has none.
    pub client_secret: Option<Token>,
    /// Where the provider sends the browser back to.
    pub redirect_url: Url,
    pub scopes: Vec<String>,
    pub user_claim: String,
    pub groups_claim: String,
}

pub struct OidcProvider {
    settings: OidcSettings,
    http: Http,
    metadata: tokio::sync::Mutex<Option<(Instant, CoreProviderMetadata)>>,
}

/// A sign-in that has been begun. The browser keeps this, so strangers who begin many take none of the server's memory.
#[derive(Serialize, Deserialize)]
pub struct PendingSignIn {
    state: String,
    nonce: String,
    verifier: String,
    /// The address to return to.
    pub target: String,
}

struct Http(reqwest::Client);

#[derive(Debug, Serialize, Deserialize)]
struct OtherClaims {
    #[serde(flatten)]
    all: HashMap<String, Value>,
}

impl AdditionalClaims for OtherClaims {}

impl OidcProvider {
    /// The provider is not asked yet, so a server starts and records while that is down.
    pub fn new(settings: OidcSettings) -> Result<Self, ConfigError> {
        Ok(Self { settings, http: Http(outgoing::client()?), metadata: tokio::sync::Mutex::default() })
    }

    /// Returns the provider's address to which the browser must go.
    pub async fn begin(&self, target: String) -> Result<(Url, PendingSignIn), Error> {
        let (challenge, verifier) = PkceCodeChallenge::new_random_sha256();
        let client = self.client().await?;
        let (url, state, nonce) = client
            .authorize_url(CoreAuthenticationFlow::AuthorizationCode, CsrfToken::new_random, Nonce::new_random)
            .add_scopes(self.settings.scopes.iter().filter(|scope| *scope != "openid").cloned().map(Scope::new))
            .set_pkce_challenge(challenge)
            .url();
        let (state, nonce, verifier) = (state.into_secret(), nonce.secret().clone(), verifier.into_secret());
        Ok((url, PendingSignIn { state, nonce, verifier, target }))
    }

    /// Takes the `code` and the `state` with which the browser has come back, and finds out whose it is.
    pub async fn finish(&self, pending: &PendingSignIn, code: &str, state: &str) -> Result<Identity, Error> {
        if state != pending.state {
            return Err(refused("this browser has not begun it"));
        }
        let client = self.client().await?;
        let exchange = client.exchange_code(AuthorizationCode::new(code.into())).map_err(refused)?;
        let exchange = exchange.set_pkce_verifier(PkceCodeVerifier::new(pending.verifier.clone()));
        let tokens = exchange.request_async(&self.http).await.map_err(refused)?;
        let id_token = tokens.id_token().ok_or_else(|| refused("the provider has sent no ID token"))?;
        let nonce = Nonce::new(pending.nonce.clone());
        let subject = id_token.claims(&client.id_token_verifier(), &nonce).map_err(refused)?.subject().clone();

        // The verified claims have only the standard's fields, so the others are taken from the same token's text.
        let mut claims = payload_of(&id_token.to_string());
        let OidcSettings { user_claim, groups_claim, .. } = &self.settings;
        if (claims[user_claim].is_null() || claims[groups_claim].is_null())
            && let Ok(request) = client.user_info(tokens.access_token().clone(), Some(subject))
        {
            let info: Result<UserInfoClaims<OtherClaims, CoreGenderClaim>, _> = request.request_async(&self.http).await;
            let info = info.ok().and_then(|info| serde_json::to_value(info).ok()).unwrap_or_default();
            for claim in [user_claim, groups_claim, "email_verified"] {
                if claims[claim].is_null() {
                    claims[claim] = info[claim].clone();
                }
            }
        }
        if user_claim == "email" && claims["email_verified"] == false {
            return Err(refused("the provider has not verified the address"));
        }
        let name = claims[user_claim].as_str().filter(|name| !name.is_empty());
        let name =
            name.ok_or_else(|| refused(format!("the provider sends no claim {user_claim}; set --oidc-user-claim")))?;
        let groups = claims[groups_claim].as_array().map_or(std::slice::from_ref(&claims[groups_claim]), Vec::as_slice);
        let groups = groups.iter().filter_map(Value::as_str).map(str::to_owned).collect();
        Ok(Identity::Person { name: name.to_owned(), groups })
    }

    async fn client(&self) -> Result<Client, Error> {
        let OidcSettings { issuer, client_id, client_secret, redirect_url, .. } = &self.settings;
        let unreachable = |cause: &dyn std::error::Error| {
            let detail = cause.source().map(|source| format!(": {source}")).unwrap_or_default();
            Error::Unavailable(format!("cannot use the provider of --oidc-issuer: {cause}{detail}"))
        };
        let mut kept = self.metadata.lock().await;
        let metadata = match kept.as_ref().filter(|(fetched, _)| fetched.elapsed() < METADATA_LIFETIME) {
            Some((_, metadata)) => metadata.clone(),
            None => {
                let issuer = IssuerUrl::new(issuer.clone()).map_err(|cause| unreachable(&cause))?;
                let found = CoreProviderMetadata::discover_async(issuer, &self.http).await;
                kept.insert((Instant::now(), found.map_err(|cause| unreachable(&cause))?)).1.clone()
            }
        };
        let secret = client_secret.as_ref().map(|secret| ClientSecret::new(secret.reveal().into()));
        let client = CoreClient::from_provider_metadata(metadata, ClientId::new(client_id.clone()), secret);
        Ok(client.set_redirect_uri(RedirectUrl::from_url(redirect_url.clone())))
    }
}

impl<'c> AsyncHttpClient<'c> for Http {
    type Error = io::Error;
    type Future = BoxFuture<'c, io::Result<HttpResponse>>;

    fn call(&'c self, request: HttpRequest) -> Self::Future {
        let send = async move {
            let reply = self.0.execute(request.try_into()?).await?;
            let (status, headers) = (reply.status(), reply.headers().clone());
            let mut whole = HttpResponse::new(reply.bytes().await?.into());
            (*whole.status_mut(), *whole.headers_mut()) = (status, headers);
            Ok::<_, reqwest::Error>(whole)
        };
        Box::pin(async { send.await.map_err(|cause| io::Error::other(HttpError::from(cause).to_string())) })
    }
}

/// The claims of a JWT, which must have been verified.
fn payload_of(jwt: &str) -> Value {
    use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
    let json = jwt.split('.').nth(1).and_then(|payload| BASE64_URL_SAFE_NO_PAD.decode(payload).ok());
    Value::Object(json.and_then(|json| serde_json::from_slice(&json).ok()).unwrap_or_default())
}

fn refused(cause: impl Display) -> Error {
    Error::Forbidden(format!("The sign-in has failed: {cause}"))
}
