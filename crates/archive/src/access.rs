//! Who howdah is to S3 and to HDFS, and the door to each kind of storage.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use aws_credential_types::provider::SharedCredentialsProvider;
use clock::Clock;

use crate::s3::S3Storage;
use crate::storage::{HdfsStorage, LocalStorage};
use crate::{Error, ErrorKind, Location, Storage};

/// Settings for reaching storage. What is left unset comes from AWS's and Hadoop's usual places.
#[derive(Debug, Clone)]
pub struct Access {
    /// Encrypts every object written to S3 with this KMS key.
    pub kms_key: Option<String>,
    /// The kind of encryption to ask S3 for. Without it, that is SSE-KMS if there is a key, and else the bucket's default.
    pub encryption: Option<Encryption>,
    /// A canned ACL for every object written to S3, such as `bucket-owner-full-control`.
    pub acl: Option<String>,
    /// Accepts the charges of a Requester Pays bucket.
    pub requester_pays: bool,
    /// Where multipart uploads are recorded, so that they can be aborted after a crash.
    pub data_dir: Option<PathBuf>,
    /// Takes the place of AWS's credential chain.
    pub aws_keys: Option<AwsKeys>,
    /// How long an S3 request may make no progress before it is cut and sent again.
    pub stall_limit: Duration,
    /// Takes the place of the configuration that the environment points to.
    pub hadoop_config: Option<hadoop::Config>,
    /// The user or principal on HDFS.
    pub hadoop_identity: hadoop::Identity,
    /// Dates writes to S3, and tells how old an interrupted write is.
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
    /// Asked again when its credentials expire or are refused.
    pub provider: SharedCredentialsProvider,
    /// Takes the place of the configured region.
    pub region: Option<String>,
    /// Takes the place of the configured endpoint.
    pub endpoint: Option<String>,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            kms_key: None,
            encryption: None,
            acl: None,
            requester_pays: false,
            data_dir: None,
            aws_keys: None,
            stall_limit: Duration::from_secs(30),
            hadoop_config: None,
            hadoop_identity: hadoop::Identity::default(),
            clock: Clock::system(),
        }
    }
}

impl Access {
    /// The storage rooted at `location`. Nothing is read or created until it is used.
    pub fn storage(&self, location: &Location) -> Result<Arc<dyn Storage>, Error> {
        Ok(match location {
            Location::Local(root) => Arc::new(LocalStorage::new(root)),
            Location::S3 { bucket, prefix } => Arc::new(S3Storage::new(bucket, prefix, self.clone())),
            Location::Hdfs { authority, path } => {
                let reader = self.hdfs_client(location, |config, who| hadoop::Hdfs::new(authority, config, who))?;
                let writer =
                    self.hdfs_client(location, |config, who| hadoop::HdfsWriter::new(authority, config, who))?;
                Arc::new(HdfsStorage::new(location, path, reader, writer))
            }
        })
    }

    /// Builds an HDFS client for `location` from the Hadoop configuration and identity.
    pub fn hdfs_client<T>(
        &self,
        location: &Location,
        build: impl FnOnce(&hadoop::Config, &hadoop::Identity) -> Result<T, hadoop::Error>,
    ) -> Result<T, Error> {
        // A DataNode tells the length that an open file has now, not the one that it had in the snapshot.
        if matches!(location, Location::Hdfs { path, .. } if path.split('/').any(|part| part == ".snapshot")) {
            let message = format!("cannot use {location}: it is in a snapshot; copy it out with `hdfs dfs -cp`");
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let config = self.hadoop_config.clone().map_or_else(hadoop::Config::from_environment, Ok);
        config
            .map_err(hadoop::Error::from)
            .and_then(|config| build(&config, &self.hadoop_identity.for_cluster(&config)?))
            .map_err(|cause| Error::hdfs(format_args!("use {location}"), &cause))
    }
}
