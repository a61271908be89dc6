//! Asks EMR's InstanceController for the bucket and the credentials that it hands to AWS's own log shipper, AppPusher.
//!
//! The interface is private to AWS. Only a fragment of its reply is public, so the parser is lenient about spelling and
//! nesting. The reply holds secrets, so no value from it may reach an error message.

use std::collections::HashMap;
use std::time::{Duration, UNIX_EPOCH};

use archive::{Error, ErrorKind, Location};
use aws_credential_types::Credentials;
use aws_credential_types::provider::error::CredentialsError;
use aws_credential_types::provider::{ProvideCredentials, SharedCredentialsProvider, future};
use serde::Deserialize;

const TIMEOUT: Duration = Duration::from_secs(5);

/// A client of the InstanceController. It is also a provider of AWS credentials, which the controller renews hourly.
#[derive(Debug, Clone)]
pub struct Controller {
    status_url: reqwest::Url,
    http: reqwest::Client,
}

/// The `APP_INFO` policy, which names the bucket that AppPusher ships a cluster's logs to.
#[derive(Debug, Clone)]
pub struct AppInfo {
    /// The cluster's prefix in AWS's bucket.
    pub root: Location,
    credentials: Credentials,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Status {
    #[serde(default)]
    active_debugging_policies: Vec<String>,
}

impl Controller {
    /// `url` is the controller's address, with or without `/getStatus`.
    pub fn new(url: &reqwest::Url) -> Result<Self, Error> {
        let mut status_url = url.clone();
        status_url.set_path("/getStatus");
        let http = reqwest::Client::builder().no_proxy().timeout(TIMEOUT).build();
        Ok(Self { status_url, http: http.map_err(|cause| Error::new(ErrorKind::Refused, cause.to_string()))? })
    }

    /// Fetches the policy that expires last. There is none on core nodes, or early in a cluster's life.
    pub async fn app_info(&self) -> Result<Option<AppInfo>, Error> {
        let failed = |cause: &str| Error::new(ErrorKind::Transient, format!("cannot use {}: {cause}", self.status_url));
        let reply = self.http.get(self.status_url.clone()).send().await.map_err(|_| failed("it does not answer"))?;
        let reply = reply
            .error_for_status()
            .map_err(|error| failed(&format!("it answered {}", error.status().unwrap_or_default())))?;
        let status: Status = reply.json().await.map_err(|_| failed("its reply is not the expected JSON"))?;
        latest_app_info(&status.active_debugging_policies).map_err(|cause| failed(&cause.to_string()))
    }

    /// Credentials for [`AppInfo::root`].
    pub fn provider(&self) -> SharedCredentialsProvider {
        SharedCredentialsProvider::new(self.clone())
    }
}

impl ProvideCredentials for Controller {
    fn provide_credentials<'a>(&'a self) -> future::ProvideCredentials<'a>
    where
        Self: 'a,
    {
        future::ProvideCredentials::new(async {
            let policy = self.app_info().await.map_err(CredentialsError::provider_error)?;
            let policy =
                policy.ok_or_else(|| CredentialsError::provider_error("the controller has no APP_INFO policy"))?;
            Ok(policy.credentials)
        })
    }
}

