//! Parses and prints the location of a directory on disk, in an object store or in HDFS.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};

/// A directory. It is normalised when it is parsed, so two spellings of one place compare equal.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Location {
    /// An absolute path.
    Local(PathBuf),
    /// A prefix in a bucket.
    S3 {
        bucket: String,
        /// Has no slash at either end, and may be empty.
        prefix: String,
    },
    /// A directory of HDFS.
    Hdfs {
        /// A name service, `host[:port]`, or empty for `fs.defaultFS`.
        authority: String,
        /// Has no slash at either end, and may be empty.
        path: String,
    },
    /// A prefix in Google Cloud Storage or on Azure, which can only be read.
    Cloud {
        /// `gs://BUCKET` or `abfss://CONTAINER@ACCOUNT.dfs.core.windows.net`.
        store: String,
        /// Has no slash at either end, and may be empty.
        prefix: String,
    },
}

/// Why a text names no location. No message repeats the text, because that may hold a secret.
#[derive(Debug, thiserror::Error)]
pub enum LocationError {
    #[error("a URL may not hold a user or keys; give them as settings")]
    HasUser,
    #[error("a file URL needs an absolute path; write file:///PATH or just the path")]
    RelativeFileUrl,
    #[error("the URL is empty; give a path, s3://BUCKET/PREFIX or hdfs://NAMENODE/PATH")]
    Empty,
    #[error("the URL names no valid bucket; write s3://BUCKET/PREFIX, and any endpoint in AWS_ENDPOINT_URL")]
    InvalidBucket,
    #[error(
        "the URL names no valid store; write gs://BUCKET/PREFIX or abfss://CONTAINER@ACCOUNT.dfs.core.windows.net/PATH"
    )]
    InvalidStore,
    #[error("the NameNode's port is not a number up to 65535; write hdfs://HOST:PORT/PATH")]
    InvalidPort,
    #[error("a URL may not hold \"..\"; write the path in full")]
    ParentDir,
    #[error("{0}:// is not supported; use a path, file://, s3://, hdfs://, gs:// or abfss://")]
    UnsupportedScheme(String),
    #[error("{0}:// is not supported here, since howdah only reads event logs from it; use a path, s3:// or hdfs://")]
    OnlyForEventLogs(String),
    #[error("this looks like a mistyped URL; start it with {0}://, or with ./ for a path")]
    MistypedScheme(&'static str),
    /// A relative path could not be made absolute.
    #[error(transparent)]
    NoWorkingDirectory(std::io::Error),
}

impl Location {
    /// The location of the path `relative` below this one.
    #[must_use]
    pub fn join(&self, relative: &str) -> Self {
        let below = |parent: &str| [parent, relative].join("/").trim_matches('/').to_owned();
        match self {
            Self::Local(path) if relative.is_empty() => Self::Local(path.clone()),
            Self::Local(path) => Self::Local(path.join(relative)),
            Self::S3 { bucket, prefix } => Self::S3 { bucket: bucket.clone(), prefix: below(prefix) },
            Self::Hdfs { authority, path } => Self::Hdfs { authority: authority.clone(), path: below(path) },
            Self::Cloud { store, prefix } => Self::Cloud { store: store.clone(), prefix: below(prefix) },
        }
    }

    /// The directory that contains this one, or `None` for a root.
    pub fn parent(&self) -> Option<Self> {
        let above =
            |path: &str| (!path.is_empty()).then(|| path.rsplit_once('/').map_or("", |(parent, _)| parent).to_owned());
        Some(match self {
            Self::Local(path) => Self::Local(path.parent()?.to_owned()),
            Self::S3 { bucket, prefix } => Self::S3 { bucket: bucket.clone(), prefix: above(prefix)? },
            Self::Hdfs { authority, path } => Self::Hdfs { authority: authority.clone(), path: above(path)? },
            Self::Cloud { store, prefix } => Self::Cloud { store: store.clone(), prefix: above(prefix)? },
        })
    }

    /// The last part of the path, or `None` for a root.
    pub fn name(&self) -> Option<&str> {
        match self {
            Self::Local(path) => path.file_name()?.to_str(),
            Self::S3 { prefix: path, .. } | Self::Cloud { prefix: path, .. } | Self::Hdfs { path, .. } => {
                path.rsplit('/').next().filter(|name| !name.is_empty())
            }
        }
    }

