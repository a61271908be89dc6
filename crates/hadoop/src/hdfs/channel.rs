//! A connection for HDFS's data transfer protocol. It signs or encrypts the bytes as its handshake has agreed.

use std::io;
use std::time::Duration;

use bytes::{Buf, Bytes, BytesMut};
use ctr::cipher::StreamCipher;
use hadoop_native::security::DigestSaslSession;
use hadoop_native::security::sasl::SaslSession;
use prost::Message;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const STALL_TIMEOUT: Duration = Duration::from_secs(30);
const READ_SIZE: usize = 128 * 1024;
/// HDFS's own limit on the length of a packet. No other message comes near it.
const MAX_FRAME: usize = 16 * 1024 * 1024;

pub(super) type Cipher = Box<dyn StreamCipher + Send>;

pub(super) enum Protection {
    None,
    /// SASL signs or encrypts the bytes, in frames that each start with their length.
    Frames(Box<DigestSaslSession>),
    Aes {
        sending: Cipher,
        receiving: Cipher,
    },
}

pub(super) struct Channel {
    socket: TcpStream,
    protection: Protection,
    /// Bytes as they came from the socket.
    raw: BytesMut,
    /// Bytes that have been verified and decrypted, and wait to be received.
    plain: BytesMut,
}

impl Channel {
    pub async fn connect(address: &str) -> io::Result<Self> {
        let socket = tokio::time::timeout(CONNECT_TIMEOUT, TcpStream::connect(address)).await??;
        socket.set_nodelay(true)?;
        Ok(Self { socket, protection: Protection::None, raw: BytesMut::new(), plain: BytesMut::new() })
    }

    pub fn protect(&mut self, protection: Protection) {
        self.protection = protection;
    }

    pub async fn send(&mut self, mut bytes: Vec<u8>) -> io::Result<()> {
        match &mut self.protection {
            Protection::None => {}
            Protection::Frames(session) => {
                let frame = session.encode(&bytes).map_err(io::Error::other)?;
                let len = u32::try_from(frame.len()).map_err(io::Error::other)?;
                bytes = [&len.to_be_bytes()[..], &frame].concat();
            }
            Protection::Aes { sending, .. } => sending.apply_keystream(&mut bytes),
        }
        tokio::time::timeout(STALL_TIMEOUT, self.socket.write_all(&bytes)).await?
    }

    /// Receives exactly `len` bytes.
    pub async fn receive(&mut self, len: usize) -> io::Result<Bytes> {
        if len > MAX_FRAME {
            return Err(io::Error::other(format!("a message claims {len} bytes")));
        }
        while self.plain.len() < len {
            self.raw.reserve(READ_SIZE);
            if tokio::time::timeout(STALL_TIMEOUT, self.socket.read_buf(&mut self.raw)).await?? == 0 {
                return Err(io::Error::other("the connection was closed"));
            }
            self.decode_received()?;
        }
        Ok(self.plain.split_to(len).freeze())
    }

    /// Receives a message that starts with its length as a varint.
    pub async fn receive_message<M: Message + Default>(&mut self) -> io::Result<M> {
        let mut varint = Vec::new();
        while varint.last().is_none_or(|byte| byte & 0x80 != 0) && varint.len() < 10 {
            varint.extend(self.receive(1).await?);
        }
        let len = prost::decode_length_delimiter(&varint[..])?;
        Ok(M::decode(self.receive(len).await?)?)
    }

    /// Verifies and decrypts as much of `raw` as is complete, and moves it to `plain`.
    fn decode_received(&mut self) -> io::Result<()> {
        match &mut self.protection {
            Protection::None => {}
            Protection::Aes { receiving, .. } => receiving.apply_keystream(&mut self.raw),
            Protection::Frames(session) => {
                while let Some((len, rest)) = self.raw.split_first_chunk() {
                    let len = u32::from_be_bytes(*len) as usize;
                    if len > MAX_FRAME {
                        return Err(io::Error::other(format!("a frame claims {len} bytes")));
                    }
                    let Some(frame) = rest.get(..len) else { break };
                    self.plain.extend_from_slice(&session.decode(frame).map_err(io::Error::other)?);
                    self.raw.advance(4 + len);
                }
                return Ok(());
            }
        }
        self.plain.unsplit(self.raw.split());
        Ok(())
    }
}
