//! The source for `--logs`: local files that are found by glob patterns, and that may be rotated or deleted at any
//! time.

use std::sync::Arc;

use archive::disk::blocking;
use archive::{Error, ErrorKind};
use async_trait::async_trait;
use clock::Clock;
use parking_lot::Mutex;
use tokio::task::JoinHandle;

use super::glob::{Globs, absolute, stat_by_mtime};
use super::held::{HeldFiles, OpenFiles};
use super::listing::{Listing, Scan, Source};
use super::local::{LocalFile, open_listed, unreadable};
use super::watch::Watcher;
use crate::file::{Entry, SourceFile};

const UNWATCHED: &str = "not all directories can be watched, so a file that is created and deleted between two \
    listings may be missed; raise fs.inotify.max_user_watches and fs.inotify.max_user_instances, and reload";

pub(crate) struct RotatingSource {
    globs: Arc<Globs>,
    /// The files that are held open. It is `None` for a source that is only inspected, as by `verify`.
    held: Option<Arc<Mutex<HeldFiles>>>,
    watching: Mutex<Option<Watching>>,
}

/// A task that holds each new file as soon as it appears. It ends when this is dropped.
struct Watching {
    watcher: Arc<Watcher>,
    task: JoinHandle<()>,
}

impl RotatingSource {
    pub fn new(globs: Globs, open_files: Option<&OpenFiles>, clock: &Clock) -> Self {
        let held = open_files.map(|process| Arc::new(Mutex::new(HeldFiles::new(process, clock.clone()))));
        Self { globs: Arc::new(globs), held, watching: Mutex::default() }
    }

    /// Starts watching, unless that is under way. Returns `None` if the kernel refuses.
    fn watcher(&self, held: &Arc<Mutex<HeldFiles>>) -> Option<Arc<Watcher>> {
        let mut watching = self.watching.lock();
        if watching.as_ref().is_none_or(|watching| watching.task.is_finished()) {
            let watcher = Arc::new(Watcher::new().ok()?);
            let task = tokio::spawn(hold_new_files(watcher.clone(), self.globs.clone(), held.clone()));
            *watching = Some(Watching { watcher, task });
        }
        watching.as_ref().map(|watching| watching.watcher.clone())
    }
}

#[async_trait]
impl Source for RotatingSource {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        let globs = self.globs.clone();
        let held = self.held.clone();
        let watcher = held.as_ref().and_then(|held| self.watcher(held));
        let listed = blocking(move || {
            let found = globs.find("", watcher.as_deref());
            let mut listing = found.listing;
            if let Some(held) = held {
                held.lock().reconcile(&mut listing);
                if !found.is_all_watched {
                    listing.notices.push(UNWATCHED.to_owned());
                }
            }
            Ok(listing)
        });
        let listing = listed.await.map_err(|cause| Error::io("list logs", &cause))?;
        if listing.is_of_an_empty_source() {
            return Err(Error::new(ErrorKind::NotFound, "no file matches the patterns"));
        }
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let path = absolute(&entry.path);
        let id = entry.stat.id;
        let held = self.held.clone();
        let opened = blocking({
            let path = path.clone();
            move || {
                let held_file = held.and_then(|held| held.lock().file(id));
                let file = match held_file {
                    Some(file) => file,
                    None => Arc::new(open_listed(&path, id)?),
                };
                LocalFile::new(file, path, stat_by_mtime)
            }
        });
        Ok(Box::new(opened.await.map_err(|cause| unreadable(&path, &cause))?))
    }

    fn mark_archived(&self, entry: &Entry) {
        if let Some(held) = &self.held {
            held.lock().mark_archived(entry.stat);
        }
    }

    fn pause(&self) {
        *self.watching.lock() = None;
    }
}

impl Drop for RotatingSource {
    fn drop(&mut self) {
        if let Some(held) = &self.held {
            held.lock().hand_over();
        }
    }
}

impl Drop for Watching {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn hold_new_files(watcher: Arc<Watcher>, globs: Arc<Globs>, held: Arc<Mutex<HeldFiles>>) {
    while let Ok(paths) = watcher.new_paths().await {
        let watcher = watcher.clone();
        let globs = globs.clone();
        let held = held.clone();
        let holding = blocking(move || {
            for path in paths {
                let found = globs.find(&path, Some(&watcher));
                found.listing.entries.iter().for_each(|entry| held.lock().hold(entry));
            }
            Ok(())
        });
        holding.await.ok();
    }
}
