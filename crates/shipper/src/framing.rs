//! Finds where a live snappy or lzf log may be cut.
//!
//! Spark's History Server fails on a torn chunk of these two codecs, so howdah holds an incomplete chunk back. With the
//! other codecs it copes with a cut anywhere.

use archive::Error;

use crate::file::ReadAt;

const WINDOW_LEN: u64 = 1024 * 1024;
const SNAPPY_MAGIC: &[u8] = b"\x82SNAPPY\0";
const SNAPPY_HEADER_LEN: u64 = 16;
/// A longer chunk means that the file is not snappy. This is far above Spark's 32 KiB blocks, and far below the number
/// that four bytes of text would make.
const MAX_SNAPPY_CHUNK: u32 = 64 * 1024 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Framing {
    /// A header, then chunks of a big-endian `u32` length and that many bytes.
    Snappy,
    /// Chunks of `ZV`, a type, a big-endian `u16` length, another if compressed, and the bytes.
    Lzf,
}

/// What the bytes at a chunk boundary turned out to be.
enum Chunk {
    /// The start of a chunk of this length, header included.
    Len(u64),
    HeaderIsCut,
    /// No chunk of this framing.
    Foreign,
}

impl Framing {
    pub fn of(path: &str) -> Option<Self> {
        match path.trim_end_matches(".inprogress").rsplit_once('.')?.1 {
            "snappy" => Some(Self::Snappy),
            "lzf" => Some(Self::Lzf),
            _ => None,
        }
    }

    /// Returns the end of the last whole chunk within the first `len` bytes. The search starts at `archived`. For a
    /// file that turns out not to have this framing, returns `len`.
    pub async fn last_chunk_end(self, file: &dyn ReadAt, archived: u64, len: u64) -> Result<u64, Error> {
        // An interrupted append can leave an object that ends inside a chunk. Then the search starts again at 0.
        for start in [archived, 0] {
            if let Some(end) = self.scan(file, start, len).await? {
                return Ok(end.max(archived));
            }
        }
        Ok(len)
    }

    /// Follows the chunks from `boundary` on. Returns `None` if it meets bytes that are no chunk.
    async fn scan(self, file: &dyn ReadAt, mut boundary: u64, len: u64) -> Result<Option<u64>, Error> {
        while boundary < len {
            let window_start = boundary;
            let window_end = len.min(boundary + WINDOW_LEN);
            let window = file.read(window_start..window_end).await?;
            while boundary < window_end {
                match self.chunk(&window[(boundary - window_start) as usize..], boundary) {
                    Chunk::Len(chunk_len) if boundary + chunk_len <= len => boundary += chunk_len,
                    Chunk::HeaderIsCut if window_end < len => break,
                    Chunk::Len(_) | Chunk::HeaderIsCut => return Ok(Some(boundary)),
                    Chunk::Foreign => return Ok(None),
                }
            }
        }
        Ok(Some(boundary))
    }

    fn chunk(self, bytes: &[u8], offset: u64) -> Chunk {
        let begins_like = |magic: &[u8]| magic.iter().zip(bytes).all(|(a, b)| a == b);
        match (self, bytes) {
            (Self::Snappy, _) if begins_like(SNAPPY_MAGIC) => Chunk::Len(SNAPPY_HEADER_LEN),
            (Self::Snappy, _) if offset == 0 => Chunk::Foreign,
            (Self::Snappy, &[a, b, c, d, ..]) => match u32::from_be_bytes([a, b, c, d]) {
                len @ 1..=MAX_SNAPPY_CHUNK => Chunk::Len(4 + u64::from(len)),
                _ => Chunk::Foreign,
            },
            (Self::Lzf, &[b'Z', b'V', kind @ (0 | 1), a, b, ..]) => {
                Chunk::Len(5 + 2 * u64::from(kind) + u64::from(u16::from_be_bytes([a, b])))
            }
            (Self::Lzf, _) if bytes.len() >= 5 || !begins_like(b"ZV") => Chunk::Foreign,
            _ => Chunk::HeaderIsCut,
        }
    }
}

#[cfg(test)]
mod tests {
    use bytes::Bytes;
    use futures::executor::block_on;
    use proptest::prelude::*;

    use super::*;

    /// The file, and the offsets at which its chunks end.
    fn frame(framing: Framing, lens: &[u16]) -> (Bytes, Vec<u64>) {
        let mut bytes = Vec::new();
        let mut ends = vec![0];
        if framing == Framing::Snappy {
            bytes.extend(b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01");
            ends.push(16);
        }
        for &len in lens {
            match framing {
                Framing::Snappy => bytes.extend(u32::from(len).to_be_bytes()),
                Framing::Lzf if len % 2 == 0 => bytes.extend([&b"ZV\0"[..], &len.to_be_bytes()].concat()),
                Framing::Lzf => bytes.extend([&b"ZV\x01"[..], &len.to_be_bytes(), b"\xff\xff"].concat()),
            }
            bytes.resize(bytes.len() + usize::from(len), b'x');
            ends.push(bytes.len() as u64);
        }
        (bytes.into(), ends)
    }

    proptest! {
        #[test]
        fn the_cut_is_the_last_whole_chunk(
            framing in prop::sample::select(vec![Framing::Snappy, Framing::Lzf]),
            lens in prop::collection::vec(prop_oneof![1..9u16, 30_000..u16::MAX], 1..90),
            len: prop::sample::Index,
            archived: prop::sample::Index,
        ) {
            let (bytes, mut ends) = frame(framing, &lens);
            let len = len.index(bytes.len() + 1) as u64;
            ends.retain(|&end| end <= len);
            let cut = block_on(framing.last_chunk_end(&bytes, *archived.get(&ends), len))?;
            prop_assert_eq!(Some(&cut), ends.last());
        }

        #[test]
        fn any_bytes_give_a_cut_within_the_file(bytes: Vec<u8>, is_lzf: bool, archived: prop::sample::Index) {
            let framing = if is_lzf { Framing::Lzf } else { Framing::Snappy };
            let len = bytes.len() as u64;
            let archived = archived.index(bytes.len() + 1) as u64;
            let cut = block_on(framing.last_chunk_end(&Bytes::from(bytes), archived, len))?;
            prop_assert!((archived..=len).contains(&cut));
        }
    }

    #[test]
    fn an_object_that_ends_inside_a_chunk_finds_the_boundaries_again() {
        for framing in [Framing::Snappy, Framing::Lzf] {
            let (bytes, ends) = frame(framing, &[100, 100, 100]);
            let cut = block_on(framing.last_chunk_end(&bytes, 60, bytes.len() as u64 - 1)).unwrap();
            assert_eq!(cut, ends[ends.len() - 2]);
        }
    }

    #[test]
    fn plain_text_under_a_codecs_name_is_not_held_back() {
        let text = Bytes::from_static(b"{\"Event\":\"SparkListenerLogStart\"}\n");
        for framing in [Framing::Snappy, Framing::Lzf] {
            assert_eq!(block_on(framing.last_chunk_end(&text, 0, 20)).unwrap(), 20);
        }
    }
}