/// Why an `APP_INFO` policy cannot be used. The messages name fields, and never their values.
#[derive(Debug, thiserror::Error)]
pub(crate) enum PolicyError {
    #[error("its APP_INFO policy has no {name}, only {}", present.join(", "))]
    MissingField { name: &'static str, present: Vec<String> },
    #[error("its APP_INFO policy names no valid bucket and prefix")]
    InvalidLocation,
}

/// Returns the usable `APP_INFO` policy that expires last. An unusable one is an error only if there is no other.
pub(crate) fn latest_app_info(policies: &[String]) -> Result<Option<AppInfo>, PolicyError> {
    let mut usable = Vec::new();
    let mut first_error = None;
    for fields in policies.iter().map(|text| fields(text)) {
        if fields.get("type").is_some_and(|kind| kind == "APP_INFO") {
            match app_info(&fields) {
                Ok(policy) => usable.push(policy),
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
    }
    match (usable.into_iter().max_by_key(|policy| policy.credentials.expiry()), first_error) {
        (None, Some(error)) => Err(error),
        (latest, _) => Ok(latest),
    }
}

fn app_info(fields: &HashMap<String, String>) -> Result<AppInfo, PolicyError> {
    let field = |name: &'static str| {
        fields.get(name).ok_or_else(|| {
            let mut present: Vec<String> = fields.keys().cloned().collect();
            present.sort_unstable();
            PolicyError::MissingField { name, present }
        })
    };
    let root = format!("s3://{}/{}", field("bucket")?, field("keyprefix")?).parse();
    let expiry = fields
        .get("effectiveendinstant")
        .and_then(|ms| UNIX_EPOCH.checked_add(Duration::from_millis(ms.parse().ok()?)));
    let token = fields.get("sessiontoken").cloned();
    Ok(AppInfo {
        root: root.map_err(|_| PolicyError::InvalidLocation)?,
        credentials: Credentials::new(
            field("accesskeyid")?,
            field("secretaccesskey")?,
            token,
            expiry,
            "InstanceController",
        ),
    })
}

/// Collects the `name: value` pairs of protobuf text at any depth. Names are put in lower case and lose their
/// underscores. Of two equal names, the outer or else the earlier one wins.
fn fields(text: &str) -> HashMap<String, String> {
    let mut found = Vec::new();
    let mut rest = text;
    let mut depth = 0usize;
    while let Some(at) = rest.find([':', '{', '}']) {
        let name = rest[..at].split_whitespace().next_back().unwrap_or_default().replace('_', "").to_lowercase();
        let mark = rest.as_bytes()[at];
        rest = rest[at + 1..].trim_start();
        match mark {
            b'{' => depth += 1,
            b'}' => depth = depth.saturating_sub(1),
            _ if rest.starts_with('{') => {}
            _ => {
                let (value, after) = match rest.strip_prefix('"') {
                    Some(quoted) => unquote(quoted),
                    None => {
                        let end = rest.find(|c: char| c.is_whitespace() || c == '}').unwrap_or(rest.len());
                        let (word, after) = rest.split_at(end);
                        (word.to_owned(), after)
                    }
                };
                found.push((depth, name, value));
                rest = after;
            }
        }
    }
    found.sort_by_key(|(depth, ..)| *depth);
    found.into_iter().rev().map(|(_, name, value)| (name, value)).collect()
}

/// Decodes a string with C-style escapes up to its closing quote. Returns the string and the text after the quote.
fn unquote(text: &str) -> (String, &str) {
    let mut value = Vec::new();
    let mut bytes = text.bytes().enumerate().peekable();
    let mut end = text.len();
    while let Some((at, byte)) = bytes.next() {
        value.push(match byte {
            b'"' => {
                end = at + 1;
                break;
            }
            b'\\' => match bytes.next().map_or(b'\\', |(_, escaped)| escaped) {
                b'n' => b'\n',
                b'r' => b'\r',
                b't' => b'\t',
                first @ b'0'..=b'7' => {
                    let more = std::iter::from_fn(|| bytes.next_if(|(_, digit)| matches!(digit, b'0'..=b'7'))).take(2);
                    more.fold(first - b'0', |sum, (_, digit)| sum.wrapping_mul(8) | (digit - b'0'))
                }
                other => other,
            },
            other => other,
        });
    }
    (String::from_utf8_lossy(&value).into_owned(), &text[end..])
}

#[cfg(test)]
mod tests {
    use std::fmt::Write;

    use proptest::prelude::*;

    use super::*;

    const FLAT: &str = "type: APP_INFO\nbucket: \"prod.cn-north-1.appinfo.src\"\nkeyPrefix: \"j-1/\"\n\
        accessKeyId: \"old\"\nsecretAccessKey: \"hunter2\"\neffectiveEndInstant: 1000\n";
    const NESTED: &str = "credentials { type: STS access_key_id: \"new\" secret_access_key: \"a:{b\\\"\" session_token: \"t\" }\r\n\
        type: APP_INFO bucket: \"b\" key_prefix: \"j-2/\" unknown: { x: 1} effective_end_instant: 2000";

    fn chosen(policies: &[&str]) -> Result<Option<AppInfo>, PolicyError> {
        latest_app_info(&policies.iter().map(|text| (*text).to_owned()).collect::<Vec<_>>())
    }

    #[test]
    fn either_spelling_is_read_and_the_latest_expiry_wins() {
        let flat = chosen(&["type: SYSTEM_LOG", FLAT]).unwrap().unwrap();
        assert_eq!(flat.root.to_string(), "s3://prod.cn-north-1.appinfo.src/j-1");
        let latest = chosen(&[NESTED, FLAT, "type: APP_INFO"]).unwrap().unwrap().credentials;
        assert_eq!(
            (latest.access_key_id(), latest.secret_access_key(), latest.session_token()),
            ("new", "a:{b\"", Some("t"))
        );
        assert!(chosen(&[]).unwrap().is_none());
    }

    #[test]
    fn an_error_names_fields_and_no_value() {
        let error = chosen(&[&FLAT.replace("accessKeyId", "keyId")]).unwrap_err().to_string();
        assert!(error.contains("no accesskeyid") && error.contains("keyid, keyprefix"), "{error}");
        assert!(!error.contains("hunter2") && !error.contains("old"), "{error}");
    }

    proptest! {
        #[test]
        fn an_escaped_value_comes_back_whatever_precedes_it(value: String, noise: String) {
            fields(&noise);
            let escaped = value.bytes().fold(String::new(), |mut text, byte| {
                write!(text, "\\{byte:03o}").unwrap();
                text
            });
            let parsed = fields(&format!("other: {noise:?}\nwanted: \"{escaped}\""));
            prop_assert_eq!(&parsed["wanted"], &value);
        }
    }
}
