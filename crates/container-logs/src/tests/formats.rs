//! Tests both formats with files that are valid, cut short or damaged.

use std::ops::Range;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use archive::{Access, Location};
use async_trait::async_trait;
use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::sample::Index;

use super::writers::{MARKER, Record, TFile, ifile, java_text, variable_number};
use super::*;
use crate::contents::MAX_LOGS;
use crate::reader::{Block, LARGE_READ, Reader, SMALL_READ};
use crate::source::Source;
use crate::{Fault, tfile_encoding};

type Texts = Vec<(ContainerId, String, Vec<u8>)>;

const PLAIN: TFile = TFile { compression: "none", chunk_len: 1 << 20, records_per_block: 1 };

fn records() -> impl Strategy<Value = Vec<Record>> {
    let text = prop_oneof![vec(any::<u8>(), 0..300), (0..200_000_usize).prop_map(|len| vec![b'x'; len])];
    btree_map(1..50_u32, btree_map(".{1,12}", text, 1..4), 0..5).prop_map(|containers| {
        containers.into_iter().map(|(number, logs)| (container(1, number), Vec::from_iter(logs))).collect()
    })
}

fn texts_of(records: &[Record]) -> Texts {
    let of_container = |(container, logs): Record| logs.into_iter().map(move |(name, text)| (container, name, text));
    records.iter().cloned().flat_map(of_container).collect()
}

/// The logs that can be read to their end with no error.
fn whole_texts(listing: &Listing) -> Texts {
    let whole = |log: &ContainerLog| match block_on(read(log)) {
        (text, None) => Some((log.container, log.name.clone(), text)),
        (_, Some(_)) => None,
    };
    listing.logs.iter().filter_map(whole).collect()
}

fn one_log(number: u32, name: &str, text: &[u8]) -> Record {
    (container(1, number), vec![(name.to_owned(), text.to_vec())])
}

/// Bytes that do not compress.
fn noise(len: usize) -> Vec<u8> {
    let states = std::iter::successors(Some(1_u64), |state| Some(state.wrapping_mul(0x5851_f42d_4c95_7f2d) + 1));
    states.map(|state| (state >> 56) as u8).take(len).collect()
}

fn files_from_hadoop() -> Vec<(String, Vec<u8>)> {
    let root = testdata().join("yarnlogs");
    let storage = Access::default().storage(&Location::Local(root.clone())).unwrap();
    let objects = tokio::runtime::Runtime::new().unwrap().block_on(storage.list("", "")).unwrap();
    assert_eq!(objects.len(), 9);
    objects.into_iter().map(|object| (object.key.clone(), std::fs::read(root.join(object.key)).unwrap())).collect()
}

/// A file that counts what is read from it.
#[derive(Default)]
struct Counting {
    bytes: Bytes,
    read_bytes: AtomicU64,
}

#[async_trait]
impl Source for Counting {
    fn address(&self) -> String {
        String::new()
    }

    fn len(&self) -> u64 {
        self.bytes.len() as u64
    }

    async fn read(&self, range: Range<u64>) -> Result<Bytes, archive::Error> {
        assert!(range.end - range.start <= LARGE_READ);
        self.read_bytes.fetch_add(range.end - range.start, Relaxed);
        Source::read(&self.bytes, range).await
    }
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(64))]

    #[test]
    fn every_log_comes_back_as_it_was_written(
        records in records(),
        compression in prop_oneof![Just("none"), Just("gz")],
        chunk_len in prop_oneof![20..100_usize, 100..100_000_usize],
        records_per_block in 1..4_usize,
    ) {
        let tfile = TFile { compression, chunk_len, records_per_block }.write(&records);
        for file in [tfile, ifile(&[&records], compression)] {
            let listing = list(&file, None);
            prop_assert!(listing.problems.is_empty(), "{:?}", listing.problems);
            prop_assert!(whole_texts(&listing) == texts_of(&records));
            for record in records.chunks(1) {
                let listing = list(&file, Some(record[0].0));
                prop_assert!(listing.problems.is_empty() && whole_texts(&listing) == texts_of(record));
            }
        }
    }
}

static FILES_FROM_HADOOP: LazyLock<Vec<(String, Vec<u8>)>> = LazyLock::new(files_from_hadoop);

