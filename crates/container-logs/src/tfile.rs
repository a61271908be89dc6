//! Lists the logs in a TFile, the default format of aggregated logs. Hadoop defines it in `BCFile`, `TFile` and
//! `AggregatedLogFormat`.
//!
//! ```text
//! file    = magic, data block..., meta block..., meta index, offset of the meta index, version, magic
//! block   = record...                              compressed as a whole
//! record  = length of the key, key, value          the key is a container's id
//! value   = (name, length in digits, text)...      cut into chunks, each with its length in front
//! ```
//!
//! The meta block `BCFile.index` says where the data blocks are, and `TFile.index` how many records each has.

use crate::contents::{Contents, Entry, MAX_NAME_LEN};
use crate::error::Fault;
use crate::ids::ContainerId;
use crate::java;
use crate::log::Part;
use crate::reader::{Block, Compression, Reader, big_endian};
use crate::tfile_encoding::{ValueCursor, read_variable_number};

pub(crate) const MAGIC: [u8; 16] =
    [0xd1, 0x11, 0xd3, 0x68, 0x91, 0xb5, 0xd7, 0xb6, 0x39, 0xdf, 0x41, 0x40, 0x92, 0xba, 0xe1, 0x50];
const MAGIC_LEN: u64 = MAGIC.len() as u64;
/// The trailer holds the offset of the meta index, the version and the magic.
const TRAILER_LEN: u64 = 8 + 4 + MAGIC_LEN;
/// YARN fills each block to 256 KiB or more, so this many hold at least 64 GiB.
const MAX_BLOCKS: u64 = 1 << 18;
/// YARN writes three meta blocks, so a much larger count means damage.
const MAX_META_BLOCKS: u64 = 64;
/// The keys of the records that describe the application, and hold no logs.
const RESERVED_KEYS: [&str; 3] = ["VERSION", "APPLICATION_ACL", "APPLICATION_OWNER"];
/// The first byte of a zlib stream. A block that is not compressed begins with the length of a short key.
const ZLIB_HEADER: u8 = 0x78;

const BAD_INDEX: Fault = Fault::Damaged("its index cannot be read");
const BAD_RECORD: Fault = Fault::Damaged("a container's record cannot be read");

struct DataBlock {
    block: Block,
    /// How many records it holds, if the file's index could be read.
    records: Option<u64>,
}

/// Adds the logs of a TFile to `contents`. A damaged block costs only its own logs.
pub(crate) async fn list(reader: &mut Reader, contents: &mut Contents) -> Result<(), Fault> {
    let blocks = match read_index(reader).await {
        Ok(blocks) => blocks,
        Err(fault) => {
            contents.tolerate(fault)?;
            return list_without_index(reader, contents).await;
        }
    };
    for data in &blocks {
        let first_entry = contents.entries.len();
        let Err(fault) = list_block(reader, data, contents).await else { continue };
        let fault = overrun_as(BAD_RECORD, fault);
        if data.block.compression == Compression::Zlib && matches!(fault, Fault::Damaged(_)) {
            // Damaged compressed data can decode to wrong text long before the checksum shows it.
            for entry in &mut contents.entries[first_entry..] {
                entry.part.damage = Some(fault.clone());
            }
        }
        contents.tolerate(fault)?;
    }
    Ok(())
}

/// Lists a file whose index is missing or damaged. Data blocks follow the magic with nothing between them, so they can
/// be read as one block until the records end.
async fn list_without_index(reader: &mut Reader, contents: &mut Contents) -> Result<(), Fault> {
    let is_compressed = reader.bytes_at(MAGIC_LEN..MAGIC_LEN + 1).await? == [ZLIB_HEADER];
    let compression = if is_compressed { Compression::Zlib } else { Compression::None };
    let all = DataBlock { block: Block { range: MAGIC_LEN..reader.file_len(), compression }, records: None };
    list_block(reader, &all, contents).await.or_else(|fault| contents.tolerate(fault))
}

/// Turns [`Fault::Cut`] into `damage`. A file that has its trailer is not cut short, so running off the end of a block
/// there means that a length was wrong.
fn overrun_as(damage: Fault, fault: Fault) -> Fault {
    if matches!(fault, Fault::Cut) { damage } else { fault }
}

async fn read_index(reader: &mut Reader) -> Result<Vec<DataBlock>, Fault> {
    let trailer_start = reader.file_len().checked_sub(TRAILER_LEN).ok_or(Fault::Cut)?;
    let trailer = reader.bytes_at(trailer_start..reader.file_len()).await?;
    if !trailer.ends_with(&MAGIC) {
        return Err(Fault::Cut);
    }
    let meta_index = Block::plain(big_endian(&trailer[..8])..trailer_start);
    read_meta_blocks(reader, &meta_index).await.map_err(|fault| overrun_as(BAD_INDEX, fault))
}

