//! What a failed S3 request means, and what to do about it.

use std::time::Duration;

use aws_credential_types::provider::error::CredentialsError;
use aws_sdk_s3::config::http::HttpResponse;
use aws_sdk_s3::error::{ProvideErrorMetadata, SdkError};

use crate::{Error, ErrorKind, Location};

const REFUSED_KEYS: [&str; 6] = [
    "ExpiredToken",
    "InvalidAccessKeyId",
    "InvalidToken",
    "InvalidTokenId",
    "SignatureDoesNotMatch",
    "TokenRefreshRequired",
];

pub(super) enum Failure {
    /// S3 answered with an error, perhaps inside a 200.
    Reply {
        status: u16,
        code: String,
        message: String,
        bucket_region: Option<String>,
    },
    /// No whole answer came.
    Connection(String),
    /// The request could not be made from the settings.
    Settings(String),
    NoCredentials(Option<String>),
}

impl Failure {
    pub fn stalled(limit: Duration) -> Self {
        Self::Connection(format!("no progress for {} s", limit.as_secs()))
    }

    pub fn cut(cause: &dyn std::error::Error) -> Self {
        Self::Connection(root_cause(cause))
    }

    pub fn no_credentials(cause: &CredentialsError) -> Self {
        let found_none = matches!(cause, CredentialsError::CredentialsNotLoaded(_));
        Self::NoCredentials((!found_none).then(|| root_cause(cause)))
    }

    /// Whether the same request may succeed in a moment.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Connection(_) => true,
            Self::Reply { status, code, .. } => {
                matches!(status, 200 | 408 | 429 | 500 | 502..=504)
                    || matches!(code.as_str(), "RequestTimeout" | "BadDigest" | "IncompleteBody")
            }
            Self::Settings(_) | Self::NoCredentials(_) => false,
        }
    }

    /// A reply to HEAD has no body, so only its status speaks.
    pub fn may_be_stale_credentials(&self) -> bool {
        matches!(self, Self::Reply { status: 400 | 403, code, .. } if code.is_empty() || REFUSED_KEYS.contains(&code.as_str()))
    }

    pub fn is_past_the_end(&self) -> bool {
        matches!(self, Self::Reply { status: 416, .. })
    }

    pub fn is_for_the_region(&self) -> bool {
        matches!(self, Self::Reply { status, code, .. }
            if *status == 301 || matches!(&**code, "IllegalLocationConstraintException" | "AuthorizationHeaderMalformed"))
    }

    pub fn bucket_region(&self) -> Option<&str> {
        match self {
            Self::Reply { status: 301 | 307 | 400, bucket_region, .. } => bucket_region.as_deref(),
            _ => None,
        }
    }

    pub fn explain(self, verb: &str, object: &Location) -> Error {
        let (kind, cause) = match &self {
            Self::Connection(cause) => {
                (ErrorKind::Transient, format!("S3 does not answer ({cause}); check the network and AWS_ENDPOINT_URL"))
            }
            Self::Settings(cause) => {
                (ErrorKind::Refused, format!("{cause}; check the bucket's name, AWS_REGION and AWS_ENDPOINT_URL"))
            }
            Self::NoCredentials(Some(cause)) => {
                (ErrorKind::Transient, format!("fetching AWS credentials failed ({cause}); check the profile or role"))
            }
            Self::NoCredentials(None) => (
                ErrorKind::Refused,
                "no AWS credentials were found; set AWS_PROFILE, or AWS_ACCESS_KEY_ID and \
                 AWS_SECRET_ACCESS_KEY, or give the machine a role"
                    .to_owned(),
            ),
            Self::Reply { status, code, message, .. } => self.explain_reply(*status, code, message),
        };
        Error::new(kind, format!("cannot {verb} {object}: {cause}"))
    }

    fn explain_reply(&self, status: u16, code: &str, message: &str) -> (ErrorKind, String) {
        let (kind, cause) = match (status, code) {
            (_, "NoSuchBucket") => (ErrorKind::Refused, "the bucket does not exist; create it or correct the URL"),
            (_, "RequestTimeTooSkewed") => (ErrorKind::Refused, "this machine's clock is far off; set it"),
            _ if REFUSED_KEYS.contains(&code) => {
                let cause =
                    format!("the credentials were refused ({code}); renew them or check the keys and AWS_PROFILE");
                return (ErrorKind::Refused, cause);
            }
            (_, "InvalidObjectState") => (ErrorKind::Refused, "it is in cold storage; restore it"),
            (403, _) if message.contains("kms:") => {
                (ErrorKind::Denied, "access to its KMS key is denied; grant kms:Decrypt and kms:GenerateDataKey")
            }
            (403, _) => (ErrorKind::Denied, "access is denied; grant the IAM policy of docs/s3.md"),
            // A repeated "complete" finds no upload even though the first one succeeded.
            (409 | 412, _) | (_, "NoSuchUpload") => (ErrorKind::Conflict, "it was changed by another writer"),
            (404, _) => (ErrorKind::NotFound, "it does not exist; check the URL and AWS_ENDPOINT_URL"),
            _ if self.is_passing() => return (ErrorKind::Transient, format!("S3 answered {status} {code} {message}")),
            _ => {
                let remedy = "check AWS_REGION, AWS_ENDPOINT_URL and --kms-key";
                return (ErrorKind::Refused, format!("S3 answered {status} {code} {message}; {remedy}"));
            }
        };
        (kind, cause.to_owned())
    }
}

impl<E: ProvideErrorMetadata + std::error::Error + 'static> From<SdkError<E, HttpResponse>> for Failure {
    fn from(error: SdkError<E, HttpResponse>) -> Self {
        match &error {
            SdkError::ServiceError(reply) => Self::Reply {
                status: reply.raw().status().as_u16(),
                // The SDK invents this code for an empty 404.
                code: reply.err().code().filter(|code| *code != "NotFound").unwrap_or_default().to_owned(),
                message: reply.err().message().unwrap_or_default().replace('\n', " "),
                bucket_region: reply.raw().headers().get("x-amz-bucket-region").map(str::to_owned),
            },
            SdkError::ConstructionFailure(_) => Self::Settings(root_cause(&error)),
            _ => Self::cut(&error),
        }
    }
}

fn root_cause(mut error: &dyn std::error::Error) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.to_string().replace('\n', " ")
}
