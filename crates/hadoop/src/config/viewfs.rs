//! Resolves `viewfs://` addresses through the mount table, as Hadoop's `InodeTree` does.

use regex::Regex;

use super::error::{ConfigError, MountError};
use super::settings::{Config, split_url};

const SCHEME: &str = "viewfs";
const TABLES: &str = "fs.viewfs.mounttable";
const DEFAULT_TABLE: &str = "default";
/// A link may lead into another mount table. More steps than this are taken for a circle.
const MAX_STEPS: usize = 8;

/// One setting of a mount table.
struct Link<'a> {
    key: &'a str,
    target: &'a str,
    kind: LinkKind<'a>,
}

enum LinkKind<'a> {
    /// `link.<mount point>`
    Single(Vec<&'a str>),
    /// `linkMerge.<mount point>` or `linkNfly.<settings>.<mount point>`, which have several targets.
    Multiple(Vec<&'a str>),
    /// `linkRegex.[<settings>#.]<pattern>`
    Regex(&'a str),
    /// `linkFallback` or `linkMergeSlash`, which takes every path that no other link covers.
    Root,
}

impl Config {
    /// Returns the URL that a `viewfs://` address stands for. Any other URL is returned as it is.
    pub fn resolve_viewfs(&self, url: &str) -> Result<String, ConfigError> {
        let failed = |cause| ConfigError::Mount { url: url.to_owned(), cause };
        let mut resolved = url.to_owned();
        for _ in 0..MAX_STEPS {
            let Some((authority, path)) = split_url(&resolved, SCHEME) else { return Ok(resolved) };
            let table = self.table_name(authority)?;
            let links = self.links(table)?;
            resolved = follow(table, &links, &components(path)).map_err(failed)?;
        }
        Err(failed(MountError::Circular))
    }

    /// Returns the name of the mount table for the authority of a `viewfs://` address.
    fn table_name<'a>(&'a self, authority: &'a str) -> Result<&'a str, ConfigError> {
        let named = if authority.is_empty() { self.default_authority(SCHEME)? } else { Some(authority) };
        let Some(name) = named else {
            return Ok(self.get(&format!("{TABLES}.default.name.key"))?.unwrap_or(DEFAULT_TABLE));
        };
        let ignores_port = self.get("fs.viewfs.ignore.port.in.mount.table.name")?;
        Ok(match name.rsplit_once(':') {
            Some((host, _)) if ignores_port.is_some_and(|value| value.eq_ignore_ascii_case("true")) => host,
            _ => name,
        })
    }

    /// Returns the links of one table, in the order of their keys.
    fn links(&self, table: &str) -> Result<Vec<Link<'_>>, ConfigError> {
        let prefix = format!("{TABLES}.{table}.");
        let mut links = Vec::new();
        for key in self.keys() {
            if let Some(kind) = key.strip_prefix(&prefix).and_then(LinkKind::parse) {
                links.push(Link { key, target: self.get(key)?.unwrap_or_default(), kind });
            }
        }
        links.sort_by_key(|link| link.key);
        Ok(links)
    }
}

impl<'a> LinkKind<'a> {
    /// Parses a key without its table's prefix. Returns `None` for a setting that is not a link, such as `homedir`.
    fn parse(name: &'a str) -> Option<Self> {
        let (kind, rest) = name.split_once('.').unwrap_or((name, ""));
        Some(match kind {
            "link" => Self::Single(components(rest)),
            "linkMerge" => Self::Multiple(components(rest)),
            "linkNfly" => Self::Multiple(components(rest.split_once('.')?.1)),
            "linkRegex" => Self::Regex(rest.split_once("#.").map_or(rest, |(_, pattern)| pattern)),
            "linkFallback" | "linkMergeSlash" => Self::Root,
            _ => return None,
        })
    }
}

impl Link<'_> {
    fn mount_point(&self) -> Option<&[&str]> {
        match &self.kind {
            LinkKind::Single(mount_point) | LinkKind::Multiple(mount_point) => Some(mount_point),
            LinkKind::Root => Some(&[]),
            LinkKind::Regex(_) => None,
        }
    }
}

/// Returns the URL that one table gives to `path`.
fn follow(table: &str, links: &[Link], path: &[&str]) -> Result<String, MountError> {
    if links.is_empty() {
        return Err(MountError::NoTable(table.to_owned()));
    }
    // Hadoop tries regex links first. A pattern that Rust cannot parse is assumed to match, since Java's may.
    let may_match = |pattern| Regex::new(pattern).map_or(true, |regex| regex.is_match(&absolute(path)));
    if let Some(link) = links.iter().find(|link| matches!(link.kind, LinkKind::Regex(pattern) if may_match(pattern))) {
        return Err(MountError::UnsupportedLink(link.key.to_owned()));
    }

    let mounts = || links.iter().filter_map(|link| Some((link.mount_point()?, link)));
    if let Some((below, _)) = mounts().find(|(point, _)| point.len() > path.len() && point.starts_with(path)) {
        return Err(MountError::AboveMountPoint(absolute(below)));
    }
    let deepest = mounts().filter(|(point, _)| path.starts_with(point)).max_by_key(|(point, _)| point.len());
    let (mount_point, link) = deepest.ok_or_else(|| MountError::NotMounted(table.to_owned()))?;
    if matches!(link.kind, LinkKind::Multiple(_)) {
        return Err(MountError::UnsupportedLink(link.key.to_owned()));
    }
    if !link.target.contains(":/") {
        return Err(MountError::PartialTarget(link.key.to_owned()));
    }
    let separator = if link.target.ends_with('/') || path.len() == mount_point.len() { "" } else { "/" };
    Ok(format!("{}{separator}{}", link.target, path[mount_point.len()..].join("/")))
}

/// Splits a path into its names, with `.` and `..` resolved as Hadoop's `Path` resolves them.
fn components(path: &str) -> Vec<&str> {
    let mut names = Vec::new();
    for name in path.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    names
}

fn absolute(path: &[&str]) -> String {
    format!("/{}", path.join("/"))
}
