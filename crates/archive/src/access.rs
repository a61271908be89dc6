//! The credentials and settings for S3 and HDFS, and the function that opens a storage with them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;

use crate::error::{Error, ErrorKind};
use crate::hdfs::HdfsStorage;
use crate::local::LocalStorage;
use crate::location::Location;
use crate::s3::{AwsKeys, Encryption, S3Settings, S3Storage};
use crate::storage::Storage;

/// Settings for reaching storage. What is left unset comes from AWS's and Hadoop's usual places.
#[derive(Debug, Clone)]
pub struct Access {
    /// Encrypts every object written to S3 with this KMS key.
    pub kms_key: Option<String>,
    /// The kind of encryption to ask S3 for. If it is unset, a KMS key means SSE-KMS, and no key the bucket's default.
    pub encryption: Option<Encryption>,
    /// A canned ACL for every object written to S3, such as `bucket-owner-full-control`.
    pub acl: Option<String>,
    /// Accepts the charges of a Requester Pays bucket.
    pub requester_pays: bool,
    /// Where multipart uploads are recorded, so that they can be aborted after a crash.
    pub data_dir: Option<PathBuf>,
    /// Overrides AWS's credential chain.
    pub aws_keys: Option<AwsKeys>,
    /// How long an S3 request may make no progress before it is cancelled and sent again.
    pub stall_limit: Duration,
    /// Overrides the Hadoop configuration that the environment points to.
    pub hadoop_config: Option<hadoop::Config>,
    /// The user or principal on HDFS.
    pub hadoop_identity: hadoop::Identity,
    /// The time of day, for the storages and for any code that is given this `Access`.
    pub clock: Clock,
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
            Location::Local(root) => Arc::new(LocalStorage::new(root, self.clock.clone())),
            Location::S3 { bucket, prefix } => Arc::new(S3Storage::new(bucket, prefix, self.s3_settings())),
            Location::Hdfs { authority, path } => {
                let reader = self.hdfs_client(location, |config, who| hadoop::Hdfs::new(authority, config, who))?;
                let writer =
                    self.hdfs_client(location, |config, who| hadoop::HdfsWriter::new(authority, config, who))?;
                Arc::new(HdfsStorage::new(location, path, reader, writer, self.clock.clone()))
            }
        })
    }

    /// Builds an HDFS client for `location` from the Hadoop configuration and identity.
    pub fn hdfs_client<T>(
        &self,
        location: &Location,
        build: impl FnOnce(&hadoop::Config, &hadoop::Identity) -> Result<T, hadoop::Error>,
    ) -> Result<T, Error> {
        // A snapshot is refused, because a DataNode reports the present length of an open file, and not the one that it
        // had in the snapshot.
        if matches!(location, Location::Hdfs { path, .. } if path.split('/').any(|part| part == ".snapshot")) {
            let message = format!("cannot use {location}: it is in a snapshot; copy it out with `hdfs dfs -cp`");
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let configure_and_build = || {
            let config = self.hadoop_config.clone().map_or_else(hadoop::Config::from_environment, Ok)?;
            build(&config, &self.hadoop_identity.for_cluster(&config)?)
        };
        configure_and_build().map_err(|cause| Error::hdfs(format_args!("use {location}"), &cause))
    }

    fn s3_settings(&self) -> S3Settings {
        S3Settings {
            kms_key: self.kms_key.clone(),
            encryption: self.encryption,
            acl: self.acl.clone(),
            requester_pays: self.requester_pays,
            data_dir: self.data_dir.clone(),
            aws_keys: self.aws_keys.clone(),
            stall_limit: self.stall_limit,
            clock: self.clock.clone(),
        }
    }
}
