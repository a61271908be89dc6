//! The settings with which S3 is reached.

use std::path::PathBuf;
use std::time::Duration;

use aws_credential_types::provider::SharedCredentialsProvider;
use aws_sdk_s3::types::ServerSideEncryption;
use clock::Clock;

/// The fields of `Access` that concern S3, which are documented there.
pub(crate) struct S3Settings {
    pub kms_key: Option<String>,
    pub encryption: Option<Encryption>,
    pub acl: Option<String>,
    pub requester_pays: bool,
    pub data_dir: Option<PathBuf>,
    pub aws_keys: Option<AwsKeys>,
    pub stall_limit: Duration,
    pub clock: Clock,
}

/// A kind of server-side encryption in S3.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Encryption {
    /// SSE-S3, with keys that S3 manages.
    Aes256,
    /// SSE-KMS.
    Kms,
    /// DSSE-KMS, which encrypts twice.
    DualLayerKms,
}

/// Credentials from somewhere other than AWS's chain.
#[derive(Debug, Clone)]
pub struct AwsKeys {
    /// Is asked again when its credentials expire or are refused.
    pub provider: SharedCredentialsProvider,
    /// Overrides the configured region.
    pub region: Option<String>,
    /// Overrides the configured endpoint.
    pub endpoint: Option<String>,
}

impl S3Settings {
    /// The encryption to ask for. A KMS key wins over SSE-S3, so that tables which remember a key are never rewritten
    /// without it.
    pub(super) fn server_side_encryption(&self) -> Option<ServerSideEncryption> {
        match (self.encryption, &self.kms_key) {
            (Some(Encryption::DualLayerKms), _) => Some(ServerSideEncryption::AwsKmsDsse),
            (Some(Encryption::Kms), _) | (_, Some(_)) => Some(ServerSideEncryption::AwsKms),
            (Some(Encryption::Aes256), None) => Some(ServerSideEncryption::Aes256),
            (None, None) => None,
        }
    }
}
