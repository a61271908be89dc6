//! `server.json`, by which a server tells the commands on its machine where it records and how to reach it.

use std::net::SocketAddr;
use std::path::Path;

use archive::state_file::{self, Loaded};
use archive::{Location, layout};
use serde::de::IgnoredAny;
use serde::{Deserialize, Serialize};
use url::Url;

use crate::error::Error;

const FILE_NAME: &str = "server.json";

/// The settings of the last server that recorded from a data directory. The file stays after the server stops, so
/// use [`is_running`](crate::data_dir::is_running) to see whether it can be asked.
#[derive(Serialize, Deserialize)]
pub struct ServerState {
    /// The address of the page and the public APIs.
    pub url: Url,
    /// The root of the archive.
    pub archive: Location,
    /// The name of the cluster's folder in the archive.
    pub cluster: String,
    /// A second port on loopback, which needs neither a certificate nor a Kerberos ticket.
    pub control_address: SocketAddr,
    /// The bearer token of the control port. It is new at each start, and only the file's owner can read it.
    pub control_token: String,
}

impl ServerState {
    /// Reads the file. Returns `None` if no server has recorded from `data_dir`.
    pub fn load(data_dir: &Path) -> Result<Option<Self>, Error> {
        let path = data_dir.join(FILE_NAME);
        match state_file::read(&path)? {
            Loaded::Valid(state) => Ok(Some(state)),
            Loaded::Missing => Ok(None),
            Loaded::Damaged => Err(Error::Damaged(path)),
        }
    }

    /// Replaces the file. If the previous one is damaged, it is first set aside for the operator to look at.
    pub fn save(&self, data_dir: &Path) -> Result<(), archive::Error> {
        let path = data_dir.join(FILE_NAME);
        state_file::read_or_set_aside::<Self>(&path)?;
        state_file::write(&path, self)
    }

    /// Fails if a newer howdah has written the file.
    pub fn check_format(data_dir: &Path) -> Result<(), archive::Error> {
        state_file::read::<IgnoredAny>(&data_dir.join(FILE_NAME)).map(drop)
    }

    /// The cluster's folder in the archive.
    pub fn cluster_folder(&self) -> Location {
        self.archive.join(&self.cluster)
    }

    /// The folder of the cluster's metric tables.
    pub fn tables(&self) -> Location {
        self.cluster_folder().join(layout::METRICS)
    }
}
