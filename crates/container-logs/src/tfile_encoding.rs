//! TFile's encodings of numbers and of a record's value. Both the listing of a file and the reading of a log use them.

use bytes::Bytes;

use crate::error::Fault;
use crate::reader::Reader;

/// A position in the value of a record.
///
/// A value is written in chunks, each with its length in front. The methods here read across the chunks' borders, so
/// their callers see only the value's own bytes.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct ValueCursor {
    left_in_chunk: u64,
    is_last_chunk: bool,
}

impl ValueCursor {
    /// Reads at least one byte and at most `max_len`, which must not be 0.
    pub async fn piece(&mut self, reader: &mut Reader, max_len: u64) -> Result<Bytes, Fault> {
        if self.is_at_end(reader).await? {
            return Err(Fault::Damaged("a log is shorter than its record says"));
        }
        let piece = reader.piece(max_len.min(self.left_in_chunk)).await?;
        self.left_in_chunk -= piece.len() as u64;
        Ok(piece)
    }

    /// Whether the value has ended. If only a chunk has, this reads the next one's length.
    pub async fn is_at_end(&mut self, reader: &mut Reader) -> Result<bool, Fault> {
        while self.left_in_chunk == 0 && !self.is_last_chunk {
            // The length of each chunk but the last is written as a negative number.
            let len = read_variable_number(reader).await?;
            self.left_in_chunk = len.unsigned_abs();
            self.is_last_chunk = len >= 0;
        }
        Ok(self.left_in_chunk == 0)
    }

    /// Skips up to `len` bytes, and returns how many there were.
    pub async fn skip(&mut self, reader: &mut Reader, len: u64) -> Result<u64, Fault> {
        let mut skipped = 0;
        while skipped < len && !self.is_at_end(reader).await? {
            let step = self.left_in_chunk.min(len - skipped);
            reader.skip(step).await?;
            self.left_in_chunk -= step;
            skipped += step;
        }
        Ok(skipped)
    }

    /// Reads `len` bytes. Returns `None` if the value ends before them.
    pub async fn bytes(&mut self, reader: &mut Reader, len: u64) -> Result<Option<Vec<u8>>, Fault> {
        let mut bytes = Vec::new();
        while (bytes.len() as u64) < len {
            if self.is_at_end(reader).await? {
                return Ok(None);
            }
            bytes.extend_from_slice(&self.piece(reader, len - bytes.len() as u64).await?);
        }
        Ok(Some(bytes))
    }
}

/// Reads a number in TFile's own encoding, which is not that of Hadoop's `WritableUtils`. The first byte says how many
/// bytes follow, and in the shorter forms it also holds the number's highest bits.
pub(crate) async fn read_variable_number(reader: &mut Reader) -> Result<i64, Fault> {
    let first = i64::from(reader.piece(1).await?[0].cast_signed());
    let (high_bits, more_bytes) = match first {
        -32.. => return Ok(first),
        -72..=-33 => (first + 52, 1),
        -104..=-73 => (first + 88, 2),
        -120..=-105 => (first + 112, 3),
        // A whole number of 4 to 8 bytes follows, and its first byte has the sign.
        -125..=-121 => (i64::from(reader.piece(1).await?[0].cast_signed()), (first + 128).cast_unsigned()),
        _ => return Err(Fault::Damaged("a number cannot be read")),
    };
    Ok(high_bits << (8 * more_bytes) | reader.number(more_bytes).await?.cast_signed())
}
