//! YARN's aggregated logs: which files are shipped, and what listing them costs.

use std::collections::BTreeMap;
use std::fs;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use archive::{Error, ErrorKind, Location};
use async_trait::async_trait;
use clock::Clock;

use super::Rig;
use crate::file::{Entry, EntryKind, FileId, FileStat, SourceFile};
use crate::paths::split;
use crate::source::{AggregatedSource, DirectoryListing, Listing, Scan, Source, Tree};
use crate::{Condition, Depth, Origin};

const OLDER: &str = "ann/logs/application_1_0001";
const BUCKETED: &str = "bob/bucket-logs-ifile/0002/application_1_10002";
const CYCLE: Duration = Duration::from_secs(5);

fn rig() -> Rig {
    Rig::new(|source| Origin::Aggregated(Location::Local(source)))
}

#[tokio::test]
async fn the_archive_ends_with_the_finished_files_of_both_layouts() {
    let rig = rig();
    let mut mirror = rig.start("node");
    let [tfile, ifile] = [format!("{OLDER}/host_1"), format!("{BUCKETED}/host_1")];
    rig.append(&format!("{tfile}.tmp"), b"tfile");
    rig.append(&ifile, b"first roll");
    rig.append(&format!("{ifile}-checksum"), b"0");
    rig.append("aBcD1234.permission_check", b"");
    assert!(mirror.ship_once().await.is_complete());
    assert!(rig.archived().keys().eq([&ifile]));
    assert_eq!(rig.findings(Depth::Recorded).await, [format!("{tfile}.tmp: YARN is still writing it")]);

    rig.rename(&format!("{tfile}.tmp"), &tfile);
    rig.append(&ifile, b", second roll");
    assert!(mirror.ship_once().await.is_complete());
    assert_eq!(rig.archived(), [(tfile, b"tfile".to_vec()), (ifile, b"first roll, second roll".to_vec())].into());
    assert_eq!(rig.findings(Depth::EveryByte).await, [""; 0]);
    assert_eq!(mirror.ship_once().await.condition, Condition::Shipping);
}

#[tokio::test]
async fn an_archived_file_that_is_deleted_from_the_archive_is_listed_and_sent_again() {
    let mut rig = rig();
    let mut mirror = rig.start("node");
    rig.append(&format!("{OLDER}/host_1"), b"logs");
    for _ in 0..3 {
        rig.cycle(&mut mirror, 5).await;
    }
    fs::remove_dir_all(rig.path("archive/ann")).unwrap();
    assert!(mirror.drain(tokio::time::Instant::now() + Duration::from_mins(1), true).await.is_complete());
    assert_eq!(rig.contents(), ["logs"]);
}

#[tokio::test]
async fn a_finished_file_replaces_the_abandoned_one_in_the_archive() {
    let mut rig = rig();
    let key = format!("{OLDER}/host_1");
    fs::create_dir_all(rig.path("archive").join(OLDER)).unwrap();
    fs::write(rig.path("archive").join(format!("{key}.tmp")), "the st").unwrap();
    rig.append(&key, b"the start and the end");
    rig.cycle(&mut rig.start("node"), 5).await;
    assert!(rig.archived().keys().eq([&key]));
}

/// Directories in memory that count their listings. As in HDFS, only a new name changes a directory's time.
#[derive(Clone, Default)]
struct Namespace {
    /// The names in each directory, and when each last changed.
    directories: Arc<Mutex<BTreeMap<String, BTreeMap<String, SystemTime>>>>,
    listings: Arc<AtomicUsize>,
}

impl Namespace {
    fn create(&self, path: &str, time: SystemTime) {
        let (dir, name) = split(path);
        if !dir.is_empty() && !self.directories.lock().unwrap().contains_key(dir) {
            self.create(dir, time);
        }
        let mut directories = self.directories.lock().unwrap();
        directories.entry(dir.to_owned()).or_default().insert(name.to_owned(), time);
        if !name.starts_with("host") {
            directories.entry(path.to_owned()).or_default();
        }
        let (above, dir_name) = split(dir);
        if let Some(changed) = directories.get_mut(above).and_then(|names| names.get_mut(dir_name)) {
            *changed = time;
        }
    }
}

