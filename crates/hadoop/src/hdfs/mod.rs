//! Listing and reading HDFS. Reading never recovers a lease, which would break a live writer.

mod channel;
mod datanode;
mod file;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod handshake;
mod namenode;
mod packet;
mod proto;
mod rpc;
mod writer;

use std::path::PathBuf;
use std::sync::Arc;

use tokio::sync::OnceCell;

use crate::{Config, Error};
use datanode::DataNodes;
pub use file::HdfsFile;
use namenode::NameNodes;
use rpc::Dialer;
pub use writer::{HdfsOutput, HdfsWriter};

/// Who howdah is to HDFS. By default: the ticket cache, `HADOOP_USER_NAME` or the login name.
#[derive(Debug, Clone, Default)]
pub struct Identity {
    /// The user name on a cluster without Kerberos.
    pub user: Option<String>,
    /// The Kerberos principal.
    pub principal: Option<String>,
    /// Holds the principal's keys. With it, howdah logs in again whenever a ticket ends.
    pub keytab: Option<PathBuf>,
}

/// A client of one HDFS name service. Clones share their connections.
#[derive(Clone)]
pub struct Hdfs(Arc<Servers>);

struct Servers {
    namenodes: NameNodes,
    datanodes: DataNodes,
    encrypts_transfers: OnceCell<bool>,
}

/// A name in a directory.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Entry {
    /// The last part of the path.
    pub name: String,
    /// What the name stands for.
    pub kind: EntryKind,
    /// The inode number: kept across a rename, new when the path is created again.
    pub id: u64,
    /// Stale while the file is open. [`HdfsFile::visible_len`] is the truth.
    pub listed_len: u64,
    /// When the file was created or last closed, in Unix milliseconds. Writes do not change it.
    pub modified_ms: u64,
}

/// What an [`Entry`] stands for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "the names say it all")]
pub enum EntryKind {
    Directory,
    File,
    Link,
}

impl Hdfs {
    /// A client for the authority of an `hdfs://` URL. It connects at the first call.
    pub fn new(authority: &str, config: &Config, identity: &Identity) -> Result<Self, Error> {
        let dialer = Arc::new(Dialer::new(config, identity)?);
        Ok(Self(Arc::new(Servers {
            namenodes: NameNodes::new(authority, config, &dialer)?,
            datanodes: DataNodes::new(config, dialer)?,
            encrypts_transfers: OnceCell::new(),
        })))
    }

    /// Describes one path.
    pub async fn status(&self, path: &str) -> Result<Entry, Error> {
        let request = proto::PathRequest { path: path.to_owned() };
        let reply: proto::StatusReply = self.0.namenodes.call("getFileInfo", &request).await?;
        let name = path.rsplit('/').next().unwrap_or_default().to_owned();
        Ok(Entry { name, ..reply.status.ok_or(Error::NotFound)?.into() })
    }

    /// The entries of one directory, in name order.
    pub async fn list(&self, dir: &str) -> Result<Vec<Entry>, Error> {
        let mut request = proto::ListingRequest { path: dir.to_owned(), after: Vec::new(), with_locations: false };
        let mut entries = Vec::new();
        loop {
            let reply: proto::ListingReply = self.0.namenodes.call("getListing", &request).await?;
            let page = reply.page.ok_or(Error::NotFound)?;
            let Some(last) = page.entries.last() else {
                return Ok(entries);
            };
            // A file lists as one entry without a name.
            if last.name.is_empty() {
                return Err(Error::Unsupported("it is a file; give the directory that holds it".into()));
            }
            request.after.clone_from(&last.name);
            entries.extend(page.entries.into_iter().map(Entry::from));
            if page.remaining == 0 {
                return Ok(entries);
            }
        }
    }

    /// Opens the file at `path`, if that still is the file with this [`Entry::id`]. Fails with `NotFound` otherwise.
    ///
    /// A NameNode could open the file by its id, as `/.reserved/.inodes/<id>`. But a router sends that path to its
    /// default name service, where the same id belongs to another file.
    pub async fn open_listed(&self, path: &str, id: u64) -> Result<HdfsFile, Error> {
        let request = proto::BlocksRequest { path: path.to_owned(), offset: 0, len: i64::MAX.unsigned_abs() };
        let reply: proto::BlocksReply = self.0.namenodes.call("getBlockLocations", &request).await?;
        // The reply names no id. HDFS never reuses one, so a path that has the id before and after had it in between.
        if self.status(path).await?.id != id {
            return Err(Error::NotFound);
        }
        HdfsFile::new(self.clone(), reply.file.ok_or(Error::NotFound)?).await
    }

    /// Opens whichever file is at `path` now, and describes it.
    pub async fn open_current(&self, path: &str) -> Result<(Entry, HdfsFile), Error> {
        let mut entry = self.status(path).await?;
        loop {
            match self.open_listed(path, entry.id).await {
                Err(Error::NotFound) => {}
                opened => return opened.map(|file| (entry, file)),
            }
            // A file that was replaced just now must not pass for a missing one.
            let successor = self.status(path).await?;
            if successor.id == entry.id {
                return Err(Error::NotFound);
            }
            entry = successor;
        }
    }

    /// The key for DataNode connections, where `dfs.encrypt.data.transfer` is on.
    async fn transfer_key(&self) -> Result<Option<proto::TransferKey>, Error> {
        let namenodes = &self.0.namenodes;
        let ask = async || {
            let reply: proto::ServerDefaultsReply = namenodes.call("getServerDefaults", &proto::Empty {}).await?;
            Ok::<_, Error>(reply.defaults.encrypt_transfers)
        };
        if !*self.0.encrypts_transfers.get_or_try_init(ask).await? {
            return Ok(None);
        }
        let reply: proto::TransferKeyReply = namenodes.call("getDataEncryptionKey", &proto::Empty {}).await?;
        Ok(reply.key)
    }
}

impl From<proto::FileStatus> for Entry {
    fn from(status: proto::FileStatus) -> Self {
        Self {
            name: String::from_utf8_lossy(&status.name).into_owned(),
            kind: match status.kind {
                1 => EntryKind::Directory,
                2 => EntryKind::File,
                _ => EntryKind::Link,
            },
            id: status.file_id,
            listed_len: status.len,
            modified_ms: status.modified_ms,
        }
    }
}
