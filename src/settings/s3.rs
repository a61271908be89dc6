//! The settings for writing to S3.

use archive::Access;
use clap::Args;

#[derive(Args, Clone, PartialEq)]
pub struct S3Options {
    /// Encrypt every object in S3 with this KMS key
    #[arg(long, global = true, value_name = "ID")]
    kms_key: Option<String>,
}

impl S3Options {
    /// How S3 is reached. The caller adds who howdah is to Hadoop.
    pub fn access(&self) -> anyhow::Result<Access> {
        Ok(Access { kms_key: self.kms_key.clone(), ..Access::default() })
    }
}