#[async_trait]
impl Tree for Namespace {
    async fn list_directory(&self, dir: &str) -> Result<DirectoryListing, Error> {
        self.listings.fetch_add(1, Ordering::Relaxed);
        if dir == "closed" {
            return Err(Error::new(ErrorKind::Denied, "cannot list closed"));
        }
        let mut contents = DirectoryListing::default();
        for (name, time) in &self.directories.lock().unwrap()[dir] {
            let path = format!("{dir}/{name}").trim_start_matches('/').to_owned();
            let changed_ns = time.duration_since(UNIX_EPOCH).unwrap().as_nanos() as i64;
            let stat = FileStat { id: FileId(1), changed_ns, len: 1 };
            if name.starts_with("host") {
                contents.files.entries.push(Entry { path, stat, kind: EntryKind::Requested });
            } else {
                contents.subdirectories.push((path, stat));
            }
        }
        Ok(contents)
    }
}

#[async_trait]
impl Source for Namespace {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        unreachable!("a tree of aggregated logs is listed by directory")
    }

    async fn open(&self, _: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        unreachable!("these tests only list")
    }
}

/// Lists as a mirror does whose every transfer succeeds, and returns the paths.
async fn ship(source: &AggregatedSource<Namespace>, scan: Scan, now: SystemTime) -> Vec<String> {
    let entries = source.list_at(scan, now).await.unwrap().entries;
    entries.iter().for_each(|entry| source.mark_archived(entry));
    entries.into_iter().map(|entry| entry.path).collect()
}

#[tokio::test]
async fn a_cycle_lists_few_of_a_hundred_thousand_applications_and_misses_no_new_file() {
    const APPLICATIONS: u32 = 100_000;
    const CYCLES: usize = 24;
    let directory = |number: u32| match number % 2 {
        0 => format!("ann/logs/application_1_{number:04}"),
        _ => format!("bob/bucket-logs-tfile/{:04}/application_1_{number:04}", number % 10_000),
    };
    // One application has ended every 26 s for 30 days.
    let namespace = Namespace::default();
    let mut now = SystemTime::now();
    for number in 0..APPLICATIONS {
        let ended = now - Duration::from_secs(26) * (APPLICATIONS - number);
        namespace.create(&format!("{}/host_1", directory(number)), ended);
    }
    let running = directory(APPLICATIONS + 1);
    namespace.create(&running, now - Duration::from_mins(10));
    let source = AggregatedSource::new(namespace.clone(), Clock::system());
    assert_eq!(ship(&source, Scan::Quick, now).await.len(), APPLICATIONS as usize);

    let new_files =
        [running, directory(APPLICATIONS + 2), directory(APPLICATIONS + 3)].map(|dir| format!("{dir}/host_2"));
    new_files.iter().for_each(|path| namespace.create(path, now));
    namespace.listings.store(0, Ordering::Relaxed);
    let mut listed = Vec::new();
    for _ in 0..CYCLES {
        now += CYCLE;
        listed.extend(ship(&source, Scan::Quick, now).await);
    }
    assert!(new_files.iter().all(|path| listed.contains(path)), "{listed:?}");
    let listings = namespace.listings.swap(0, Ordering::Relaxed);
    assert!(listings < 20 * CYCLES && listed.len() < 20 * CYCLES, "{listings} listings of {} files", listed.len());

    // A NodeManager comes back after weeks. Only its application's directory shows that.
    let late = format!("{}/host_3", directory(7));
    namespace.create(&late, now);
    assert!(ship(&source, Scan::Full, now).await.contains(&late));
    assert!(namespace.listings.load(Ordering::Relaxed) < APPLICATIONS as usize / 10);
}

#[tokio::test]
async fn a_temporary_file_is_shipped_once_it_is_abandoned() {
    let namespace = Namespace::default();
    let start = SystemTime::now();
    let temporary = format!("{OLDER}/host_1.tmp");
    namespace.create(&temporary, start);
    let source = AggregatedSource::new(namespace, Clock::system());
    let young = source.list_at(Scan::Quick, start + Duration::from_mins(59)).await.unwrap();
    assert!(young.entries.is_empty() && young.unfinished == [temporary.clone()]);
    assert_eq!(ship(&source, Scan::Quick, start + Duration::from_mins(66)).await, [temporary]);
}

#[tokio::test]
async fn an_unreadable_directory_is_named_in_every_listing_and_hides_no_other() {
    let namespace = Namespace::default();
    let now = SystemTime::now();
    namespace.create("closed", now);
    namespace.create(&format!("{OLDER}/host_1"), now);
    let source = AggregatedSource::new(namespace, Clock::system());
    for _ in 0..2 {
        let Listing { entries, problems, .. } = source.list_at(Scan::Quick, now).await.unwrap();
        assert_eq!((entries.len(), problems.len()), (1, 1));
        assert!(problems[0].1.to_string().contains("the NodeManagers' group"));
    }
}
