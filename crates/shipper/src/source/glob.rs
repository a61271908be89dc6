//! Local files chosen by glob patterns, with their rotations.
//!
//! These logs are shipped minutes apart, and a rotation or YARN may delete one in between. So the
//! source holds recently written files open, and lists them even after their names are gone.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use archive::disk::blocking;
use archive::{Error, ErrorKind, Location};
use async_trait::async_trait;
use glob::Pattern;

use super::local::{LocalFile, file_id, names_in, open_listed, unreadable};
use super::{Entry, FileId, Listing, Scan, Source, SourceFile, Stamp, Standing, is_a_link, path_in};

/// Half of the usual limit on a process's open files.
const MAX_HELD: usize = 500;
const HOLD_WHILE_WRITTEN_WITHIN: Duration = Duration::from_hours(1);
/// A daemon may go on writing to a renamed log until it is told to reopen.
const LAST_WRITES_WITHIN: Duration = Duration::from_mins(1);

const ANY_DEPTH: &str = "**";
static EVERYTHING: LazyLock<[Pattern; 1]> = LazyLock::new(|| [Pattern::new(ANY_DEPTH).expect("it is valid")]);

/// The logs that a process holds open. They outlive a mirror, so that a reload loses no deleted file.
#[derive(Clone, Default)]
pub struct OpenFiles(Arc<Mutex<HashMap<FileId, Held>>>);

#[derive(Clone)]
pub(super) struct GlobSource(Arc<Inner>);

struct Inner {
    globs: Vec<Glob>,
    /// Left out of every walk, or copies would be copied again.
    archive: Option<PathBuf>,
    held: OpenFiles,
}

struct Glob {
    /// The part before the first wildcard. Links in it are the user's own, and are followed.
    dir: String,
    parts: Vec<Pattern>,
}

struct Held {
    file: Arc<File>,
    path: String,
}

impl GlobSource {
    pub fn new(patterns: &[String], destination: &Location, held: &OpenFiles) -> Result<Self, Error> {
        let archive = match destination {
            Location::Local(path) => Some(path.clone()),
            _ => None,
        };
        let globs = patterns.iter().map(|pattern| Glob::parse(pattern)).collect::<Result<_, _>>()?;
        let inner = Inner { globs, archive, held: held.clone() };
        // A file that still has its name is held again only if these patterns ask for it.
        inner.held().retain(|id, held| !absolute(&held.path).metadata().is_ok_and(|named| file_id(&named) == *id));
        Ok(Self(Arc::new(inner)))
    }
}

#[async_trait]
impl Source for GlobSource {
    async fn list(&self, _: Scan) -> Result<Listing, Error> {
        let inner = self.0.clone();
        let listing = blocking(move || Ok(inner.list())).await.map_err(|cause| Error::io("list logs", &cause))?;
        if listing.entries.is_empty() && listing.problems.is_empty() {
            return Err(Error::new(ErrorKind::NotFound, "no file matches the patterns"));
        }
        Ok(listing)
    }

    async fn open(&self, entry: &Entry) -> Result<Box<dyn SourceFile>, Error> {
        let (path, id) = (absolute(&entry.path), entry.stamp.id);
        let held = self.0.held().get(&id).map(|held| held.file.clone());
        let opened = blocking({
            let path = path.clone();
            move || LocalFile::new(held.map_or_else(|| open_listed(&path, id).map(Arc::new), Ok)?, path, stamp)
        });
        Ok(Box::new(opened.await.map_err(|cause| unreadable(&path, &cause))?))
    }

    fn is_archived(&self, entry: &Entry) {
        let patience =
            if entry.standing == Standing::Departed { LAST_WRITES_WITHIN } else { HOLD_WHILE_WRITTEN_WITHIN };
        if !is_written_within(entry.stamp, patience) {
            self.0.held().remove(&entry.stamp.id);
        }
    }
}

impl Inner {
    fn held(&self) -> MutexGuard<'_, HashMap<FileId, Held>> {
        self.held.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn list(&self) -> Listing {
        let mut listing = Listing::default();
        for glob in &self.globs {
            self.walk(&glob.dir, &glob.parts, &mut listing);
        }
        // Patterns may overlap, and one may want what another sees only as a rotation.
        listing.entries.sort_by_key(|entry| entry.standing != Standing::Wanted);
        let mut listed = HashSet::new();
        listing.entries.retain(|entry| listed.insert(entry.stamp.id));

        let mut held = self.held();
        for entry in &listing.entries {
            if let Some(known) = held.get_mut(&entry.stamp.id) {
                known.path.clone_from(&entry.path);
            } else if held.len() < MAX_HELD
                && is_written_within(entry.stamp, HOLD_WHILE_WRITTEN_WITHIN)
                && let Ok(file) = open_listed(&absolute(&entry.path), entry.stamp.id)
            {
                held.insert(entry.stamp.id, Held { file: Arc::new(file), path: entry.path.clone() });
            }
        }
        for (_, Held { file, path }) in held.iter().filter(|(id, _)| !listed.contains(id)) {
            let departed =
                |metadata| Entry { path: path.clone(), stamp: stamp(&metadata), standing: Standing::Departed };
            listing.entries.extend(file.metadata().map(departed));
        }
        listing
    }

