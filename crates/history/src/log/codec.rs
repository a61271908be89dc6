//! Decompresses Spark's four codecs, one block at a time.
//!
//! Only zstd uses its standard framing. For the others Spark uses the block formats of the Java libraries lz4-java,
//! snappy-java and compress-lzf, so their headers are parsed here and only the blocks go to Rust's libraries.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use zstd::stream::raw::{Decoder as ZstdDecoder, InBuffer, Operation, OutBuffer};

const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";
const LZ4_MAGIC: &[u8] = b"LZ4Block";
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const LZF_MAGIC: &[u8] = b"ZV";
/// The length of the longest magic.
pub(crate) const MAGIC_LEN: usize = 8;

const LZ4_HEADER_LEN: usize = 21;
/// The method of a block that lz4-java stored without compressing it.
const LZ4_UNCOMPRESSED: u8 = 1;
const LZ4_CHECKSUM_SEED: u32 = 0x9747_b28c;
/// lz4-java keeps only 28 bits of a block's xxHash.
const LZ4_CHECKSUM_MASK: u32 = 0x0FFF_FFFF;
const SNAPPY_HEADER_LEN: usize = 16;
const LZF_MAX_HEADER_LEN: usize = 7;
/// The largest block that lz4-java allows. Spark's own blocks hold 32 KiB.
const MAX_BLOCK_LEN: usize = 32 * 1024 * 1024;
/// How much text one step yields from plain text or from zstd, where a block may be of any length.
const STEP_LEN: usize = 128 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    Plain,
    Zstd,
    Lz4,
    Snappy,
    Lzf,
}

/// Why a file cannot be an event log.
#[derive(Debug, thiserror::Error)]
pub(crate) enum UnknownCodec {
    #[error("it is packed with gzip or zip; unpack it")]
    GzipOrZip,
    #[error("it begins with neither JSON nor one of Spark's codecs")]
    Other,
}

/// The outcome of [`Decoder::step`].
pub(crate) enum Step {
    /// The decoder has consumed `used` bytes of input. If they end a block, a new decoder could start after them.
    Decoded { used: usize, ends_block: bool },
    /// The input ends in the middle of a block.
    NeedsMore,
    /// The input does not start with a valid block.
    Damaged,
}

pub(crate) struct Decoder {
    pub codec: Codec,
    /// Only zstd keeps state from one step to the next. It is dropped after damage.
    zstd: Option<ZstdDecoder<'static>>,
}

impl Codec {
    /// Tells the codec from a file's first bytes. The file's name cannot be trusted, because Spark has been seen to
    /// write plain text under a codec's extension.
    pub fn detect(start: &[u8]) -> Result<Self, UnknownCodec> {
        let magics =
            [(ZSTD_MAGIC, Self::Zstd), (LZ4_MAGIC, Self::Lz4), (SNAPPY_MAGIC, Self::Snappy), (LZF_MAGIC, Self::Lzf)];
        if let Some((_, codec)) = magics.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Ok(*codec);
        }
        let without_byte_order_mark = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        match without_byte_order_mark.trim_ascii_start() {
            [] | [b'{', ..] => Ok(Self::Plain),
            [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4, ..] => Err(UnknownCodec::GzipOrZip),
            _ => Err(UnknownCodec::Other),
        }
    }

    /// Returns the first position in `input` at which a block may begin. Only decoding there can confirm it.
    pub fn find_block(self, input: &[u8]) -> Option<usize> {
        let marker = match self {
            Self::Plain => b"",
            Self::Zstd => ZSTD_MAGIC,
            Self::Lz4 => LZ4_MAGIC,
            // Snappy's blocks have no magic, but they start with a 32-bit length whose upper half is zero.
            Self::Snappy => b"\0\0",
            Self::Lzf => LZF_MAGIC,
        };
        memmem::find(input, marker)
    }
}

impl Decoder {
    pub fn new(codec: Codec) -> Self {
        Self { codec, zstd: None }
    }

    /// Decodes about one block from the start of `input`, and appends its text to `output`. After [`Step::Damaged`]
    /// the caller must discard what was appended.
    pub fn step(&mut self, input: &[u8], output: &mut Vec<u8>) -> Step {
        // Each codec returns `None` for damage.
        let step = match self.codec {
            // zstd may have text left to hand out even when the input is used up.
            Codec::Zstd => self.decode_zstd(input, output),
            _ if input.is_empty() => Some(Step::NeedsMore),
            Codec::Plain => {
                let len = input.len().min(STEP_LEN);
                output.extend_from_slice(&input[..len]);
                Some(whole_block(len))
            }
            Codec::Lz4 => decode_lz4(input, output),
            Codec::Snappy => decode_snappy(input, output),
            Codec::Lzf => decode_lzf(input, output),
        };
        step.unwrap_or(Step::Damaged)
    }

