//! The settings for writing to S3.

use anyhow::anyhow;
use archive::{Access, Encryption};
use clap::Args;
use clap::builder::BoolishValueParser;

use super::Blame;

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
    /// How S3 is reached. The caller adds who howdah is to Hadoop, and the data directory.
    pub fn access(&self) -> anyhow::Result<Access> {
        if self.s3_sse == Some(Encryption::Aes256) && self.kms_key.is_some() {
            return Err(anyhow!("--s3-sse AES256 uses no KMS key; drop it or --kms-key")).blame("s3-sse");
        }
        Ok(Access {
            kms_key: self.kms_key.clone(),
            encryption: self.s3_sse,
            acl: self.s3_acl.clone(),
            requester_pays: self.s3_requester_pays,
            ..Access::default()
        })
    }
}

/// Takes the value of S3's header, or the name that the console and S3A give to it.
fn encryption(text: &str) -> Result<Encryption, &'static str> {
    match text.trim().to_ascii_lowercase().as_str() {
        "aes256" | "sse-s3" => Ok(Encryption::Aes256),
        "aws:kms" | "sse-kms" => Ok(Encryption::Kms),
        "aws:kms:dsse" | "dsse-kms" => Ok(Encryption::DualLayerKms),
        _ => Err("write AES256, aws:kms or aws:kms:dsse"),
    }
}

/// Takes the value of S3's header, or a spelling such as S3A's `BucketOwnerFullControl`.
fn acl(text: &str) -> Result<String, String> {
    let letters = |name: &str| name.trim().replace(['-', '_'], "").to_ascii_lowercase();
    match PRIVATE_ACLS.into_iter().find(|name| letters(name) == letters(text)) {
        Some(name) => Ok(name.to_owned()),
        None => Err(format!("write one of {}", PRIVATE_ACLS.join(", "))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_taken_as_aws_and_hadoop_spell_them_and_a_public_acl_is_not() {
        assert_eq!(["AES256", "aes256", "SSE-S3"].map(encryption), [Ok(Encryption::Aes256); 3]);
        assert_eq!(encryption("aws:kms:dsse"), Ok(Encryption::DualLayerKms));
        assert!(encryption("SSE-C").is_err());
        for text in ["bucket-owner-full-control", "BucketOwnerFullControl", "BUCKET_OWNER_FULL_CONTROL"] {
            assert_eq!(acl(text).unwrap(), "bucket-owner-full-control");
        }
        assert!(acl("public-read").is_err());
    }
}
