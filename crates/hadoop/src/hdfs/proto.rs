//! HDFS's protocol buffers, reduced to the fields that a reader needs. The tags are HDFS's, but the names are not.

use prost::Message;

/// Stands for a message with no fields, or one whose presence is all that matters.
#[derive(Clone, PartialEq, Message)]
pub struct Empty {}

#[derive(Clone, PartialEq, Message)]
pub struct PathRequest {
    #[prost(string, required, tag = 1)]
    pub path: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct StatusReply {
    #[prost(message, optional, tag = 1)]
    pub status: Option<FileStatus>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileStatus {
    #[prost(int32, required, tag = 1)]
    pub kind: i32,
    #[prost(bytes, required, tag = 2)]
    pub name: Vec<u8>,
    #[prost(uint64, required, tag = 3)]
    pub len: u64,
    #[prost(uint64, required, tag = 7)]
    pub modified_ms: u64,
    #[prost(uint64, tag = 13)]
    pub file_id: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListingRequest {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(bytes, required, tag = 2)]
    pub after: Vec<u8>,
    #[prost(bool, required, tag = 3)]
    pub with_locations: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListingReply {
    #[prost(message, optional, tag = 1)]
    pub page: Option<ListingPage>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ListingPage {
    #[prost(message, repeated, tag = 1)]
    pub entries: Vec<FileStatus>,
    #[prost(uint32, required, tag = 2)]
    pub remaining: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlocksRequest {
    #[prost(string, required, tag = 1)]
    pub path: String,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub len: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlocksReply {
    #[prost(message, optional, tag = 1)]
    pub file: Option<FileBlocks>,
}

#[derive(Clone, PartialEq, Message)]
pub struct FileBlocks {
    /// The file's length without an unfinished last block.
    #[prost(uint64, required, tag = 1)]
    pub len: u64,
    #[prost(message, repeated, tag = 2)]
    pub blocks: Vec<LocatedBlock>,
    #[prost(bool, required, tag = 3)]
    pub under_construction: bool,
    #[prost(message, optional, tag = 4)]
    pub last_block: Option<LocatedBlock>,
    #[prost(bool, required, tag = 5)]
    pub last_block_complete: bool,
    #[prost(message, optional, tag = 6)]
    pub encryption: Option<Empty>,
    #[prost(message, optional, tag = 7)]
    pub erasure_coding: Option<Empty>,
}

#[derive(Clone, PartialEq, Message)]
pub struct LocatedBlock {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(message, repeated, tag = 3)]
    pub replicas: Vec<Replica>,
    #[prost(message, required, tag = 5)]
    pub token: BlockToken,
}

#[derive(Clone, PartialEq, Message)]
pub struct Block {
    #[prost(string, required, tag = 1)]
    pub pool: String,
    #[prost(uint64, required, tag = 2)]
    pub id: u64,
    #[prost(uint64, required, tag = 3)]
    pub generation: u64,
    #[prost(uint64, tag = 4)]
    pub len: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Replica {
    #[prost(message, required, tag = 1)]
    pub node: DataNode,
}

#[derive(Clone, PartialEq, Message)]
pub struct DataNode {
    #[prost(string, required, tag = 1)]
    pub ip: String,
    #[prost(string, required, tag = 2)]
    pub host: String,
    #[prost(uint32, required, tag = 4)]
    pub transfer_port: u32,
    #[prost(uint32, required, tag = 6)]
    pub rpc_port: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockToken {
    #[prost(bytes, required, tag = 1)]
    pub identifier: Vec<u8>,
    #[prost(bytes, required, tag = 2)]
    pub password: Vec<u8>,
    #[prost(string, required, tag = 3)]
    pub kind: String,
    #[prost(string, required, tag = 4)]
    pub service: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct VisibleLengthRequest {
    #[prost(message, required, tag = 1)]
    pub block: Block,
}

#[derive(Clone, PartialEq, Message)]
pub struct VisibleLengthReply {
    /// HDFS declares this unsigned, but sends -1 for a replica that waits for recovery.
    #[prost(int64, required, tag = 1)]
    pub len: i64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerDefaultsReply {
    #[prost(message, required, tag = 1)]
    pub defaults: ServerDefaults,
}

#[derive(Clone, PartialEq, Message)]
pub struct ServerDefaults {
    #[prost(bool, tag = 6)]
    pub encrypt_transfers: bool,
}

#[derive(Clone, PartialEq, Message)]
pub struct TransferKeyReply {
    #[prost(message, optional, tag = 1)]
    pub key: Option<TransferKey>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TransferKey {
    /// HDFS declares this unsigned, but Java prints it signed in the handshake.
    #[prost(int32, required, tag = 1)]
    pub id: i32,
    #[prost(string, required, tag = 2)]
    pub pool: String,
    #[prost(bytes, required, tag = 3)]
    pub nonce: Vec<u8>,
    #[prost(bytes, required, tag = 4)]
    pub secret: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct HandshakeMessage {
    #[prost(int32, required, tag = 1)]
    pub status: i32,
    #[prost(bytes, optional, tag = 2)]
    pub payload: Option<Vec<u8>>,
    #[prost(string, tag = 3)]
    pub message: String,
    #[prost(message, repeated, tag = 4)]
    pub ciphers: Vec<CipherOption>,
}

/// A cipher that is offered or agreed. The DataNode receives with the `in` key, and sends with the `out` key.
#[derive(Clone, PartialEq, Message)]
pub struct CipherOption {
    #[prost(int32, required, tag = 1)]
    pub suite: i32,
    #[prost(bytes, tag = 2)]
    pub in_key: Vec<u8>,
    #[prost(bytes, tag = 3)]
    pub in_iv: Vec<u8>,
    #[prost(bytes, tag = 4)]
    pub out_key: Vec<u8>,
    #[prost(bytes, tag = 5)]
    pub out_iv: Vec<u8>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadRequest {
    #[prost(message, required, tag = 1)]
    pub header: ClientHeader,
    #[prost(uint64, required, tag = 2)]
    pub offset: u64,
    #[prost(uint64, required, tag = 3)]
    pub len: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct ClientHeader {
    #[prost(message, required, tag = 1)]
    pub access: BlockAccess,
    #[prost(string, required, tag = 2)]
    pub client: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct BlockAccess {
    #[prost(message, required, tag = 1)]
    pub block: Block,
    #[prost(message, required, tag = 2)]
    pub token: BlockToken,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadReply {
    #[prost(int32, required, tag = 1)]
    pub status: i32,
    #[prost(message, optional, tag = 4)]
    pub checksums: Option<ReadChecksums>,
    #[prost(string, tag = 5)]
    pub message: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadChecksums {
    #[prost(message, required, tag = 1)]
    pub scheme: ChecksumScheme,
}

#[derive(Clone, PartialEq, Message)]
pub struct ChecksumScheme {
    #[prost(int32, required, tag = 1)]
    pub algorithm: i32,
    #[prost(uint32, required, tag = 2)]
    pub chunk_len: u32,
}

#[derive(Clone, PartialEq, Message)]
pub struct PacketHeader {
    #[prost(sfixed64, required, tag = 1)]
    pub offset_in_block: i64,
    #[prost(bool, required, tag = 3)]
    pub is_last: bool,
    #[prost(sfixed32, required, tag = 4)]
    pub data_len: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct ReadStatus {
    #[prost(int32, required, tag = 1)]
    pub status: i32,
}
