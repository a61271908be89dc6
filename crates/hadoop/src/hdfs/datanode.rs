//! Asks DataNodes for the length of an unfinished block, and for the bytes of a block.

use std::collections::HashMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use hadoop_native::security::user::Token;
use parking_lot::Mutex;
use prost::Message;

use super::channel::Channel;
use super::handshake::{self, Secret};
use super::packet::{self, Packet};
use super::proto::{self, DataNode, LocatedBlock, TransferKey};
use super::rpc::{Connection, Connector, Server};
use crate::config::Config;
use crate::error::Error;

const RPC_PROTOCOL: &str = "org.apache.hadoop.hdfs.protocol.ClientDatanodeProtocol";
/// Data transfer version 28, then the operation "read block".
const READ_BLOCK: [u8; 3] = [0, 28, 81];
const STATUS_SUCCESS: i32 = 0;
const STATUS_CHECKSUM_OK: i32 = 6;
const FIRST_UNPRIVILEGED_PORT: u32 = 1024;

/// A client of any DataNode of one cluster.
pub(super) struct DataNodes {
    connector: Arc<Connector>,
    use_host_names: bool,
    /// Whether a transfer starts with a SASL handshake, as under `dfs.data.transfer.protection`.
    protects_transfers: bool,
    /// RPC connections by address. Only those that need no block token can be shared.
    shared_connections: Mutex<HashMap<String, Arc<Connection>>>,
}

impl DataNodes {
    pub fn new(config: &Config, connector: Arc<Connector>) -> Result<Self, Error> {
        let use_host_names = config.get("dfs.client.use.datanode.hostname")?;
        Ok(Self {
            use_host_names: use_host_names.is_some_and(|value| value.eq_ignore_ascii_case("true")),
            protects_transfers: connector.is_secure() && config.get("dfs.data.transfer.protection")?.is_some(),
            connector,
            shared_connections: Mutex::default(),
        })
    }

    /// Returns how many bytes of an unfinished block can be read, according to the first replica that can tell.
    pub async fn visible_len(&self, located: &LocatedBlock) -> Result<u64, Error> {
        let request = proto::VisibleLengthRequest { block: located.block.clone() };
        let mut causes = Vec::new();
        for replica in &located.replicas {
            let address = self.address(&replica.node, replica.node.rpc_port);
            let connection = self.rpc_connection(&address, &located.token);
            match connection.call::<proto::VisibleLengthReply>("getReplicaVisibleLength", &request).await {
                Ok(reply) if reply.len >= 0 => return Ok(reply.len.unsigned_abs()),
                Ok(_) => causes.push(format!("{address}: its replica waits for recovery")),
                Err(Error::Remote { class, .. }) if class == "ReplicaNotFoundException" => {}
                Err(Error::Unreachable(cause)) => causes.push(cause),
                Err(error) => causes.push(format!("{address}: {error}")),
            }
        }
        // The NameNode allocates a block before any DataNode hears of it, so a block with no replica may be empty. But
        // if the NameNode knows of bytes in it, the replicas are lost.
        if causes.is_empty() && located.block.len == 0 {
            return Ok(0);
        }
        let causes = if causes.is_empty() { "none holds its last block".to_owned() } else { causes.join(", ") };
        Err(Error::UnknownLength(causes))
    }

    /// Appends `range` of a block to `out`. After a failure, `out` keeps the bytes that arrived
    /// and passed their checksums, so that another attempt can resume.
    pub async fn read(
        &self,
        node: &DataNode,
        located: &LocatedBlock,
        key: Option<&TransferKey>,
        mut range: Range<u64>,
        out: &mut Vec<u8>,
    ) -> io::Result<()> {
        let mut channel = Channel::connect(&self.address(node, node.transfer_port)).await?;
        let secret = self.secret(node, &located.token, key);
        let is_plain = secret.is_none();
        if let Some(secret) = secret {
            handshake::perform(&mut channel, secret).await?;
        }
        let access = proto::BlockAccess { block: located.block.clone(), token: located.token.clone() };
        let request = proto::ReadRequest {
            header: proto::ClientHeader { access, client: "howdah".to_owned() },
            offset: range.start,
            len: range.end - range.start,
        };
        channel.send([&READ_BLOCK[..], &request.encode_length_delimited_to_vec()].concat()).await?;
        let reply: proto::ReadReply = channel.receive_message().await.map_err(|error| {
            if is_plain && self.connector.is_secure() {
                io::Error::other(format!("{error}; is dfs.data.transfer.protection set here as on the DataNode?"))
            } else {
                error
            }
        })?;
        let (STATUS_SUCCESS, Some(checksums)) = (reply.status, reply.checksums) else {
            return Err(io::Error::other(format!("refused with status {}: {}", reply.status, reply.message)));
        };

        loop {
            let (header_len, body_len) = packet::lengths(&channel.receive(packet::PREFIX_LEN).await?)?;
            let bytes = channel.receive(header_len + body_len).await?;
            let packet = Packet::verify(&bytes, header_len, &checksums.scheme)?;
            let wanted = packet.bytes_in(&range)?;
            out.extend_from_slice(wanted);
            range.start += wanted.len() as u64;
            if packet.is_last {
                break;
            }
        }
        if !range.is_empty() {
            return Err(io::Error::other("the block ended early"));
        }
        // The DataNode logs a broken connection if it gets no status. The read has succeeded either way.
        let status = proto::ReadStatus { status: STATUS_CHECKSUM_OK };
        channel.send(status.encode_length_delimited_to_vec()).await.ok();
        Ok(())
    }

    pub fn address(&self, node: &DataNode, port: u32) -> String {
        let host = if self.use_host_names { &node.host } else { &node.ip };
        format!("{host}:{port}")
    }

    /// Returns the secret for the handshake, or `None` if there is no handshake. Without encryption, a DataNode on a
    /// privileged port expects none, because the port proves its identity.
    fn secret<'a>(
        &self,
        node: &DataNode,
        token: &'a proto::BlockToken,
        key: Option<&'a TransferKey>,
    ) -> Option<Secret<'a>> {
        let needs_token = self.protects_transfers && node.transfer_port >= FIRST_UNPRIVILEGED_PORT;
        key.map(Secret::Key).or(needs_token.then_some(Secret::Token(token)))
    }

    fn rpc_connection(&self, address: &str, token: &proto::BlockToken) -> Arc<Connection> {
        let connect = |token| {
            let server = Server { address: address.to_owned(), protocol: RPC_PROTOCOL, principal: None, token };
            Arc::new(Connection::new(self.connector.clone(), server))
        };
        // A connection that is opened with a block token is only good for that block, so it is not kept.
        if !token.identifier.is_empty() {
            return connect(Some(Token::new(token.identifier.clone(), token.password.clone(), &token.kind, address)));
        }
        let mut connections = self.shared_connections.lock();
        connections.entry(address.to_owned()).or_insert_with(|| connect(None)).clone()
    }
}