proptest! {
    #![proptest_config(ProptestConfig::with_cases(1000))]

    /// The bytes land in the file's last kilobyte, where most of its structure is.
    #[test]
    fn no_bytes_written_over_a_file_break_its_parser(
        which: Index,
        changes in vec((0..800_usize, vec(prop_oneof![any::<u8>(), 0x70..0x88_u8, Just(0xff)], 1..9)), 1..4),
    ) {
        let mut file = which.get(&FILES_FROM_HADOOP).1.clone();
        for (from_end, bytes) in changes {
            let end = file.len() - from_end;
            file[end - bytes.len()..end].copy_from_slice(&bytes);
        }
        let listing = list(&file, None);
        prop_assert!(listing.problems.len() <= 1);
        for log in &listing.logs {
            let (text, error) = block_on(read(log));
            prop_assert!(error.is_some() || text.len() as u64 == log.size());
        }
    }

    #[test]
    fn numbers_of_every_width_come_back(bits: i64, shift in 0..64) {
        let mut reader = Reader::new(Arc::new(Bytes::from(variable_number(bits >> shift))));
        reader.enter(&Block::plain(0..reader.file_len())).unwrap();
        prop_assert_eq!(block_on(tfile_encoding::read_variable_number(&mut reader)).unwrap(), bits >> shift);
        prop_assert_eq!(reader.position(), reader.file_len());
    }

    #[test]
    fn a_containers_id_is_spelt_as_yarn_spells_it(epoch in 0..200_u32, application: u32, number in 0..1_u64 << 40) {
        let epoch = if epoch == 0 { String::new() } else { format!("e{epoch:02}_") };
        let name = format!("container_{epoch}1700000000000_{application:04}_02_{number:06}");
        let id: ContainerId = name.parse()?;
        prop_assert_eq!(id.to_string(), name);
        prop_assert_eq!(id.application().to_string(), format!("application_1700000000000_{application:04}"));
    }
}

#[test]
fn a_file_that_is_cut_anywhere_says_so_and_gives_only_true_text() {
    for (key, file) in files_from_hadoop() {
        let sound = whole_texts(&list(&file, None));
        for len in (0..file.len()).step_by(7) {
            let listing = list(&file[..len], None);
            let ends_after_a_cycle = len > 64 && file[..len].ends_with(&file[..32]);
            let faults: Vec<&Fault> = listing.problems.iter().map(|problem| &problem.fault).collect();
            assert!(matches!(faults[..], [Fault::Cut]) || ends_after_a_cycle, "{key} cut at {len}: {faults:?}");
            for log in &listing.logs {
                let original =
                    sound.iter().find(|(container, name, _)| (container, name) == (&log.container, &log.name));
                assert!(original.unwrap().2.starts_with(&block_on(read(log)).0), "{key} cut at {len}");
            }
        }
        // Only the trailer is lost, so a TFile has all its logs, and a rolling IFile those of its first cycle.
        let salvaged = whole_texts(&list(&file[..file.len() - 1], None));
        let is_ifile_of_one_cycle = key.contains("ifile") && key.ends_with("_8041");
        assert_eq!(salvaged.len(), if is_ifile_of_one_cycle { 0 } else { 6 }, "{key}");
    }
}

#[test]
fn a_flipped_bit_never_passes_for_the_text_of_a_compressed_log() {
    for (key, file) in files_from_hadoop() {
        let is_compressed = !file.windows(9).any(|bytes| bytes == b"line 1 of");
        let sound = whole_texts(&list(&file, None));
        for index in (0..file.len()).step_by(if is_compressed { 3 } else { 11 }) {
            let mut damaged = file.clone();
            damaged[index] ^= 1 << (index % 8);
            for (_, _, text) in whole_texts(&list(&damaged, None)) {
                // An IFile's index has no checksum, so a text may come under a wrong name, or without a cycle.
                let is_true = sound.iter().any(|(_, _, whole)| whole.starts_with(&text) || whole.ends_with(&text));
                assert!(is_true || !is_compressed, "{key}, byte {index}");
            }
        }
    }
}

#[test]
fn a_damaged_block_harms_only_its_own_logs() {
    let records =
        [one_log(1, "stderr", b"first"), one_log(2, "stderr", &noise(300_000)), one_log(3, "stderr", b"last")];
    let tfile = TFile { compression: "gz", ..PLAIN }.write(&records);
    for mut file in [tfile, ifile(&[&records], "gz")] {
        file[200_000] ^= 1;
        let listing = list(&file, None);
        assert_eq!(whole_texts(&listing), texts_of(&[records[0].clone(), records[2].clone()]));
        let error = block_on(read(&listing.logs[1])).1.unwrap();
        assert_eq!(error.to_string(), "memory: the file is damaged: a block cannot be decompressed");
    }
}

