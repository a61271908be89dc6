//! Reports new names in directories as they appear, through inotify.
//!
//! A container that fails at its start may be created, aggregated and deleted between two listings. Only a source
//! that hears of its files at once can open them in time.

use std::collections::HashMap;
use std::io;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;

use parking_lot::Mutex;
use rustix::fs::inotify::{self, CreateFlags, ReadFlags, WatchFlags};
use rustix::io::Errno;
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

use crate::paths::path_in;

const WATCHES_SETTING: &str = "/proc/sys/fs/inotify/max_user_watches";
/// The default of kernels before 5.11.
const USUAL_MAX_WATCHES: usize = 8192;
const BUFFER_LEN: usize = 16 * 1024;

pub(super) struct Watcher {
    inotify: AsyncFd<OwnedFd>,
    /// The path of each watched directory, by its watch descriptor.
    directories: Mutex<HashMap<i32, String>>,
    max_directories: usize,
}

impl Watcher {
    pub fn new() -> io::Result<Self> {
        let inotify = inotify::init(CreateFlags::CLOEXEC | CreateFlags::NONBLOCK)?;
        #[expect(unsafe_code, reason = "tokio has no safe way to wait for an arbitrary descriptor")]
        // SAFETY: An `OwnedFd` stays open and the same until it is dropped, and nothing here takes it out.
        let inotify = unsafe { AsyncFd::register_with_interest(inotify, Interest::READABLE) }?;
        let setting = std::fs::read_to_string(WATCHES_SETTING).ok().and_then(|text| text.trim().parse().ok());
        Ok(Self {
            inotify,
            directories: Mutex::default(),
            // The user's other programs need watches too.
            max_directories: setting.unwrap_or(USUAL_MAX_WATCHES) / 4 * 3,
        })
    }

    /// Watches the directory at `path`, whose new names will be reported as lying in `dir`. Returns false if the limit
    /// on watches is reached.
    pub fn watch(&self, path: &Path, dir: &str) -> bool {
        let mut directories = self.directories.lock();
        if directories.len() >= self.max_directories {
            return false;
        }
        let flags = WatchFlags::CREATE | WatchFlags::MOVED_TO | WatchFlags::ONLYDIR;
        match inotify::add_watch(&self.inotify, path, flags) {
            Ok(descriptor) => {
                dir.clone_into(directories.entry(descriptor).or_default());
                true
            }
            // The listing reports any other error, since it cannot read the directory either.
            Err(cause) => cause != Errno::NOSPC,
        }
    }

    /// Waits for events, and returns the paths that have appeared. There may be none.
    pub async fn new_paths(&self) -> io::Result<Vec<String>> {
        self.inotify.async_io(Interest::READABLE, |_| self.read_events()).await
    }

    fn read_events(&self) -> io::Result<Vec<String>> {
        let mut buffer = [MaybeUninit::uninit(); BUFFER_LEN];
        let mut reader = inotify::Reader::new(&self.inotify, &mut buffer);
        let mut directories = self.directories.lock();
        let mut paths = Vec::new();
        loop {
            let event = reader.next()?;
            if event.events().contains(ReadFlags::QUEUE_OVERFLOW) {
                // The overflow may have dropped the events of deleted directories, so all watches are removed. The next
                // listing watches the directories that still exist.
                for (descriptor, _) in directories.drain() {
                    inotify::remove_watch(&self.inotify, descriptor).ok();
                }
            } else if event.events().contains(ReadFlags::IGNORED) {
                directories.remove(&event.wd());
            } else if let Some(dir) = directories.get(&event.wd())
                && let Some(name) = event.file_name().and_then(|name| name.to_str().ok())
            {
                paths.push(path_in(dir, name));
            }
            if reader.is_buffer_empty() {
                return Ok(paths);
            }
        }
    }
}
