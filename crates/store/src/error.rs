use std::path::PathBuf;

/// Why the store could not do what was asked. Each message is one line.
#[derive(Debug, Clone, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error(transparent)]
    Storage(#[from] archive::Error),
    #[error("cannot use {place}: {cause}")]
    Table { place: String, cause: String },
    #[error("cannot use {place}: it has format {found}, from a newer howdah; upgrade howdah")]
    NewerFormat { place: String, found: String },
    #[error(
        "{} holds points that belong in {archive}; run once with that --archive and --cluster to deliver them, \
         choose another --data, or delete {} to send them here",
        wal_dir.display(), note.display()
    )]
    OtherArchive { wal_dir: PathBuf, note: PathBuf, archive: String },
    #[error("points arrive faster than they can be written out; send them again shortly")]
    Busy,
    #[error("{0}")]
    NoRoom(String),
    #[error("{place} is damaged; {remedy}")]
    Damaged { place: String, remedy: String },
    #[error("the answer has more than {0} points; ask for a shorter time or fewer series")]
    TooManyPoints(usize),
    #[error("this server only reads its archive; send points to a collector")]
    ReadOnly,
    #[error("the collector {url} {cause}")]
    Peer { url: String, cause: String },
    #[error(
        "{collector} does not answer ({cause}), and may hold acknowledged points; start it again, \
         or give them up with `howdah accept {incident}`"
    )]
    SilentCollector { collector: String, cause: String, incident: String },
    #[error("{summary}; that is not recorded in the archive yet: {cause}")]
    UnrecordedLoss { summary: String, cause: archive::Error },
    #[error("the cluster has no {kind} called \"{name}\", so nothing was dropped")]
    UnknownSender { kind: &'static str, name: String },
    #[error("nobody waits for the answer any more")]
    Abandoned,
}

impl Error {
    /// Of a read of a file that its table lists. A disk that is away for a while must not cost its rows.
    pub(crate) fn of_listed_file(place: &archive::Location, error: archive::Error) -> Self {
        if error.kind != archive::ErrorKind::NotFound {
            return error.into();
        }
        let remedy = "restore it, or put an empty file there to give up its rows";
        archive::Error::new(error.kind, format!("{place} is missing from its table; {remedy}")).into()
    }

    /// Libraries wrap a storage error in layers that add nothing, so it is unwrapped.
    pub(crate) fn table(place: impl std::fmt::Display, error: &(dyn std::error::Error + 'static)) -> Self {
        let mut causes = std::iter::successors(Some(error), |error| error.source());
        match causes.find_map(|cause| cause.downcast_ref::<archive::Error>()) {
            Some(cause) => cause.clone().into(),
            None => {
                // Delta's kernel keeps only the text of its causes.
                let text = error.to_string().replace('\n', " ");
                let cause = text.rsplit("Generic archive error: ").next().unwrap_or_default().to_owned();
                Self::Table { place: place.to_string(), cause }
            }
        }
    }
}