/// Finds the two indexes among the meta blocks, and reads from them each data block's range and number of records.
async fn read_meta_blocks(reader: &mut Reader, meta_index: &Block) -> Result<Vec<DataBlock>, Fault> {
    let mut block_index = None;
    let mut record_index = None;
    reader.enter(meta_index)?;
    for _ in 0..read_count(reader, MAX_META_BLOCKS).await? {
        let name = read_string(reader).await?;
        let compression = Compression::named(&read_string(reader).await?)?;
        let block = read_region(reader, compression).await?;
        match name.as_str() {
            "data:BCFile.index" => block_index = Some(block),
            "data:TFile.index" => record_index = Some(block),
            _ => {}
        }
    }

    reader.enter(&block_index.ok_or(BAD_INDEX)?)?;
    let compression = Compression::named(&read_string(reader).await?)?;
    let mut blocks = Vec::new();
    let mut end = MAGIC_LEN;
    for _ in 0..read_count(reader, MAX_BLOCKS).await? {
        let block = read_region(reader, compression).await?;
        if block.range.start != end {
            return Err(BAD_INDEX);
        }
        end = block.range.end;
        blocks.push(DataBlock { block, records: None });
    }
    if !reader.is_at_end().await? {
        return Err(BAD_INDEX);
    }

    reader.enter(&record_index.ok_or(BAD_INDEX)?)?;
    let first_key_len = read_size(reader).await?;
    reader.skip(first_key_len).await?;
    for data in &mut blocks {
        let _entry_len = read_size(reader).await?;
        let last_key_len = read_size(reader).await?;
        reader.skip(last_key_len).await?;
        data.records = Some(read_size(reader).await?);
    }
    Ok(blocks)
}

/// Reads where a block lies, as the indexes give it.
async fn read_region(reader: &mut Reader, compression: Compression) -> Result<Block, Fault> {
    let start = read_size(reader).await?;
    let stored_len = read_size(reader).await?;
    let _decoded_len = read_size(reader).await?;
    Ok(Block { range: start..start + stored_len, compression })
}

async fn list_block(reader: &mut Reader, data: &DataBlock, contents: &mut Contents) -> Result<(), Fault> {
    reader.enter(&data.block)?;
    let entries_before = contents.entries.len();
    let mut records = 0;
    while !reader.is_at_end().await? {
        records += 1;
        let mut value = ValueCursor::default();
        match read_key(reader).await? {
            Some(container) if contents.wants(container) => {
                list_value(reader, &data.block, &mut value, container, contents).await?;
            }
            // A large value fills its block and so is always the last. Not decompressing it saves most of the work.
            // A block that holds a wanted log is read to its end all the same, for its checksum.
            Some(_) if data.records == Some(records) && contents.entries.len() == entries_before => return Ok(()),
            _ => {}
        }
        value.skip(reader, u64::MAX).await?;
    }
    if data.records.is_some_and(|expected| expected != records) { Err(BAD_RECORD) } else { Ok(()) }
}

/// Reads a record's key. Returns the container whose logs follow, or `None` for a reserved key.
async fn read_key(reader: &mut Reader) -> Result<Option<ContainerId>, Fault> {
    let len = read_count(reader, MAX_NAME_LEN as u64).await?;
    let key = reader.bytes(len).await?;
    // The key was written by Java's `writeUTF`, which puts another two bytes of length in front.
    let key = java::decode_text(key.get(2..).ok_or(BAD_RECORD)?);
    if RESERVED_KEYS.contains(&key.as_str()) { Ok(None) } else { key.parse().map(Some).map_err(|_| BAD_RECORD) }
}

/// Adds the logs in one container's record to `contents`.
///
/// A NodeManager writes a log's length before it copies the text. If the log shrinks meanwhile, the rest of the value
/// makes no sense, but the chunks still show where the next container begins. So that fault ends only this value.
async fn list_value(
    reader: &mut Reader,
    block: &Block,
    value: &mut ValueCursor,
    container: ContainerId,
    contents: &mut Contents,
) -> Result<(), Fault> {
    while !value.is_at_end(reader).await? {
        let name = read_utf(value, reader).await?;
        let len = read_utf(value, reader).await?.and_then(|digits| digits.parse::<u64>().ok());
        let (Some(name), Some(len)) = (name, len) else { return contents.tolerate(BAD_RECORD) };
        let part = Part { block: block.clone(), offset: reader.position(), len, value: Some(*value), damage: None };
        contents.add(Entry { container, name, part })?;
        if value.skip(reader, len).await? < len {
            return contents.tolerate(BAD_RECORD);
        }
    }
    Ok(())
}

/// Reads a short string as Java's `writeUTF` writes it. Returns `None` if the value holds no such string here.
async fn read_utf(value: &mut ValueCursor, reader: &mut Reader) -> Result<Option<String>, Fault> {
    let len = value.bytes(reader, 2).await?.map(|len| big_endian(&len));
    let Some(len) = len.filter(|len| *len <= MAX_NAME_LEN as u64) else { return Ok(None) };
    Ok(value.bytes(reader, len).await?.map(|bytes| java::decode_text(&bytes)))
}

async fn read_size(reader: &mut Reader) -> Result<u64, Fault> {
    read_count(reader, u64::MAX).await
}

async fn read_count(reader: &mut Reader, max: u64) -> Result<u64, Fault> {
    let number = u64::try_from(read_variable_number(reader).await?).ok();
    number.filter(|number| *number <= max).ok_or(Fault::Damaged("a length is out of range"))
}

async fn read_string(reader: &mut Reader) -> Result<String, Fault> {
    let len = read_count(reader, MAX_NAME_LEN as u64).await?;
    Ok(String::from_utf8_lossy(&reader.bytes(len).await?).into_owned())
}
