//! The DIGEST-MD5 exchange that opens a data transfer on a secure cluster.

use std::io;

use base64::prelude::{BASE64_STANDARD, Engine};
use ctr::Ctr128BE;
use ctr::cipher::KeyIvInit;
use hadoop_native::security::DigestSaslSession;
use hadoop_native::security::sasl::SaslSession;
use prost::Message;

use super::channel::{Channel, Cipher, Protection};
use super::proto::{BlockToken, CipherOption, HandshakeMessage, TransferKey};

const MAGIC: [u8; 4] = [0xDE, 0xAD, 0xBE, 0xEF];
const SUITE_AES_CTR: i32 = 2;

/// The secret with which the client and the DataNode prove their identity to each other.
pub(super) enum Secret<'a> {
    /// The block's token is used under `dfs.data.transfer.protection`.
    Token(&'a BlockToken),
    /// A key from the NameNode is used under `dfs.encrypt.data.transfer`.
    Key(&'a TransferKey),
}

/// Authenticates on a new `channel`, and turns on the protection that both sides agree on.
pub(super) async fn perform(channel: &mut Channel, secret: Secret<'_>) -> io::Result<()> {
    let base64 = |bytes: &[u8]| BASE64_STANDARD.encode(bytes);
    let (user, password) = match secret {
        Secret::Token(token) => (base64(&token.identifier), base64(&token.password)),
        Secret::Key(key) => (format!("{} {} {}", key.id, key.pool, base64(&key.nonce)), base64(&key.secret)),
    };
    let mut session = DigestSaslSession::new("hdfs".to_owned(), "0".to_owned(), user, password);

    channel.send(MAGIC.to_vec()).await?;
    let challenge = exchange(channel, Vec::new(), None).await?;
    let (answer, _) = session.step(challenge.payload.as_deref()).map_err(io::Error::other)?;
    // AES is offered because SASL's own ciphers are slow. A DataNode that is not set up for it ignores the offer.
    let offer = session.supports_encryption().then(|| CipherOption { suite: SUITE_AES_CTR, ..Default::default() });
    let confirmation = exchange(channel, answer, offer).await?;
    let (_, proven) = session.step(confirmation.payload.as_deref()).map_err(io::Error::other)?;
    if !proven {
        return Err(io::Error::other("the DataNode did not prove who it is"));
    }

    if let Some(agreed) = confirmation.ciphers.first() {
        let sending = aes(&session.decode(&agreed.in_key).map_err(io::Error::other)?, &agreed.in_iv)?;
        let receiving = aes(&session.decode(&agreed.out_key).map_err(io::Error::other)?, &agreed.out_iv)?;
        channel.protect(Protection::Aes { sending, receiving });
    } else if session.has_security_layer() {
        channel.protect(Protection::Frames(Box::new(session)));
    }
    Ok(())
}

/// Sends one message of the handshake, and returns the DataNode's reply.
async fn exchange(
    channel: &mut Channel,
    payload: Vec<u8>,
    offer: Option<CipherOption>,
) -> io::Result<HandshakeMessage> {
    let message = HandshakeMessage { payload: Some(payload), ciphers: Vec::from_iter(offer), ..Default::default() };
    channel.send(message.encode_length_delimited_to_vec()).await?;
    let failed = |cause: &dyn std::fmt::Display| {
        io::Error::other(format!(
            "handshake failed: {cause}; is dfs.data.transfer.protection set here as on the DataNode?"
        ))
    };
    let reply: HandshakeMessage = channel.receive_message().await.map_err(|error| failed(&error))?;
    if reply.status != 0 {
        return Err(failed(&reply.message));
    }
    Ok(reply)
}

fn aes(key: &[u8], iv: &[u8]) -> io::Result<Cipher> {
    fn boxed<C: KeyIvInit + ctr::cipher::StreamCipher + Send + 'static>(key: &[u8], iv: &[u8]) -> io::Result<Cipher> {
        Ok(Box::new(C::new_from_slices(key, iv).map_err(io::Error::other)?))
    }
    match key.len() {
        16 => boxed::<Ctr128BE<aes::Aes128>>(key, iv),
        24 => boxed::<Ctr128BE<aes::Aes192>>(key, iv),
        _ => boxed::<Ctr128BE<aes::Aes256>>(key, iv),
    }
}
