//! The settings for writing to S3.

use agent::S3Config;
use archive::Encryption;
use clap::Args;
use clap::builder::BoolishValueParser;

use super::values::InvalidValue;

/// S3's canned ACLs that keep an object from the public. Logs hold secrets, so the others are not offered.
const PRIVATE_ACLS: [&str; 3] = ["bucket-owner-full-control", "bucket-owner-read", "private"];

#[derive(Args, Clone, PartialEq)]
pub struct S3Options {
    /// Encrypt every object in S3 with this KMS key
    #[arg(long, global = true, value_name = "ID")]
    kms_key: Option<String>,
    /// Ask S3 for this server-side encryption: AES256, aws:kms or aws:kms:dsse
    #[arg(long, global = true, value_name = "KIND", value_parser = encryption)]
    s3_sse: Option<Encryption>,
    /// Give every object in S3 this canned ACL, such as bucket-owner-full-control
    #[arg(long, global = true, value_name = "ACL", value_parser = acl)]
    s3_acl: Option<String>,
    /// Accept the charges of Requester Pays buckets
    #[arg(long, global = true, value_parser = BoolishValueParser::new())]
    s3_requester_pays: bool,
}

impl S3Options {
    pub fn config(&self) -> S3Config {
        S3Config {
            kms_key: self.kms_key.clone(),
            encryption: self.s3_sse,
            acl: self.s3_acl.clone(),
            requester_pays: self.s3_requester_pays,
        }
    }
}

/// Accepts the value of S3's header, or the name that AWS's console and S3A use for it.
fn encryption(text: &str) -> Result<Encryption, InvalidValue> {
    match text.trim().to_ascii_lowercase().as_str() {
        "aes256" | "sse-s3" => Ok(Encryption::Aes256),
        "aws:kms" | "sse-kms" => Ok(Encryption::Kms),
        "aws:kms:dsse" | "dsse-kms" => Ok(Encryption::DualLayerKms),
        _ => Err("write AES256, aws:kms or aws:kms:dsse".into()),
    }
}

/// Accepts the value of S3's header, or a spelling such as S3A's `BucketOwnerFullControl`.
fn acl(text: &str) -> Result<String, InvalidValue> {
    let letters = |name: &str| name.trim().replace(['-', '_'], "").to_ascii_lowercase();
    match PRIVATE_ACLS.into_iter().find(|name| letters(name) == letters(text)) {
        Some(name) => Ok(name.to_owned()),
        None => Err(format!("write one of {}", PRIVATE_ACLS.join(", ")).into()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_aws_and_hadoop_are_accepted_and_a_public_acl_is_not() {
        for text in ["AES256", "aes256", "SSE-S3"] {
            assert_eq!(encryption(text), Ok(Encryption::Aes256));
        }
        assert_eq!(encryption("aws:kms:dsse"), Ok(Encryption::DualLayerKms));
        assert!(encryption("SSE-C").is_err());
        for text in ["bucket-owner-full-control", "BucketOwnerFullControl", "BUCKET_OWNER_FULL_CONTROL"] {
            assert_eq!(acl(text).unwrap(), "bucket-owner-full-control");
        }
        assert!(acl("public-read").is_err());
    }
}
