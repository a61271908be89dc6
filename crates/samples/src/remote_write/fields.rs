//! Steps through the fields of a protobuf message without copying them.
//!
//! `prost`'s messages allocate two strings for each label, which would be most of the cost of a sample.

use prost::encoding::decode_varint;

use super::request::InvalidRequest;

pub(super) enum Value<'a> {
    Varint(u64),
    Double(f64),
    /// A string, a packed list or a message.
    Bytes(&'a [u8]),
    Other,
}

/// Takes the next field off a message that is not empty, and returns its number and its value.
#[inline]
pub(super) fn take_field<'a>(message: &mut &'a [u8]) -> Result<(u64, Value<'a>), InvalidRequest> {
    let key = take_varint(message)?;
    let value = match key & 7 {
        0 => Value::Varint(take_varint(message)?),
        1 => {
            let bytes;
            (bytes, *message) = message.split_first_chunk().ok_or(InvalidRequest::Malformed)?;
            Value::Double(f64::from_le_bytes(*bytes))
        }
        2 => {
            let len = take_varint(message)? as usize;
            Value::Bytes(message.split_off(..len).ok_or(InvalidRequest::Malformed)?)
        }
        5 => message.split_off(..4).map(|_| Value::Other).ok_or(InvalidRequest::Malformed)?,
        _ => return Err(InvalidRequest::Malformed),
    };
    Ok((key >> 3, value))
}

#[inline]
pub(super) fn take_varint(bytes: &mut &[u8]) -> Result<u64, InvalidRequest> {
    decode_varint(bytes).map_err(|_| InvalidRequest::Malformed)
}