    /// Refuses a store from which howdah only reads event logs, for a caller that would write or ship.
    pub fn fully_supported(self) -> Result<Self, LocationError> {
        match &self {
            Self::Cloud { store, .. } => {
                Err(LocationError::OnlyForEventLogs(store.split(':').next().unwrap_or_default().into()))
            }
            _ => Ok(self),
        }
    }

    /// Whether `other` is this place or lies below it, symbolic links resolved.
    pub fn contains(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Local(outer), Self::Local(inner)) => resolve_links(inner).starts_with(resolve_links(outer)),
            _ => format!("{other}/").starts_with(&format!("{}/", self.to_string().trim_end_matches('/'))),
        }
    }
}

impl FromStr for Location {
    type Err = LocationError;

    fn from_str(text: &str) -> Result<Self, LocationError> {
        let text = text.trim();
        let is_scheme = |word: &str| word.chars().all(|c| c.is_ascii_alphanumeric() || c == '+');
        let Some((scheme, rest)) = text.split_once(":/").filter(|(scheme, _)| is_scheme(scheme)) else {
            return local(text);
        };
        let (authority, path) = match rest.strip_prefix('/') {
            Some(rest) => rest.split_once('/').unwrap_or((rest, "")),
            None => ("", rest),
        };
        match scheme.to_ascii_lowercase().as_str() {
            "abfs" | "abfss" if !authority.contains(':') => cloud("abfss", authority, path),
            _ if authority.contains('@') => Err(LocationError::HasUser),
            "file" if authority.is_empty() || authority == "localhost" => {
                local(&format!("/{}", percent_encoding::percent_decode_str(path).decode_utf8_lossy()))
            }
            "file" => Err(LocationError::RelativeFileUrl),
            "s3" | "s3a" | "s3n" => s3(authority, path),
            "hdfs" => hdfs(authority, path),
            "gs" => cloud("gs", authority, path),
            other => Err(LocationError::UnsupportedScheme(other.to_owned())),
        }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Local(path) => path.display().fmt(f),
            Self::S3 { bucket, prefix } if prefix.is_empty() => write!(f, "s3://{bucket}"),
            Self::S3 { bucket, prefix } => write!(f, "s3://{bucket}/{prefix}"),
            Self::Hdfs { authority, path } => write!(f, "hdfs://{authority}/{path}"),
            Self::Cloud { store, prefix } if prefix.is_empty() => f.write_str(store),
            Self::Cloud { store, prefix } => write!(f, "{store}/{prefix}"),
        }
    }
}

fn local(text: &str) -> Result<Location, LocationError> {
    if text.is_empty() {
        return Err(LocationError::Empty);
    }
    let lowercase = text.to_ascii_lowercase();
    for scheme in ["s3", "s3a", "hdfs"] {
        if lowercase.strip_prefix(scheme).is_some_and(|rest| rest.starts_with(':') || rest.starts_with("//")) {
            return Err(LocationError::MistypedScheme(scheme));
        }
    }
    // A tilde is expanded here, because no shell does that in a settings file or after an equals sign.
    let path = match (text.strip_prefix("~/"), std::env::home_dir()) {
        (Some(rest), Some(home)) => home.join(rest),
        _ => PathBuf::from(text),
    };
    let absolute = std::path::absolute(path).map_err(LocationError::NoWorkingDirectory)?;
    Ok(Location::Local(absolute.components().collect()))
}

fn s3(bucket: &str, path: &str) -> Result<Location, LocationError> {
    if bucket.is_empty() || !bucket.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c)) {
        return Err(LocationError::InvalidBucket);
    }
    Ok(Location::S3 { bucket: bucket.to_owned(), prefix: normalize(path)? })
}

fn cloud(scheme: &str, authority: &str, path: &str) -> Result<Location, LocationError> {
    if authority.is_empty() || !authority.chars().all(|c| c.is_ascii_alphanumeric() || "-._@".contains(c)) {
        return Err(LocationError::InvalidStore);
    }
    Ok(Location::Cloud { store: format!("{scheme}://{authority}"), prefix: normalize(path)? })
}

