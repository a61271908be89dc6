//! The credentials and settings for S3 and HDFS, and the function that opens a storage with them.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use clock::Clock;

use crate::clients::{Clients, HdfsTarget};
use crate::cloud::CloudStorage;
use crate::error::{Error, ErrorKind};
use crate::hdfs::{HdfsClient, HdfsStorage};
use crate::local::LocalStorage;
use crate::location::Location;
use crate::s3::{self, AwsKeys, Encryption, S3Storage};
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
    /// The clients that this and its clones have made. Their connections belong to the runtime that opened them, so a
    /// storage must be used only on a runtime that lasts as long as they do.
    pub clients: Clients,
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
            clients: Clients::default(),
        }
    }
}

impl Access {
    /// The storage rooted at `location`. Nothing is read or created until it is used, and it is cheap to make.
    pub fn storage(&self, location: &Location) -> Result<Arc<dyn Storage>, Error> {
        Ok(match location {
            Location::Local(root) => Arc::new(LocalStorage::new(root, self.clock.clone())),
            Location::S3 { bucket, prefix } => Arc::new(self.s3_storage(bucket, prefix)),
            Location::Cloud { store, prefix } => Arc::new(CloudStorage {
                location: location.clone(),
                prefix: prefix.clone(),
                client: self.clients.cloud(store)?,
            }),
            Location::Hdfs { authority, path } => {
                Arc::new(HdfsStorage::new(location, path, self.hdfs_client(location, authority)?, self.clock.clone()))
            }
        })
    }

    /// A client that can only read, for a `location` in the name service `authority`.
    pub fn hdfs_reader(&self, location: &Location, authority: &str) -> Result<hadoop::Hdfs, Error> {
        Ok(self.hdfs_client(location, authority)?.reader.clone())
    }

    fn hdfs_client(&self, location: &Location, authority: &str) -> Result<Arc<HdfsClient>, Error> {
        // A snapshot is refused, because a DataNode reports the present length of an open file, and not the one that it
        // had in the snapshot.
        if matches!(location, Location::Hdfs { path, .. } if path.split('/').any(|part| part == ".snapshot")) {
            let message = format!("cannot use {location}: it is in a snapshot; copy it out with `hdfs dfs -cp`");
            return Err(Error::new(ErrorKind::Refused, message));
        }
        let build = || {
            let config = self.hadoop_config.clone().map_or_else(hadoop::Config::from_environment, Ok)?;
            let identity = self.hadoop_identity.for_cluster(&config)?;
            let reader = hadoop::Hdfs::new(authority, &config, &identity)?;
            Ok(HdfsClient { reader, authority: authority.to_owned(), config, identity })
        };
        let target = HdfsTarget {
            authority: authority.to_owned(),
            config: self.hadoop_config.clone(),
            identity: self.hadoop_identity.clone(),
        };
        self.clients.hdfs(target, || build().map_err(|cause| Error::hdfs(format_args!("use {location}"), &cause)))
    }

    fn s3_storage(&self, bucket: &str, prefix: &str) -> S3Storage {
        let client = self.clients.s3(s3::Target {
            bucket: bucket.to_owned(),
            keys: self.aws_keys.clone(),
            requester_pays: self.requester_pays,
            stall_limit: self.stall_limit,
        });
        let headers = s3::WriteHeaders::new(self.encryption, self.kms_key.clone(), self.acl.as_deref());
        S3Storage::new(client, prefix, headers, self.data_dir.clone(), self.clock.clone())
    }
}
