//! Finding local files by glob patterns, with their rotations.

use std::collections::HashSet;
use std::fs::Metadata;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use archive::{Error, ErrorKind, Location};
use glob::Pattern;

use super::local::{file_id, names_in, unreadable};
use super::watch::Watcher;
use super::{Entry, Listing, Stamp, Standing, is_a_link, path_in};

const ANY_DEPTH: &str = "**";
static EVERYTHING: LazyLock<[Pattern; 1]> = LazyLock::new(|| [Pattern::new(ANY_DEPTH).expect("it is valid")]);

/// The patterns of `--logs`. All paths here are absolute ones without their first slash.
pub(super) struct Globs {
    globs: Vec<Glob>,
    /// Left out of every walk, or copies would be copied again.
    archive: Option<PathBuf>,
}

struct Glob {
    /// The part before the first wildcard. Links in it are the user's own, and are followed.
    dir: String,
    parts: Vec<Pattern>,
}

/// What a walk has found.
pub(super) struct Found {
    pub listing: Listing,
    pub is_all_watched: bool,
}

struct Walk<'a> {
    archive: Option<&'a Path>,
    /// The walk goes straight to this path, and takes in all below it.
    goal: &'a str,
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

    /// The matching files at or below `goal`, which is empty for all. Each directory that is read is watched.
    pub fn find(&self, goal: &str, watcher: Option<&Watcher>) -> Found {
        let found = Found { listing: Listing::default(), is_all_watched: true };
        let mut walk = Walk { archive: self.archive.as_deref(), goal, watcher, found };
        for glob in self.globs.iter().filter(|glob| goal.is_empty() || next_name(&glob.dir, goal).is_some()) {
            walk.enter(&glob.dir, &glob.parts);
        }
        // Patterns may overlap, and one may want what another sees only as a rotation.
        let entries = &mut walk.found.listing.entries;
        entries.sort_by_key(|entry| entry.standing != Standing::Wanted);
        let mut listed = HashSet::new();
        entries.retain(|entry| listed.insert(entry.stamp.id));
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
                self.visit(dir, &name, parts, Standing::Wanted);
            } else if deeper.is_empty() && names_before_rotation(&name).any(|earlier| part.matches(earlier)) {
                self.visit(dir, &name, parts, Standing::Rotated);
            }
        }
    }

    fn names(&mut self, dir: &str) -> Vec<String> {
        if let Some(name) = next_name(dir, self.goal) {
            return vec![name.to_owned()];
        }
        let path = absolute(dir);
        // The watch comes first, so that no name can appear unseen by both.
        self.found.is_all_watched &= self.watcher.is_some_and(|watcher| watcher.watch(&path, dir));
        names_in(&path, dir, &mut self.found.listing).unwrap_or_else(|cause| {
            self.report(dir.to_owned(), &cause);
            Vec::new()
        })
    }

    /// Takes in a name that the first of `parts` has matched.
    fn visit(&mut self, dir: &str, name: &str, parts: &[Pattern], standing: Standing) {
        let path = path_in(dir, name);
        let child = absolute(&path);
        let metadata = match child.symlink_metadata() {
            Ok(metadata) => metadata,
            Err(cause) => return self.report(path, &cause),
        };
        let is_last = parts.len() == 1;
        let is_wanted = standing == Standing::Wanted;
        if metadata.is_file() && is_last {
            self.found.listing.entries.push(Entry { path, stamp: stamp(&metadata), standing });
        } else if metadata.is_dir() && is_wanted {
            let below = match parts {
                [_] => &*EVERYTHING,
                [first, deeper @ ..] if first.as_str() != ANY_DEPTH => deeper,
                _ => parts,
            };
            self.enter(&path, below);
        } else if metadata.is_symlink() && is_wanted && (is_last || child.is_dir()) {
            match target_beside(&child) {
                // The walk comes to that name by itself.
                Some((target, _)) if parts[0].matches(&target) => {}
                Some((target, owner)) if [owner, 0].contains(&metadata.uid()) => {
                    self.visit(dir, &target, parts, standing);
                }
                _ => self.found.listing.problems.push((path, is_a_link(child.display()))),
            }
        }
    }

    /// Logs come and go all the time, so a missing one is no problem.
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

/// The name in `dir` through which the way to `goal` leads, if `goal` lies below `dir`.
fn next_name<'a>(dir: &str, goal: &'a str) -> Option<&'a str> {
    let below = if dir.is_empty() { goal } else { goal.strip_prefix(dir)?.strip_prefix('/')? };
    below.split('/').next().filter(|name| !name.is_empty())
}

pub(super) fn absolute(path: &str) -> PathBuf {
    Path::new("/").join(path)
}

/// By the time of the last write, since a rotation renames every file and changes none.
pub(super) fn stamp(metadata: &Metadata) -> Stamp {
    let changed_ns = metadata.mtime().saturating_mul(1_000_000_000).saturating_add(metadata.mtime_nsec());
    Stamp { id: file_id(metadata), changed_ns, len: metadata.len() }
}
