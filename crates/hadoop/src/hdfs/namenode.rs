//! Makes calls to whichever NameNode of a name service is active.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hadoop_native::security::KerberosServerPrincipal;
use prost::Message;
use tokio::sync::OnceCell;

use super::proto::{self, TransferKey};
use super::rpc::{Connection, Connector, Server};
use crate::config::Config;
use crate::error::Error;

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";

/// The NameNodes of one name service.
pub(super) struct NameNodes {
    connections: Vec<Connection>,
    /// The index of the connection that answered last.
    last_active: AtomicUsize,
    /// The cluster's `dfs.encrypt.data.transfer`, once a NameNode has been asked for it.
    encrypts_transfers: OnceCell<bool>,
}

impl NameNodes {
    pub fn new(authority: &str, config: &Config, connector: &Arc<Connector>) -> Result<Self, Error> {
        let addresses = config.namenodes(authority)?;
        if addresses.is_empty() {
            return Err(Error::Unsupported(
                "the URL names no NameNode and fs.defaultFS is not an hdfs:// URL; \
                 write hdfs://HOST:PORT/PATH or set HADOOP_CONF_DIR"
                    .into(),
            ));
        }
        let principal = match config.get("dfs.namenode.kerberos.principal.pattern")? {
            Some(pattern) => Some(KerberosServerPrincipal::Pattern(pattern.to_owned())),
            None => config
                .get("dfs.namenode.kerberos.principal")?
                .map(|name| KerberosServerPrincipal::Configured(name.to_owned())),
        };
        let connect = |address| {
            let server = Server { address, protocol: PROTOCOL, principal: principal.clone(), token: None };
            Connection::new(connector.clone(), server)
        };
        Ok(Self {
            connections: addresses.into_iter().map(connect).collect(),
            last_active: AtomicUsize::new(0),
            encrypts_transfers: OnceCell::new(),
        })
    }

    /// Calls `method` on each NameNode in turn until one answers, starting with the one that answered last.
    /// If none does, the caller decides when to try again.
    pub async fn call<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R, Error> {
        let first = self.last_active.load(Ordering::Relaxed);
        let mut causes = Vec::new();
        for index in (first..self.connections.len()).chain(0..first) {
            match self.connections[index].call(method, request).await {
                Err(Error::Unreachable(cause)) => causes.push(cause),
                answer => {
                    self.last_active.store(index, Ordering::Relaxed);
                    return answer;
                }
            }
        }
        Err(Error::Unreachable(causes.join(", ")))
    }

    /// Fetches the key for connections to DataNodes. Returns `None` unless the cluster encrypts them.
    pub async fn transfer_key(&self) -> Result<Option<TransferKey>, Error> {
        let ask_namenode = async || {
            let reply: proto::ServerDefaultsReply = self.call("getServerDefaults", &proto::Empty {}).await?;
            Ok::<_, Error>(reply.defaults.encrypt_transfers)
        };
        if !*self.encrypts_transfers.get_or_try_init(ask_namenode).await? {
            return Ok(None);
        }
        let reply: proto::TransferKeyReply = self.call("getDataEncryptionKey", &proto::Empty {}).await?;
        Ok(reply.key)
    }
}
