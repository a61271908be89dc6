//! The named tokens of a data directory. `howdah token` changes their file, and a running server follows it.

use std::collections::HashMap;
use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use archive::disk;
use archive::state_file::{self, Loaded};
use aws_lc_rs::digest::{SHA256, digest};
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::role::Role;
use super::token::Token;
use crate::error::ConfigError;

/// It tells a named token from any other password, so that a revoked one is refused even where none is needed.
pub(super) const PREFIX: &str = "howdah_";
const FILE_NAME: &str = "tokens.json";
/// A server's copy of the file is at most this old, so a token is revoked within this time.
const MAX_AGE: Duration = Duration::from_secs(1);
/// An unknown token may be brand new, so it has the file read sooner.
const MAX_AGE_FOR_UNKNOWN: Duration = Duration::from_millis(1);
const MAX_NAME_LEN: usize = 100;

#[derive(Clone, Serialize, Deserialize)]
pub struct NamedToken {
    pub name: String,
    pub role: Role,
    /// If this is false, Spark's ACLs treat the token as the user of its name.
    pub sees_all_applications: bool,
    pub created_ms: i64,
    sha256: String,
}

/// The file of named tokens.
pub struct TokenFile {
    data_dir: PathBuf,
}

/// A server's copy of that file.
pub(super) struct LiveTokens {
    file: TokenFile,
    copy: Mutex<Copy>,
}

#[derive(Default)]
struct Copy {
    read_at: Option<Instant>,
    by_hash: HashMap<String, NamedToken>,
    has_failed: bool,
}

/// A token has 128 random bits, so no slow hash is needed to keep it from being guessed.
pub(super) fn hash(token: &[u8]) -> String {
    hex::encode(digest(&SHA256, token))
}

impl TokenFile {
    pub fn new(data_dir: &Path) -> Self {
        Self { data_dir: data_dir.to_owned() }
    }

    pub fn list(&self) -> Result<Vec<NamedToken>, ConfigError> {
        match state_file::read(&self.path())? {
            Loaded::Valid(tokens) => Ok(tokens),
            Loaded::Missing => Ok(Vec::new()),
            Loaded::Damaged => Err(ConfigError::NamedTokens(format!(
                "{} is damaged; restore it, or delete it and create the tokens again",
                self.path().display()
            ))),
        }
    }

    /// Returns the new token, which is stored nowhere.
    pub fn create(
        &self,
        name: &str,
        role: Role,
        sees_all_applications: bool,
        now_ms: i64,
    ) -> Result<String, ConfigError> {
        let is_plain = |letter: char| letter.is_alphanumeric() || "-_.@".contains(letter);
        if name.is_empty() || name.len() > MAX_NAME_LEN || !name.chars().all(is_plain) {
            let rule = format!("a token's name has 1 to {MAX_NAME_LEN} letters, digits and the signs - _ . @");
            return Err(ConfigError::NamedTokens(rule));
        }
        let token = format!("{PREFIX}{}", Token::random().reveal());
        self.change(|tokens| {
            if let Some(other) = tokens.iter().find(|other| other.name.to_lowercase() == name.to_lowercase()) {
                return Err(format!("there is a token {} already; revoke it, or choose another name", other.name));
            }
            let sha256 = hash(token.as_bytes());
            tokens.push(NamedToken { name: name.into(), role, sees_all_applications, created_ms: now_ms, sha256 });
            Ok(())
        })?;
        Ok(token)
    }

    pub fn revoke(&self, name: &str) -> Result<(), ConfigError> {
        self.change(|tokens| {
            let position = tokens.iter().position(|token| token.name.to_lowercase() == name.to_lowercase());
            let missing = || format!("{} has no token of that name; see `howdah token list`", self.data_dir.display());
            tokens.remove(position.ok_or_else(missing)?);
            Ok(())
        })
    }

    fn change(&self, edit: impl FnOnce(&mut Vec<NamedToken>) -> Result<(), String>) -> Result<(), ConfigError> {
        let failed = |cause| archive::Error::io(format_args!("write {}", self.path().display()), &cause);
        // Without this lock, a command that runs at the same time could bring a revoked token back.
        let dir = disk::create_dir(&self.data_dir).and_then(|()| File::open(&self.data_dir)).map_err(failed)?;
        dir.lock().map_err(failed)?;
        let mut tokens = self.list()?;
        edit(&mut tokens).map_err(ConfigError::NamedTokens)?;
        state_file::write(&self.path(), &tokens)?;
        // The server could not read a file that root has written for itself.
        let owner = dir.metadata().map_err(failed)?.uid();
        Ok(std::os::unix::fs::chown(self.path(), Some(owner), None).map_err(failed)?)
    }

    fn path(&self) -> PathBuf {
        self.data_dir.join(FILE_NAME)
    }
}

impl LiveTokens {
    pub fn new(data_dir: &Path) -> Self {
        Self { file: TokenFile::new(data_dir), copy: Mutex::default() }
    }

    pub fn find(&self, hash: &str) -> Option<NamedToken> {
        let mut copy = self.copy.lock();
        let max_age = if copy.by_hash.contains_key(hash) { MAX_AGE } else { MAX_AGE_FOR_UNKNOWN };
        if copy.read_at.is_none_or(|read_at| read_at.elapsed() > max_age) {
            let listed = self.file.list();
            if let Some(error) = listed.as_ref().err().filter(|_| !copy.has_failed) {
                tracing::error!("no named token is accepted: {error}");
            }
            let has_failed = listed.is_err();
            let by_hash = listed.into_iter().flatten().map(|token| (token.sha256.clone(), token)).collect();
            *copy = Copy { read_at: Some(Instant::now()), by_hash, has_failed };
        }
        copy.by_hash.get(hash).cloned()
    }
}
