//! Calls to whichever NameNode of a name service is active.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use hadoop_native::security::KerberosServerPrincipal;
use prost::Message;

use super::rpc::{Connection, Dialer, Server};
use crate::{Config, Error};

const PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientProtocol";

pub(super) struct NameNodes {
    connections: Vec<Connection>,
    last_active: AtomicUsize,
}

impl NameNodes {
    pub fn new(authority: &str, config: &Config, dialer: &Arc<Dialer>) -> Result<Self, Error> {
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
            Connection::new(dialer.clone(), server)
        };
        Ok(Self { connections: addresses.into_iter().map(connect).collect(), last_active: AtomicUsize::new(0) })
    }

    /// Tries each NameNode once, the last active one first. Waiting is left to the caller.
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
}
