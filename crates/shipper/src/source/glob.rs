//! Finds the local files that match glob patterns, and the rotations of those files.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use archive::{Error, ErrorKind, Location};
use glob::Pattern;

use super::listing::{Listing, symlink_refused};
use super::local::{file_id, names_in, unreadable};
use super::watch::Watcher;
use crate::file::{Entry, EntryKind, FileStat};
use crate::paths::path_in;

const ANY_DEPTH: &str = "**";
static EVERYTHING: LazyLock<[Pattern; 1]> = LazyLock::new(|| [Pattern::new(ANY_DEPTH).expect("it is valid")]);

/// The patterns of `--logs`. Every path in this module is an absolute path without its first slash.
pub(crate) struct Globs {
    globs: Vec<Glob>,
    /// The destination, if it is local. Walks leave it out, or the copies would be copied again.
    archive: Option<PathBuf>,
}

struct Glob {
    /// The part before the first wildcard. Symbolic links in it are followed, because the user named them.
    dir: String,
    /// One pattern for each level below `dir`.
    parts: Vec<Pattern>,
}

/// What a walk has found.
pub(super) struct Found {
    pub listing: Listing,
    pub is_all_watched: bool,
}

struct Walk<'a> {
    archive: Option<&'a Path>,
    /// The walk goes straight to this path and looks only at what is at or below it.
    only_below: &'a str,
    watcher: Option<&'a Watcher>,
    found: Found,
}

impl Globs {
    pub fn new(patterns: &[String], destination: &Location) -> Result<Self, Error> {
        let archive = match destination {
            Location::Local(path) => Some(path.clone()),
            _ => None,
        };
        let globs = patterns.iter().map(|pattern| Glob::parse(pattern)).collect::<Result<_, _>>()?;
        Ok(Self { globs, archive })
    }

    /// Returns the matching files at or below the path `only_below`, which is empty for all files. Each directory that
    /// is read is added to `watcher`.
    pub(super) fn find(&self, only_below: &str, watcher: Option<&Watcher>) -> Found {
        let found = Found { listing: Listing::default(), is_all_watched: true };
        let mut walk = Walk { archive: self.archive.as_deref(), only_below, watcher, found };
        for glob in self.globs.iter().filter(|glob| only_below.is_empty() || next_name(&glob.dir, only_below).is_some())
        {
            walk.enter(&glob.dir, &glob.parts);
        }
        // Patterns may overlap. A file that one pattern matches and another sees as a rotation counts as matched.
        let entries = &mut walk.found.listing.entries;
        entries.sort_by_key(|entry| entry.kind != EntryKind::Requested);
        let mut listed = HashSet::new();
        entries.retain(|entry| listed.insert(entry.stat.id));
        walk.found
    }
}