#[test]
fn a_log_that_claims_exabytes_ends_with_an_error_and_spares_the_next_container() {
    let value = |len: u64| [java_text("stderr"), java_text(&len.to_string()), b"text".to_vec()].concat();
    let values = [(container(1, 1).to_string(), value(u64::MAX)), (container(1, 2).to_string(), value(4))];
    let listing = list(&TFile { records_per_block: 3, ..PLAIN }.write_values(values), None);
    assert!(matches!(listing.problems[..], [Error { fault: Fault::Damaged(_), .. }]));
    assert!(matches!(block_on(read(&listing.logs[0])), (text, Some(_)) if text == b"text"));
    assert_eq!(whole_texts(&listing), texts_of(&[one_log(2, "stderr", b"text")]));
}

#[test]
fn a_torn_cycle_of_any_length_leaves_the_earlier_ones() {
    let file = ifile(&[&[one_log(1, "stderr", b"one ")], &[one_log(1, "stderr", b"two")]], "gz");
    let around_the_first_border = SMALL_READ - 33..SMALL_READ + 2;
    for torn_len in around_the_first_border.chain([1, LARGE_READ + SMALL_READ]) {
        let listing = list(&[file.clone(), vec![b'x'; torn_len as usize]].concat(), None);
        assert!(matches!(listing.problems[..], [Error { fault: Fault::Cut, .. }]));
        assert_eq!(whole_texts(&listing), texts_of(&[one_log(1, "stderr", b"one two")]), "{torn_len}");
    }
}

#[test]
fn lzo_is_refused_by_name() {
    let records = [one_log(1, "stderr", b"text")];
    for file in [TFile { compression: "lzo", ..PLAIN }.write(&records), ifile(&[&records], "lzo")] {
        let listing = list(&file, None);
        assert!(listing.logs.is_empty() && listing.problems[0].to_string().contains("compressed with lzo"));
    }
}

#[test]
fn a_small_log_is_read_without_its_large_neighbour() {
    let records = [one_log(1, "stdout", &noise(6 << 20)), one_log(2, "stderr", b"why it failed")];
    let compressed = TFile { compression: "gz", ..PLAIN }.write(&records);
    let wanted = Some(container(1, 2));
    for (file, wanted) in [(PLAIN.write(&records), None), (ifile(&[&records], "gz"), None), (compressed, wanted)] {
        let source = Arc::new(Counting { bytes: file.into(), ..Counting::default() });
        let listing = block_on(NodeFile { key: String::new(), source: source.clone() }.list(wanted));
        assert_eq!(block_on(read(listing.logs.last().unwrap())).0, b"why it failed");
        assert!(source.read_bytes.load(Relaxed) < 1 << 20);
        let all = block_on(NodeFile { key: String::new(), source }.list(None));
        assert!(whole_texts(&all) == texts_of(&records));
    }
}

#[test]
fn a_listing_stops_at_its_limit() {
    let logs = (0..=MAX_LOGS).map(|number| (number.to_string(), Vec::new())).collect();
    let listing = list(&PLAIN.write(&[(container(1, 1), logs)]), None);
    assert_eq!(listing.logs.len(), MAX_LOGS);
    assert!(matches!(listing.problems[..], [Error { fault: Fault::TooManyLogs(_), .. }]));
}

#[test]
fn an_index_that_nests_without_end_or_claims_gigabytes_is_damaged() {
    let array = [&[0x75, 0x72][..], &java_text("[L"), &[0; 8], &[2, 0, 0, 0x78, 0x70], &[0xff; 4]].concat();
    let inner_array = [0x75, 0x71, 0, 0x7e, 0, 0, 0xff, 0xff, 0xff, 0xff];
    let long_string = [0x7c, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff];
    for content in [inner_array.repeat(100_000), long_string.to_vec()] {
        let index = [&[0xac, 0xed, 0, 5][..], &array, &content].concat();
        for claimed_len in [index.len() as u32, u32::MAX] {
            let listing = list(&[MARKER, &index[..], &claimed_len.to_be_bytes(), MARKER].concat(), None);
            assert!(matches!(listing.problems[..], [Error { fault: Fault::Damaged(_), .. }]));
        }
    }
}
