//! The errors of reading one file of logs.

/// A file whose logs cannot be read, or not all of them. Other files are not affected.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{file}: {fault}")]
pub struct Error {
    /// The file's URL.
    pub file: String,
    /// What is wrong with it.
    pub fault: Fault,
}

/// What is wrong with a file.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Fault {
    /// The file's end is missing. The logs before the cut can often be read.
    #[error("the file is cut short, or was still being written, so logs may be missing")]
    Cut,
    /// The file's bytes contradict its format.
    #[error("the file is damaged: {0}")]
    Damaged(&'static str),
    /// The file has a compression other than `none` and `gz`.
    #[error(
        "the file is compressed with {0}, which howdah cannot read; read it with `yarn logs`, \
         and set yarn.nodemanager.log-aggregation.compression-type to gz"
    )]
    Compression(String),
    /// `mapred archive-logs` has packed the application's files.
    #[error("this is a Hadoop archive, which howdah cannot read; unpack it with `hadoop fs -cp har://...`")]
    HadoopArchive,
    /// Listing all the logs would take too much memory.
    #[error("there are more than {0} logs, and the others are left out; choose one container")]
    TooManyLogs(usize),
    /// The storage did not deliver the file. Trying again may help.
    #[error(transparent)]
    Storage(#[from] archive::Error),
}