fn hdfs(authority: &str, path: &str) -> Result<Location, LocationError> {
    let port = authority.rsplit_once(':').map(|(_, port)| port).filter(|port| !port.ends_with(']'));
    if port.is_some_and(|port| port.parse::<u16>().is_err()) {
        return Err(LocationError::InvalidPort);
    }
    Ok(Location::Hdfs { authority: authority.to_owned(), path: normalize(path)? })
}

fn normalize(path: &str) -> Result<String, LocationError> {
    let parts: Vec<&str> = path.split('/').filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(LocationError::ParentDir);
    }
    Ok(parts.join("/"))
}

/// Resolves the symbolic links in as much of the path as exists.
fn resolve_links(path: &Path) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut resolved, part| {
        if part == Component::ParentDir {
            resolved.pop();
        } else {
            resolved.push(part);
        }
        resolved.canonicalize().unwrap_or(resolved)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn parse(text: &str) -> Location {
        text.parse().unwrap()
    }

    #[test]
    fn spellings_of_one_place_agree() {
        for (typed, expected) in [
            ("s3://b/p", "s3://b/p"),
            (" S3A://my.bucket//p/q/ \r", "s3://my.bucket/p/q"),
            ("s3://b/", "s3://b"),
            ("s3://b/a b%20#?", "s3://b/a b%20#?"),
            ("hdfs:///var/log/", "hdfs:///var/log"),
            ("hdfs:/var/log", "hdfs:///var/log"),
            ("HDFS://nn:8020", "hdfs://nn:8020/"),
            ("file:///tmp/a%20b/", "/tmp/a b"),
            ("file:/tmp//x", "/tmp/x"),
            ("/tmp/odd:/name/", "/tmp/odd:/name"),
        ] {
            assert_eq!(parse(typed).to_string(), expected);
        }
    }

    #[test]
    fn the_error_for_a_wrong_url_says_how_to_correct_it() {
        for (typed, expected) in [
            ("", "is empty"),
            ("ftp://b/p", "ftp:// is not supported"),
            ("gs://", "gs://BUCKET"),
            ("abfss://user:key@account/p", "may not hold a user"),
            ("s3:/b/p", "no valid bucket"),
            ("s3://", "no valid bucket"),
            ("s3://localhost:9000/b", "AWS_ENDPOINT_URL"),
            ("s3:b/p", "mistyped"),
            ("hdfs//nn/p", "mistyped"),
            ("s3://key:hunter2@b/p", "may not hold a user"),
            ("s3://b/../p", ".."),
            ("hdfs://nn:port/p", "not a number"),
            ("file://tmp/x", "absolute"),
        ] {
            let message = typed.parse::<Location>().unwrap_err().to_string();
            assert!(message.contains(expected) && !message.contains("hunter2"), "{typed}: {message}");
        }
    }

    #[test]
    fn every_place_but_a_root_has_a_parent() {
        for root in ["s3://b", "hdfs://nn/", "/"].map(parse) {
            assert_eq!(root.join("a/b").parent(), Some(root.join("a")));
            assert_eq!(root.parent(), None);
            assert_eq!(root.join("a").parent(), Some(root));
        }
    }

    #[test]
    fn containment_follows_whole_names_and_links() {
        assert!(parse("hdfs:///").contains(&parse("hdfs:///a")));
        assert!(parse("s3://b/a").contains(&parse("s3://b/a/")));
        assert!(!parse("s3://b/a").contains(&parse("s3://b/ab")));

        let dir = tempfile::tempdir().unwrap();
        let [real, link] = ["real", "link"].map(|name| dir.path().join(name));
        std::fs::create_dir(&real).unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        assert!(Location::Local(real.clone()).contains(&Location::Local(link.join("new"))));
        assert!(!Location::Local(real).contains(&Location::Local(link.join("../other"))));
    }

    proptest! {
        #[test]
        fn what_is_printed_parses_to_the_same_place(text in "(s3|s3a|hdfs|file):/{1,3}[a-c./:]{0,12}") {
            if let Ok(location) = text.parse::<Location>() {
                prop_assert_eq!(parse(&location.to_string()), location);
            }
        }
    }
}
