//! Why a call to HDFS or a Kerberos login failed.

use hadoop_native::HadoopError;

use crate::config::ConfigError;

/// Why an HDFS call failed. The variant tells the caller whether to retry, skip or stop.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("no such file or directory")]
    NotFound,
    #[error("the name is taken")]
    Exists,
    #[error("{0}; give howdah a user with that right (--hdfs-user, or --principal and --keytab)")]
    Denied(String),
    #[error("cannot log in to {server}: {cause}; check --principal and --keytab, or run kinit")]
    Login { server: String, cause: String },
    #[error("no NameNode answers ({0}); check the URL, HADOOP_CONF_DIR and that HDFS is running")]
    Unreachable(String),
    #[error("no DataNode can tell the length of this open file ({0})")]
    UnknownLength(String),
    #[error("no DataNode can serve block {block} ({causes})")]
    Unreadable { block: u64, causes: String },
    /// The set-up or the file is of a kind that howdah cannot read. Retrying does not help.
    #[error("{0}")]
    Unsupported(String),
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// The server threw a Java exception that no other variant stands for.
    #[error("{class}: {message}")]
    Remote { class: String, message: String },
}

impl Error {
    /// Classifies the failure of a call to `server`. Hadoop reports most failures as the class of a Java exception.
    pub(crate) fn from_rpc(server: &str, error: HadoopError) -> Self {
        match error {
            HadoopError::RPCError(class, trace) | HadoopError::FatalRPCError(class, trace) => {
                let class = class.rsplit(['.', '$']).next().unwrap_or_default();
                let message = trace.lines().next().unwrap_or_default().to_owned();
                match class {
                    "FileNotFoundException" => Self::NotFound,
                    "FileAlreadyExistsException" => Self::Exists,
                    "AccessControlException" if message.contains("authentication is not enabled") => {
                        Self::login(server, "it needs Kerberos, which core-site.xml here does not set")
                    }
                    "AccessControlException" => Self::Denied(message),
                    "SaslException" => Self::login(server, message),
                    "StandbyException" | "ObserverRetryOnActiveException" => {
                        Self::Unreachable(format!("{server}: on standby"))
                    }
                    "RetriableException" => Self::Unreachable(format!("{server}: {message}")),
                    _ => Self::Remote { class: class.to_owned(), message },
                }
            }
            HadoopError::IOError(cause) => Self::Unreachable(format!("{server}: {cause}")),
            HadoopError::GSSAPIError(_, _, cause) => Self::login(server, cause.replace('\n', " ")),
            HadoopError::SASLError(cause) => Self::login(server, cause),
            HadoopError::NoSASLMechanism => Self::login(server, "no Kerberos ticket was found"),
            other => Self::Unreachable(format!("{server}: {other}")),
        }
    }

    fn login(server: &str, cause: impl Into<String>) -> Self {
        Self::Login { server: server.to_owned(), cause: cause.into() }
    }
}
