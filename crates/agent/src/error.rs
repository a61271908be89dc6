//! Why the agent cannot start, or why a check cannot finish.

use std::path::PathBuf;

use archive::Location;
use url::Url;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The user can fix `cause` by changing `setting`. The caller can add where that setting was given.
    #[error("{cause}")]
    Setting { setting: &'static str, cause: Box<Error> },

    // The settings are incomplete or contradict each other.
    #[error("there is no home directory for howdah's state; give --data DIR")]
    NoDataDir,
    #[error("{0} may hold several clusters; name this one with --cluster NAME")]
    AmbiguousCluster(Location),
    #[error("name this cluster with --cluster")]
    UnknownCluster,
    #[error("--keytab needs --principal; `klist -k {}` lists its principals", .0.display())]
    KeytabWithoutPrincipal(PathBuf),
    #[error("--s3-sse AES256 uses no KMS key; drop it or --kms-key")]
    UnusedKmsKey,

    // A file on this node cannot be used.
    #[error("cannot read EMR's {}: {cause}", file.display())]
    EmrFile { file: PathBuf, cause: serde_json::Error },
    #[error("cannot read {}: it is damaged; restart howdah to write it anew", .0.display())]
    DamagedState(PathBuf),
    #[error(transparent)]
    HadoopConfig(#[from] hadoop::ConfigError),

    // A command was asked about something that does not exist.
    #[error("nothing has run in {}; give the --data of the agent, or --archive and --cluster", .0.display())]
    NothingHasRun(PathBuf),
    #[error("no open incident has the id {0}, so nothing was accepted; `howdah accept` lists them")]
    UnknownIncident(String),
    #[error("the ledgers in {} hold no key that contains {text}", data_dir.display())]
    UnknownKey { data_dir: PathBuf, text: String },
    #[error("{0} is not in a cluster's folder")]
    OutsideCluster(Location),

    // Another attempt may succeed.
    #[error("a push has only just begun; try again in a few seconds")]
    PushStarting,
    #[error("the ResourceManager is no longer active; try again")]
    ResourceManagerFailedOver,
    #[error(
        "no active ResourceManager is at {0}; start it, so that howdah can ask what has run, or set skip-yarn if YARN \
         is not in use"
    )]
    NoActiveResourceManager(Url),
    /// The message repeats the incident's summary, because the operator would not hear of the incident otherwise.
    #[error("{summary}, and that cannot be recorded: {cause}")]
    UnrecordedIncident { summary: String, cause: archive::Error },

    // These carry their own message and remedy.
    #[error(transparent)]
    Storage(#[from] archive::Error),
    #[error(transparent)]
    Location(#[from] archive::LocationError),
    #[error(transparent)]
    Http(#[from] hadoop::HttpError),
    #[error(transparent)]
    Server(#[from] control::Error),
}

impl Error {
    /// The name of the setting that is at fault, such as `archive`, if one is known to be.
    pub fn setting(&self) -> Option<&'static str> {
        match self {
            Self::Setting { setting, .. } => Some(setting),
            _ => None,
        }
    }

    /// Marks `setting` as the one at fault, unless the error already names another.
    pub(crate) fn blame(self, setting: &'static str) -> Self {
        match self {
            Self::Setting { .. } => self,
            cause => Self::Setting { setting, cause: Box::new(cause) },
        }
    }
}

/// Applies [`Error::blame`] to the error of a result.
pub trait Blame<T> {
    fn blame(self, setting: &'static str) -> Result<T, Error>;
}

impl<T, E: Into<Error>> Blame<T> for Result<T, E> {
    fn blame(self, setting: &'static str) -> Result<T, Error> {
        self.map_err(|error| error.into().blame(setting))
    }
}