    fn walk(&self, dir: &str, parts: &[Pattern], listing: &mut Listing) {
        let (Some((part, deeper)), path) = (parts.split_first(), absolute(dir)) else { return };
        if self.archive.as_ref().is_some_and(|archive| path.starts_with(archive)) {
            return;
        }
        let is_any_depth = part.as_str() == ANY_DEPTH;
        if is_any_depth {
            self.walk(dir, deeper, listing);
        }
        let names = match names_in(&path, dir, listing) {
            Ok(names) => names,
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => return,
            Err(cause) => return listing.problems.push((dir.to_owned(), unreadable(&path, &cause))),
        };
        for name in names {
            let is_wanted = is_any_depth || part.matches(&name);
            let is_last = deeper.is_empty();
            if !(is_wanted || (is_last && names_before_rotation(&name).any(|earlier| part.matches(earlier)))) {
                continue;
            }
            let (child, relative) = (path.join(&name), path_in(dir, &name));
            match child.symlink_metadata() {
                Ok(metadata) if metadata.is_dir() && is_wanted => {
                    let below = if is_last {
                        &*EVERYTHING
                    } else if is_any_depth {
                        parts
                    } else {
                        deeper
                    };
                    self.walk(&relative, below, listing);
                }
                Ok(metadata) if is_last && metadata.is_file() => {
                    let standing = if is_wanted { Standing::Wanted } else { Standing::Rotated };
                    listing.entries.push(Entry { path: relative, stamp: stamp(&metadata), standing });
                }
                Ok(metadata)
                    if metadata.is_symlink() && is_wanted && (is_last || child.is_dir()) && !points_beside(&child) =>
                {
                    listing.problems.push((relative, is_a_link(child.display())));
                }
                Err(cause) if cause.kind() != io::ErrorKind::NotFound => {
                    listing.problems.push((relative, unreadable(&child, &cause)));
                }
                _ => {}
            }
        }
    }
}

impl Glob {
    fn parse(pattern: &str) -> Result<Self, Error> {
        let refuse = |cause: &dyn std::fmt::Display| {
            Error::new(
                ErrorKind::Refused,
                format!("cannot use --logs {pattern}: {cause}; write it like '/var/log/hadoop/*.log'"),
            )
        };
        let mut names: Vec<&str> = pattern.split('/').filter(|name| !matches!(*name, "" | ".")).collect();
        if !pattern.starts_with('/') || names.contains(&"..") {
            return Err(refuse(&"it is not a plain absolute path"));
        }
        if pattern.ends_with('/') || Path::new(pattern).is_dir() {
            names.push(ANY_DEPTH);
        }
        if names.ends_with(&[ANY_DEPTH, "*"]) {
            names.pop();
        }
        let fixed = names.iter().position(|name| name.contains(['*', '?', '['])).unwrap_or(names.len() - 1);
        let parts = names[fixed..].iter().map(|name| Pattern::new(name).map_err(|cause| refuse(&cause.msg)));
        Ok(Self { dir: names[..fixed].join("/"), parts: parts.collect::<Result<_, _>>()? })
    }
}

/// Those of `patterns` whose part before the first wildcard does not exist.
pub(super) fn rootless(patterns: &[String]) -> impl Iterator<Item = &String> {
    patterns.iter().filter(|pattern| Glob::parse(pattern).is_ok_and(|glob| !absolute(&glob.dir).exists()))
}

/// What `name` may have been before it got an ending such as `.1` or `-20260101.gz`.
fn names_before_rotation(name: &str) -> impl Iterator<Item = &str> {
    let separators = name.match_indices(['.', '-', '_']).map(|(at, _)| at);
    separators.filter(|at| name[at + 1..].starts_with(|c: char| c.is_ascii_digit())).map(|at| &name[..at])
}

/// A link such as `current.log`, which is just another name for a file of the same directory.
fn points_beside(link: &Path) -> bool {
    let target_dir = link.canonicalize().ok().and_then(|target| Some(target.parent()?.to_owned()));
    target_dir.is_some() && target_dir == link.parent().and_then(|dir| dir.canonicalize().ok())
}

fn absolute(path: &str) -> PathBuf {
    Path::new("/").join(path)
}

/// By the time of the last write, since a rotation renames every file and changes none.
fn stamp(metadata: &Metadata) -> Stamp {
    let changed_ns = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
    Stamp { id: file_id(metadata), changed_ns, len: metadata.len() }
}

fn is_written_within(stamp: Stamp, span: Duration) -> bool {
    stamp.changed().elapsed().map_or(true, |age| age < span)
}
