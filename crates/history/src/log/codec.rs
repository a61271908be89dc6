//! Spark's four codecs, a block at a time. Three of them have framings of Java libraries, and not the standard ones.

use memchr::memmem;
use serde::{Deserialize, Serialize};
use zstd::stream::raw::{Decoder as Zstd, InBuffer, Operation, OutBuffer};

const ZSTD_MAGIC: &[u8] = b"\x28\xB5\x2F\xFD";
const LZ4_MAGIC: &[u8] = b"LZ4Block";
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const LZF_MAGIC: &[u8] = b"ZV";
pub(crate) const MAGIC_LEN: usize = 8;
const LZ4_HEADER_LEN: usize = 21;
const LZ4_SEED: u32 = 0x9747_b28c;
const SNAPPY_HEADER_LEN: usize = 16;
/// Spark's blocks hold 32 KiB, and lz4-java allows this much.
const MAX_BLOCK_LEN: usize = 32 * 1024 * 1024;
const STEP_LEN: usize = 128 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Codec {
    Plain,
    Zstd,
    Lz4,
    Snappy,
    Lzf,
}

pub(crate) enum Step {
    /// This much input was used. At a boundary, a new decoder could take over.
    Done {
        used: usize,
        is_at_boundary: bool,
    },
    NeedsMore,
    Damaged,
}

pub(crate) struct Decoder {
    pub codec: Codec,
    zstd: Option<Zstd<'static>>,
}

impl Codec {
    /// By a file's first bytes, since Spark has been seen to write plain text under a codec's name.
    pub(crate) fn of(start: &[u8]) -> Result<Self, &'static str> {
        let magics =
            [(ZSTD_MAGIC, Self::Zstd), (LZ4_MAGIC, Self::Lz4), (SNAPPY_MAGIC, Self::Snappy), (LZF_MAGIC, Self::Lzf)];
        if let Some((_, codec)) = magics.iter().find(|(magic, _)| start.starts_with(magic)) {
            return Ok(*codec);
        }
        match start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start).trim_ascii_start() {
            [] | [b'{', ..] => Ok(Self::Plain),
            [0x1F, 0x8B, ..] | [b'P', b'K', 3, 4, ..] => Err("it is packed with gzip or zip; unpack it"),
            _ => Err("it begins with neither JSON nor one of Spark's codecs"),
        }
    }

    /// Where the next block may begin, for going on in the middle of a file.
    pub(crate) fn find_block(self, input: &[u8]) -> Option<usize> {
        let mark = match self {
            Self::Plain => b"",
            Self::Zstd => ZSTD_MAGIC,
            Self::Lz4 => LZ4_MAGIC,
            // The upper half of a block's length.
            Self::Snappy => b"\0\0",
            Self::Lzf => LZF_MAGIC,
        };
        memmem::find(input, mark)
    }
}

impl Decoder {
    pub fn new(codec: Codec) -> Self {
        Self { codec, zstd: None }
    }

    /// Adds about one block to `output`. If it finds damage, what it has added is void.
    pub fn step(&mut self, input: &[u8], output: &mut Vec<u8>) -> Step {
        let step = match self.codec {
            Codec::Zstd => self.zstd(input, output),
            _ if input.is_empty() => Some(Step::NeedsMore),
            Codec::Plain => {
                output.extend_from_slice(&input[..input.len().min(STEP_LEN)]);
                Some(whole(input.len().min(STEP_LEN)))
            }
            Codec::Lz4 => lz4(input, output),
            Codec::Snappy => snappy(input, output),
            Codec::Lzf => lzf(input, output),
        };
        step.unwrap_or(Step::Damaged)
    }

    fn zstd(&mut self, input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
        let mut decoder = self.zstd.take().or_else(|| Zstd::new().ok())?;
        let (mut input, start) = (InBuffer::around(input), output.len());
        output.reserve(STEP_LEN);
        let wanted = decoder.run(&mut input, &mut OutBuffer::around_pos(output, start)).ok()?;
        let added = output.len() - start;
        self.zstd = Some(decoder);
        Some(if input.pos() + added == 0 {
            Step::NeedsMore
        } else {
            Step::Done { used: input.pos(), is_at_boundary: wanted == 0 }
        })
    }
}

fn lz4(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let Some((header, rest)) = input.split_first_chunk::<LZ4_HEADER_LEN>() else { return Some(Step::NeedsMore) };
    let field = |at: usize| u32::from_le_bytes([header[at], header[at + 1], header[at + 2], header[at + 3]]);
    let (stored_len, len) = (field(9) as usize, field(13) as usize);
    (header.starts_with(LZ4_MAGIC) && stored_len <= len && len <= MAX_BLOCK_LEN).then_some(())?;
    let Some(stored) = rest.get(..stored_len) else { return Some(Step::NeedsMore) };
    let start = output.len();
    if header[8] >> 4 == 1 {
        output.extend_from_slice(stored);
    } else {
        output.resize(start + len, 0);
        lz4_flex::block::decompress_into(stored, &mut output[start..]).ok()?;
    }
    let is_intact = len == 0 || twox_hash::XxHash32::oneshot(LZ4_SEED, &output[start..]) & 0x0FFF_FFFF == field(17);
    is_intact.then(|| whole(LZ4_HEADER_LEN + stored_len))
}

fn snappy(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let Some((header, rest)) = input.split_first_chunk::<4>() else { return Some(Step::NeedsMore) };
    if SNAPPY_MAGIC.starts_with(header) {
        return Some(if input.len() < SNAPPY_HEADER_LEN { Step::NeedsMore } else { whole(SNAPPY_HEADER_LEN) });
    }
    let stored_len = Some(u32::from_be_bytes(*header) as usize).filter(|len| *len <= MAX_BLOCK_LEN)?;
    let Some(stored) = rest.get(..stored_len) else { return Some(Step::NeedsMore) };
    let (len, start) =
        (snap::raw::decompress_len(stored).ok().filter(|len| (1..=MAX_BLOCK_LEN).contains(len))?, output.len());
    output.resize(start + len, 0);
    snap::raw::Decoder::new().decompress(stored, &mut output[start..]).ok()?;
    Some(whole(header.len() + stored_len))
}

fn lzf(input: &[u8], output: &mut Vec<u8>) -> Option<Step> {
    let number = |high, low| usize::from(u16::from_be_bytes([high, low]));
    let (header_len, stored_len, len) = match *input {
        [b'Z', b'V', 0, high, low, ..] => (5, number(high, low), None),
        [b'Z', b'V', 1, a, b, c, d, ..] => (7, number(a, b), Some(number(c, d))),
        _ => return (input.len() < 7).then_some(Step::NeedsMore),
    };
    let Some(stored) = input[header_len..].get(..stored_len) else { return Some(Step::NeedsMore) };
    match len {
        None => output.extend_from_slice(stored),
        Some(len) => output.extend(lzf::decompress(stored, len).ok().filter(|block| block.len() == len)?),
    }
    Some(whole(header_len + stored_len))
}

fn whole(used: usize) -> Step {
    Step::Done { used, is_at_boundary: true }
}
