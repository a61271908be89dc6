//! Connections for Hadoop's RPC, which are opened on demand and again after a loss.

use std::collections::HashMap;
use std::sync::Arc;

use hadoop_native::HadoopError;
use hadoop_native::config::Configuration;
use hadoop_native::rpc::{RpcConnection, RpcConnectionSettings};
use hadoop_native::security::user::Token;
use hadoop_native::security::{ClientAuth, KerberosServerPrincipal};
use prost::Message;
use tokio::sync::Mutex;

use crate::config::Config;
use crate::error::Error;
use crate::identity::Identity;

/// Timeouts in milliseconds. Hadoop's defaults of 20 s and 2 minutes would hide a dead server for many shipping cycles.
const TIMEOUTS: [(&str, &str); 2] = [("ipc.client.connect.timeout", "5000"), ("ipc.client.rpc-timeout.ms", "30000")];

/// Opens connections with the cluster's settings and howdah's identity.
pub(super) struct Connector {
    config: Configuration,
    user: Option<String>,
    kerberos: Option<Arc<ClientAuth>>,
}

/// A server, and how the two sides prove who they are.
pub(super) struct Server {
    pub address: String,
    pub protocol: &'static str,
    pub principal: Option<KerberosServerPrincipal>,
    pub token: Option<Token>,
}

/// A connection to one server that is opened at the first call, and again after a loss.
pub(super) struct Connection {
    connector: Arc<Connector>,
    server: Server,
    open: Mutex<Option<Arc<RpcConnection<()>>>>,
}

/// Returns the cluster's settings, with howdah's timeouts in place of its own.
pub(super) fn client_settings(config: &Config) -> HashMap<String, String> {
    let mut settings = config.to_map();
    settings.extend(TIMEOUTS.map(|(key, value)| (key.to_owned(), value.to_owned())));
    settings
}

impl Connector {
    pub fn new(config: &Config, identity: &Identity) -> Result<Self, Error> {
        let unusable = |error: HadoopError| Error::Unsupported(error.to_string());
        let settings = client_settings(config);
        let config = Configuration::new(Some(Config::NO_DIRECTORY.to_owned()), Some(settings)).map_err(unusable)?;
        if identity.principal.is_some() && !config.security_enabled() {
            return Err(Error::Unsupported(
                "--principal is given, but core-site.xml does not turn Kerberos on; check HADOOP_CONF_DIR".into(),
            ));
        }
        Ok(Self { config, user: identity.user.clone(), kerberos: identity.kerberos().map_err(unusable)? })
    }

    pub fn is_secure(&self) -> bool {
        self.config.security_enabled()
    }

    async fn connect(&self, server: &Server) -> Result<RpcConnection<()>, HadoopError> {
        let settings = RpcConnectionSettings {
            protocol: server.protocol,
            token_kind: "HDFS_DELEGATION_TOKEN",
            token_service: &server.address,
            effective_user: self.user.clone().filter(|_| server.token.is_none()),
            auth: self.kerberos.clone(),
            token_service_aliases: &[],
            token: server.token.clone(),
            server_principal: server.principal.clone(),
        };
        let runtime = tokio::runtime::Handle::current();
        RpcConnection::connect(&server.address, settings, None, &self.config, &runtime).await
    }
}

impl Connection {
    pub fn new(connector: Arc<Connector>, server: Server) -> Self {
        Self { connector, server, open: Mutex::default() }
    }

    /// Calls `method`. The call may be made twice, so it must be idempotent.
    pub async fn call<R: Message + Default>(&self, method: &str, request: &impl Message) -> Result<R, Error> {
        let request = request.encode_length_delimited_to_vec();
        // An attempt fails with an error, and with whether a second attempt is worthwhile.
        let attempt = async || {
            let (connection, reused) = self.connection().await.map_err(|error| (error, false))?;
            match connection.call(method, &request).await {
                Ok(reply) => R::decode_length_delimited(reply).map_err(|error| (error.into(), false)),
                Err(error) => {
                    let lost = error.can_retry_after_disconnect(true);
                    if lost {
                        *self.open.lock().await = None;
                    }
                    Err((error.into_error(), lost && reused))
                }
            }
        };
        // Servers close idle connections, which shows only when one is used again.
        let outcome = match attempt().await {
            Err((_, true)) => attempt().await,
            outcome => outcome,
        };
        outcome.map_err(|(error, _)| Error::from_rpc(&self.server.address, error))
    }

    /// Returns the connection, and whether it was already open.
    async fn connection(&self) -> Result<(Arc<RpcConnection<()>>, bool), HadoopError> {
        if let Some(connection) = self.open.lock().await.as_ref().filter(|connection| connection.is_alive()) {
            return Ok((connection.clone(), true));
        }
        // The lock is not held while connecting, so that callers do not queue up behind a dead server.
        let connection = Arc::new(self.connector.connect(&self.server).await?);
        *self.open.lock().await = Some(connection.clone());
        Ok((connection, false))
    }
}
