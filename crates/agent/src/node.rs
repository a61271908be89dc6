//! The settings that every command shares: where this node keeps its data, and how it reaches the archive.
//!
//! Defaults are resolved and settings are checked only when a method needs them. A node that has no logs, for
//! example, can sample its host without knowing the name of its cluster.

use std::path::{Path, PathBuf};

use archive::{Access, Encryption, Location};
use clock::Clock;

use crate::emr::EmrNode;
use crate::error::{Blame, Error};
use crate::host::full_host_name;

#[derive(Clone, Default, PartialEq)]
pub struct NodeConfig {
    /// `None` if the user named no data directory and has no home directory.
    pub data_dir: Option<PathBuf>,
    /// The default is `archive` in the data directory.
    pub archive: Option<Location>,
    /// The default is EMR's cluster id, or `local` in the default archive.
    pub cluster: Option<String>,
    /// The default is [`full_host_name`].
    pub hostname: Option<String>,
    pub identity: Identity,
    pub s3: S3Config,
    /// The directory that holds EMR's `lib/info` and `log`.
    pub emr_root: PathBuf,
    /// The directory that holds `etc`, `opt` and `tmp`. It is `/` except in tests.
    pub system_root: PathBuf,
}

/// Who howdah is to HDFS and YARN.
#[derive(Clone, Default, PartialEq)]
pub struct Identity {
    pub hdfs_user: Option<String>,
    /// The default is `hdfs_user`.
    pub yarn_user: Option<String>,
    /// A Kerberos principal, in which `_HOST` stands for this host's name.
    pub principal: Option<String>,
    pub keytab: Option<PathBuf>,
}

/// How objects are written to S3. [`Access`] describes each field.
#[derive(Clone, Default, PartialEq)]
pub struct S3Config {
    pub kms_key: Option<String>,
    pub encryption: Option<Encryption>,
    pub acl: Option<String>,
    pub requester_pays: bool,
}

impl NodeConfig {
    pub fn data_dir(&self) -> Result<&Path, Error> {
        self.data_dir.as_deref().ok_or(Error::NoDataDir)
    }

    pub fn archive_or_default(&self) -> Result<Location, Error> {
        match &self.archive {
            Some(archive) => Ok(archive.clone()),
            None => Ok(Location::Local(self.data_dir()?.join("archive"))),
        }
    }

    /// Fails if the user has named an archive and no cluster, because two clusters would then share a folder.
    pub fn cluster_name(&self) -> Result<String, Error> {
        if let Some(name) = &self.cluster {
            return Ok(name.clone());
        }
        match (self.emr()?, &self.archive) {
            (Some(emr), _) => Ok(emr.cluster_id),
            (None, Some(archive)) => Err(Error::AmbiguousCluster(archive.clone()).blame("archive")),
            (None, None) => Ok("local".to_owned()),
        }
    }

    /// The cluster's folder in the archive.
    pub fn cluster_folder(&self) -> Result<Location, Error> {
        let name = self.cluster_name()?;
        Ok(self.archive_or_default()?.join(&name))
    }

    pub fn hostname(&self) -> String {
        self.hostname.clone().unwrap_or_else(full_host_name)
    }

    /// Checks the settings for HDFS and S3, and returns the means to reach both.
    pub fn access(&self, clock: &Clock) -> Result<Access, Error> {
        let hadoop_identity = self.hadoop_identity().blame("keytab")?;
        let S3Config { kms_key, encryption, acl, requester_pays } = self.s3.clone();
        if encryption == Some(Encryption::Aes256) && kms_key.is_some() {
            return Err(Error::UnusedKmsKey.blame("s3-sse"));
        }
        Ok(Access {
            kms_key,
            encryption,
            acl,
            requester_pays,
            hadoop_identity,
            data_dir: self.data_dir.clone(),
            clock: clock.clone(),
            ..Access::default()
        })
    }

    pub(crate) fn emr(&self) -> Result<Option<EmrNode>, Error> {
        EmrNode::detect(&self.emr_root)
    }

    fn hadoop_identity(&self) -> Result<hadoop::Identity, Error> {
        let Identity { hdfs_user, principal, keytab, .. } = self.identity.clone();
        if let Some(keytab) = &keytab {
            if principal.is_none() {
                return Err(Error::KeytabWithoutPrincipal(keytab.clone()));
            }
            std::fs::File::open(keytab)
                .map_err(|cause| archive::Error::io(format_args!("read the keytab {}", keytab.display()), &cause))?;
        }
        let principal = principal.map(|name| name.replace("_HOST", &self.hostname()));
        Ok(hadoop::Identity { user: hdfs_user, principal, keytab })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_named_archive_needs_a_cluster_name_and_the_default_archive_does_not() {
        let dir = tempfile::tempdir().unwrap();
        let mut node =
            NodeConfig { data_dir: Some("/data".into()), emr_root: dir.path().into(), ..NodeConfig::default() };
        assert_eq!(node.cluster_folder().unwrap(), Location::Local("/data/archive/local".into()));

        node.archive = Some("s3://bucket/prefix".parse().unwrap());
        assert_eq!(node.cluster_folder().unwrap_err().setting(), Some("archive"));

        node.cluster = Some("prod".into());
        assert_eq!(node.cluster_folder().unwrap().to_string(), "s3://bucket/prefix/prod");
    }
}
