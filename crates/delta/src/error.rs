//! The ways in which using a table can fail.

use std::fmt::Display;

/// Why a table or one of its files could not be used.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The storage failed. The error's kind says whether another attempt may help.
    #[error(transparent)]
    Storage(#[from] archive::Error),
    /// A library rejected the table or the file.
    #[error("cannot use {place}: {cause}")]
    Unusable { place: String, cause: String },
    /// The table must not be touched by this version of howdah.
    #[error("cannot use {place}: it has format {found}, from a newer howdah; upgrade howdah")]
    NewerFormat { place: String, found: String },
    /// A file fails its checksums. The owner of the table can repair that and try again.
    #[error("{place} is damaged; {remedy}")]
    Damaged { place: String, remedy: String },
}

impl Error {
    /// Converts an error of the Delta, Arrow or Parquet library. These wrap a storage error in layers that add
    /// nothing for the operator, so a storage error is unwrapped.
    pub fn library(place: impl Display, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        if let Some(cause) = causes.find_map(|cause| cause.downcast_ref::<archive::Error>()) {
            return Self::Storage(cause.clone());
        }
        // Delta's kernel keeps only the text of its causes, so there the layers are cut out of the text.
        let text = error.to_string().replace('\n', " ");
        let cause = text.rsplit("Generic archive error: ").next().unwrap_or_default().to_owned();
        Self::Unusable { place: place.to_string(), cause }
    }

    /// Converts the failure to read a file that its table lists.
    ///
    /// A missing file is not treated as damage. Damaged files are taken out of their table, and a disk that is
    /// unmounted for a while must not lose its rows that way.
    pub fn reading_listed_file(place: &archive::Location, error: archive::Error) -> Self {
        if error.kind != archive::ErrorKind::NotFound {
            return error.into();
        }
        let remedy = "restore it, or put an empty file there to give up its rows";
        archive::Error::new(error.kind, format!("{place} is missing from its table; {remedy}")).into()
    }
}