    /// What this module calls a block is a whole frame to zstd. Spark ends a frame whenever it flushes the log.
    fn decode_zstd(&mut self, input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
        let mut decoder = self.zstd.take().or_else(|| ZstdDecoder::new().ok())?;
        let mut input = InBuffer::around(input);
        let start = output.len();
        output.reserve(STEP_LEN);
        let left_in_frame = decoder.run(&mut input, &mut OutBuffer::around_pos(output, start)).ok()?;
        self.zstd = Some(decoder);
        if input.pos() == 0 && output.len() == start {
            return Some(Step::NeedsMore);
        }
        Some(Step::Decoded { used: input.pos(), ends_block: left_in_frame == 0 })
    }
}

/// A block's header is the magic, a byte whose upper half is the method, and three little-endian 32-bit numbers: the
/// stored length, the text's length and the text's checksum.
fn decode_lz4(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let Some((header, rest)) = input.split_first_chunk::<LZ4_HEADER_LEN>() else { return Some(Step::NeedsMore) };
    let number_at = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    let method = header[8] >> 4;
    let stored_len = number_at(9) as usize;
    let text_len = number_at(13) as usize;
    let checksum = number_at(17);
    if !header.starts_with(LZ4_MAGIC) || stored_len > text_len || text_len > MAX_BLOCK_LEN {
        return None;
    }
    let Some(stored) = rest.get(..stored_len) else { return Some(Step::NeedsMore) };
    let start = output.len();
    if method == LZ4_UNCOMPRESSED {
        output.extend_from_slice(stored);
    } else {
        output.resize(start + text_len, 0);
        lz4_flex::block::decompress_into(stored, &mut output[start..]).ok()?;
    }
    // An empty block marks the end of the stream, and has no checksum.
    let is_intact = text_len == 0
        || twox_hash::XxHash32::oneshot(LZ4_CHECKSUM_SEED, &output[start..]) & LZ4_CHECKSUM_MASK == checksum;
    is_intact.then(|| whole_block(LZ4_HEADER_LEN + stored_len))
}

/// A stream has one header, and each block after it has only its stored length, as a big-endian 32-bit number.
fn decode_snappy(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let Some((header, rest)) = input.split_first_chunk::<4>() else { return Some(Step::NeedsMore) };
    if SNAPPY_MAGIC.starts_with(header) {
        return Some(if input.len() < SNAPPY_HEADER_LEN { Step::NeedsMore } else { whole_block(SNAPPY_HEADER_LEN) });
    }
    let stored_len = u32::from_be_bytes(*header) as usize;
    if stored_len > MAX_BLOCK_LEN {
        return None;
    }
    let Some(stored) = rest.get(..stored_len) else { return Some(Step::NeedsMore) };
    let text_len = snap::raw::decompress_len(stored).ok().filter(|len| (1..=MAX_BLOCK_LEN).contains(len))?;
    let start = output.len();
    output.resize(start + text_len, 0);
    snap::raw::Decoder::new().decompress(stored, &mut output[start..]).ok()?;
    Some(whole_block(header.len() + stored_len))
}

/// A block's header is the magic, a byte that is 1 if the block is compressed, and the stored length as a big-endian
/// 16-bit number. A compressed block adds the text's length.
fn decode_lzf(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let number = |high, low| usize::from(u16::from_be_bytes([high, low]));
    let (header_len, stored_len, text_len) = match *input {
        [b'Z', b'V', 0, high, low, ..] => (5, number(high, low), None),
        [b'Z', b'V', 1, high, low, text_high, text_low, ..] => {
            (LZF_MAX_HEADER_LEN, number(high, low), Some(number(text_high, text_low)))
        }
        _ => return (input.len() < LZF_MAX_HEADER_LEN).then_some(Step::NeedsMore),
    };
    let Some(stored) = input[header_len..].get(..stored_len) else { return Some(Step::NeedsMore) };
    match text_len {
        None => output.extend_from_slice(stored),
        Some(len) => output.extend(lzf::decompress(stored, len).ok().filter(|text| text.len() == len)?),
    }
    Some(whole_block(header_len + stored_len))
}

fn whole_block(used: usize) -> Step {
    Step::Decoded { used, ends_block: true }
}