impl Walk<'_> {
    /// Matches the names in `dir` against the first of `parts`.
    fn enter(&mut self, dir: &str, parts: &[Pattern]) {
        let Some((part, deeper)) = parts.split_first() else { return };
        if self.archive.is_some_and(|archive| absolute(dir).starts_with(archive)) {
            return;
        }
        if part.as_str() == ANY_DEPTH {
            self.enter(dir, deeper);
        }
        for name in self.names(dir) {
            if part.as_str() == ANY_DEPTH || part.matches(&name) {
                self.visit(dir, &name, parts, EntryKind::Requested);
            } else if deeper.is_empty() && names_before_rotation(&name).any(|earlier| part.matches(earlier)) {
                self.visit(dir, &name, parts, EntryKind::Rotated);
            }
        }
    }

    fn names(&mut self, dir: &str) -> Vec<String> {
        if let Some(name) = next_name(dir, self.only_below) {
            return vec![name.to_owned()];
        }
        let path = absolute(dir);
        // The directory is watched before it is read, so that a new name is seen by at least one of the two.
        self.found.is_all_watched &= self.watcher.is_some_and(|watcher| watcher.watch(&path, dir));
        names_in(&path, dir, &mut self.found.listing).unwrap_or_else(|cause| {
            self.report(dir.to_owned(), &cause);
            Vec::new()
        })
    }

    /// Handles a name that the first of `parts` has matched: lists a file, enters a directory, or checks a link.
    fn visit(&mut self, dir: &str, name: &str, parts: &[Pattern], kind: EntryKind) {
        let path = path_in(dir, name);
        let child = absolute(&path);
        let metadata = match child.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(cause) => return self.report(path, &cause),
        };
        let is_last = parts.len() == 1;
        let is_requested = kind == EntryKind::Requested;
        if metadata.is_file() && is_last {
            self.found.listing.entries.push(Entry { path, stat: stat_by_mtime(&metadata), kind });
        } else if metadata.is_dir() && is_requested {
            let below = match parts {
                [_] => &*EVERYTHING,
                [first, deeper @ ..] if first.as_str() != ANY_DEPTH => deeper,
                _ => parts,
            };
            self.enter(&path, below);
        } else if metadata.is_symlink() && is_requested && (is_last || child.is_dir()) {
            match target_beside(&child) {
                // The target matches the pattern too, so the walk reaches it anyway.
                Some((target, _)) if parts[0].matches(&target) => {}
                Some((target, owner)) if [owner, 0].contains(&metadata.uid()) => {
                    self.visit(dir, &target, parts, kind);
                }
                _ => self.found.listing.problems.push((path, symlink_refused(child.display()))),
            }
        }
    }

    /// Adds a problem to the listing. A missing file is no problem, because logs come and go all the time.
    fn report(&mut self, path: String, cause: &io::Error) {
        if cause.kind() != io::ErrorKind::NotFound {
            let error = unreadable(&absolute(&path), cause);
            self.found.listing.problems.push((path, error));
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
        let fixed_len = names.iter().position(|name| name.contains(['*', '?', '['])).unwrap_or(names.len() - 1);
        let parts = names[fixed_len..].iter().map(|name| Pattern::new(name).map_err(|cause| refuse(&cause.msg)));
        Ok(Self { dir: names[..fixed_len].join("/"), parts: parts.collect::<Result<_, _>>()? })
    }
}

/// Whether the part of `pattern` before its first wildcard does not exist.
pub(crate) fn has_missing_root(pattern: &str) -> bool {
    Glob::parse(pattern).is_ok_and(|glob| !absolute(&glob.dir).exists())
}

/// Returns the names that `name` may have had before a rotation added an ending such as `.1` or `-20260101.gz`.
fn names_before_rotation(name: &str) -> impl Iterator<Item = &str> {
    let separators = name.match_indices(['.', '-', '_']).map(|(at, _)| at);
    separators.filter(|at| name[at + 1..].starts_with(|c: char| c.is_ascii_digit())).map(|at| &name[..at])
}

/// The name and the owner of a link's target, if that lies in the same directory, as with `current.log`.
///
/// Such a link is followed if root or that owner made it. They could as well have given the target a matching name,
/// so the link leads a privileged shipper to nothing new.
fn target_beside(link: &Path) -> Option<(String, u32)> {
    let target = link.canonicalize().ok()?;
    if target.parent()? != link.parent()?.canonicalize().ok()? {
        return None;
    }
    Some((target.file_name()?.to_str()?.to_owned(), target.symlink_metadata().ok()?.uid()))
}

/// If `only_below` lies below `dir`, returns the name in `dir` that leads to it.
fn next_name<'a>(dir: &str, only_below: &'a str) -> Option<&'a str> {
    let below = if dir.is_empty() { only_below } else { only_below.strip_prefix(dir)?.strip_prefix('/')? };
    below.split('/').next().filter(|name| !name.is_empty())
}

pub(super) fn absolute(path: &str) -> PathBuf {
    Path::new("/").join(path)
}

/// Describes a file by its modification time. The inode's change time would not do, because a rotation renames every
/// file without changing its content.
pub(super) fn stat_by_mtime(metadata: &Metadata) -> FileStat {
    let changed_ns = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
    FileStat { id: file_id(metadata), changed_ns, len: metadata.len() }
}
