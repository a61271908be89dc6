//! Writes both formats in more shapes than the files from Hadoop in `testdata` have.

use std::io::Write;

use flate2::write::ZlibEncoder;

use crate::{ContainerId, tfile};

pub const MARKER: &[u8; 32] = b"the hash of the application's id";

/// A container, and the name and text of each of its logs.
pub type Record = (ContainerId, Vec<(String, Vec<u8>)>);

fn compress(bytes: &[u8], compression: &str) -> Vec<u8> {
    if compression == "none" {
        return bytes.to_vec();
    }
    let mut encoder = ZlibEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Encodes a string as Java's `DataOutput.writeUTF` does.
pub fn java_text(text: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    for unit in text.encode_utf16() {
        let six_bits = |shift: u32| 0x80 | (unit >> shift & 0x3f) as u8;
        match unit {
            1..0x80 => bytes.push(unit as u8),
            0 | 0x80..0x800 => bytes.extend([0xc0 | (unit >> 6) as u8, six_bits(0)]),
            _ => bytes.extend([0xe0 | (unit >> 12) as u8, six_bits(6), six_bits(0)]),
        }
    }
    [&(bytes.len() as u16).to_be_bytes()[..], &bytes].concat()
}

/// Encodes a number as TFile's `Utils.writeVLong` does, in the shortest form that holds it.
pub fn variable_number(number: i64) -> Vec<u8> {
    let with_tail = |first: i64, len: usize| [&first.to_be_bytes()[7..], &number.to_be_bytes()[8 - len..]].concat();
    if (-32..128).contains(&number) {
        return with_tail(number, 0);
    }
    for (len, bound, offset) in [(1, 20, 52), (2, 16, 88), (3, 8, 112)] {
        let high_bits = number >> (8 * len);
        if (-bound..bound).contains(&high_bits) {
            return with_tail(high_bits - offset, len);
        }
    }
    let len = (4..8).find(|len| matches!(number >> (8 * len - 1), 0 | -1)).unwrap_or(8);
    with_tail(i64::try_from(len).unwrap() - 129, len)
}

fn size(size: usize) -> Vec<u8> {
    variable_number(size.try_into().unwrap())
}

fn sized(bytes: &[u8]) -> Vec<u8> {
    [&size(bytes.len()), bytes].concat()
}

pub struct TFile<'a> {
    pub compression: &'a str,
    pub chunk_len: usize,
    pub records_per_block: usize,
}

impl TFile<'_> {
    pub fn write(&self, records: &[Record]) -> Vec<u8> {
        let value = |logs: &[(String, Vec<u8>)]| {
            logs.iter()
                .flat_map(|(name, text)| [java_text(name), java_text(&text.len().to_string()), text.clone()])
                .flatten()
                .collect()
        };
        self.write_values(records.iter().map(|(container, logs)| (container.to_string(), value(logs))))
    }

    pub fn write_values(&self, values: impl IntoIterator<Item = (String, Vec<u8>)>) -> Vec<u8> {
        let records: Vec<_> = [("VERSION".to_owned(), vec![0, 0, 0, 1])].into_iter().chain(values).collect();
        let blocks = records.chunks(self.records_per_block);
        let mut file = tfile::MAGIC.to_vec();
        let mut block_index = [sized(self.compression.as_bytes()), size(blocks.len())].concat();
        let mut record_index = sized(&sized(&java_text("VERSION")));
        for records in blocks {
            let block: Vec<u8> = records.iter().flat_map(|(key, value)| self.record(key, value)).collect();
            block_index.extend(self.append_block(&mut file, &block));
            let last_key = java_text(&records[records.len() - 1].0);
            record_index.extend(sized(&[sized(&last_key), size(records.len())].concat()));
        }
        let mut meta_index = size(2);
        for (name, block) in [("data:TFile.index", record_index), ("data:BCFile.index", block_index)] {
            meta_index.extend([sized(name.as_bytes()), sized(self.compression.as_bytes())].concat());
            meta_index.extend(self.append_block(&mut file, &block));
        }
        let offset = (file.len() as u64).to_be_bytes();
        [&file[..], &meta_index, &offset, &[0, 1, 0, 0], &tfile::MAGIC].concat()
    }

    fn record(&self, key: &str, mut value: &[u8]) -> Vec<u8> {
        let mut record = sized(&java_text(key));
        while let Some(chunk) = value.split_off(..self.chunk_len) {
            record.extend(variable_number(-i64::try_from(chunk.len()).unwrap()));
            record.extend(chunk);
        }
        [record, sized(value)].concat()
    }

    /// Returns the block's region, for an index.
    fn append_block(&self, file: &mut Vec<u8>, block: &[u8]) -> Vec<u8> {
        let stored = compress(block, self.compression);
        let region = [size(file.len()), size(stored.len()), size(block.len())].concat();
        file.extend(stored);
        region
    }
}

/// Writes an IFile with a cycle for each of `cycles`. Its index has only the fields that howdah reads.
pub fn ifile(cycles: &[&[Record]], compression: &str) -> Vec<u8> {
    let string = |text: &str| [vec![0x74], java_text(text)].concat();
    let mut file = MARKER.to_vec();
    let mut entries: Vec<u8> = Vec::new();
    for records in cycles {
        for (container, logs) in *records {
            for (name, text) in logs {
                let stored = compress(text, compression);
                entries.push(0x73);
                entries.extend(if entries.len() == 1 { log_class() } else { vec![0x71, 0, 0x7e, 0, 4] });
                entries.extend([stored.len(), text.len(), file.len()].iter().flat_map(|size| size.to_be_bytes()));
                entries.extend([string(&container.to_string()), string(name)].concat());
                file.extend(stored);
            }
        }
        let class = class("C$IndexedLogsMeta", 3, &[], &["compressName"]);
        let index = [&[0xac, 0xed, 0, 5, 0x73][..], &class, &string(compression), &entries, &[0x78]].concat();
        file.extend([&index[..], &(index.len() as u32).to_be_bytes(), MARKER].concat());
    }
    file
}

fn log_class() -> Vec<u8> {
    class("C$IndexedFileLogMeta", 2, &["fileCompressedSize", "fileSize", "startIndex"], &["containerId", "fileName"])
}

fn class(name: &str, flags: u8, longs: &[&str], strings: &[&str]) -> Vec<u8> {
    let mut class = [&[0x72][..], &java_text(name), &[0; 8], &[flags, 0, (longs.len() + strings.len()) as u8]].concat();
    for field in longs {
        class.extend([&b"J"[..], &java_text(field)].concat());
    }
    for field in strings {
        class.extend([&b"L"[..], &java_text(field), &[0x74], &java_text("Ljava/lang/String;")].concat());
    }
    [class, vec![0x78, 0x70]].concat()
}
