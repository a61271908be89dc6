//! Takes a table of words through commits, races and vacuums, on a clock that the test moves.

use std::sync::Arc;
use std::time::Duration;

use archive::{Access, Location};
use arrow_array::RecordBatch;
use arrow_schema::ArrowError;
use bytes::Bytes;
use clock::Clock;
use proptest::prelude::*;
use tempfile::TempDir;

use crate::checksums::is_damaged;
use crate::records::{self, Record};
use crate::{DataFile, Mode, Root, Table, TransactionId, unique_path};

#[derive(Debug, PartialEq)]
struct Word(Arc<str>);

impl Record for Word {
    const TABLE: &'static str = "words";

    fn encode(rows: &[Self]) -> Result<RecordBatch, ArrowError> {
        let words = records::text_column(rows.iter().map(|word| Some(&word.0)));
        RecordBatch::try_from_iter_with_nullable([("word", words, false)])
    }

    fn decode(batch: &RecordBatch, row: usize) -> Option<Self> {
        records::text(batch, "word", row).map(Self)
    }
}

fn writable_root(dir: &TempDir) -> Root {
    let storage = Access::default().storage(&Location::Local(dir.path().to_owned())).unwrap();
    // A vacuum compares the clock with the files' real times, so the clock starts at the real time.
    Root { storage, mode: Mode::ReadWrite, clock: Clock::manual(Clock::system().now()) }
}

async fn open(root: &Root) -> Table {
    Table::open(root, Word::TABLE, &records::schema::<Word>().unwrap(), &[]).await.unwrap()
}

async fn upload(table: &Table, word: &str) -> [DataFile; 1] {
    let encoded = records::encode(&[Word(word.into())]).unwrap();
    [table.directory.upload_new(unique_path("", ""), encoded).await.unwrap()]
}

fn id(sequence: u64) -> TransactionId {
    TransactionId { writer: 7, sequence }
}

#[tokio::test(flavor = "multi_thread")]
async fn another_process_sees_an_append_and_its_id() {
    let dir = tempfile::tempdir().unwrap();
    let root = writable_root(&dir);
    let mut table = open(&root).await;
    table.append(&upload(&table, "a").await, id(2)).await.unwrap();

    let other = open(&Root { mode: Mode::ReadOnly, ..root }).await;
    let [file] = &other.files().unwrap()[..] else { panic!("not one file") };
    assert_eq!(other.directory.read_records::<Word>(file).await.unwrap(), [Word("a".into())]);
    assert!(other.has_committed(id(2)).await.unwrap());
    assert!(!other.has_committed(id(3)).await.unwrap());
    assert!(!other.has_committed(TransactionId { writer: 8, ..id(2) }).await.unwrap());
}

#[tokio::test(flavor = "multi_thread")]
async fn only_the_first_of_two_writers_replaces_a_file() {
    let dir = tempfile::tempdir().unwrap();
    let root = writable_root(&dir);
    let mut first = open(&root).await;
    let input = upload(&first, "input").await;
    first.append(&input, id(1)).await.unwrap();
    let mut second = open(&root).await;

    let winner = upload(&first, "winner").await;
    assert!(first.replace_files(&input, &winner).await.unwrap());
    assert!(!second.replace_files(&input, &upload(&second, "loser").await).await.unwrap());
    assert_eq!(second.files().unwrap(), winner);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_uncommitted_file_becomes_too_old_to_commit_before_a_vacuum_deletes_it() {
    let dir = tempfile::tempdir().unwrap();
    let root = writable_root(&dir);
    let mut table = open(&root).await;
    let committed = upload(&table, "committed").await;
    table.append(&committed, id(1)).await.unwrap();
    let orphan = upload(&table, "orphan").await;

    root.clock.advance(Duration::from_hours(4));
    let refusal = table.append(&orphan, id(2)).await.unwrap_err();
    assert!(refusal.to_string().contains("too long ago"), "{refusal}");
    assert_eq!(table.clone().vacuum(root.clock.now_ms()).await.unwrap(), 0);

    root.clock.advance(Duration::from_hours(3));
    assert_eq!(table.clone().vacuum(root.clock.now_ms()).await.unwrap(), 1);
    let exists = |file: &DataFile| dir.path().join(table.directory.key_of(file)).exists();
    assert!(exists(&committed[0]) && !exists(&orphan[0]));
}

proptest! {
    /// No checksum covers the magic bytes, or the page indexes that the library writes and howdah never reads.
    #[test]
    fn a_flipped_bit_is_found_or_changes_no_row(at: prop::sample::Index, bit in 0..8u8) {
        let rows = [Word("a".into()), Word("b".into())];
        let file = records::encode(&rows)?.bytes;
        let at = at.index(file.len());
        let mut flipped = file.to_vec();
        flipped[at] ^= 1u8 << bit;
        let flipped = Bytes::from(flipped);
        prop_assert!(is_damaged(&flipped) || records::decode::<Word>(flipped)? == rows);
        prop_assert!(!is_damaged(&file) && is_damaged(&file.slice(..at)));
    }
}
