//! Turns a path from Spark's or Hadoop's configuration into the place that Hadoop's client would write to.

use anyhow::{bail, ensure};
use archive::Location;
use hadoop::Config;

/// Resolves an absolute path or a URL. As in Hadoop, a path with no scheme is in the default file system.
pub fn resolve(path: &str, hadoop: &Config) -> anyhow::Result<Location> {
    ensure!(!path.contains("${"), "it holds a variable whose value howdah cannot know");
    let url = if path.starts_with('/') {
        format!("{}{path}", default_file_system(hadoop)?)
    } else if path.contains(":/") {
        path.to_owned()
    } else {
        bail!("it is a relative path, so it depends on who writes the log");
    };
    let location: Location = hadoop.resolve_viewfs(&url)?.parse()?;
    if let Location::Hdfs { authority, .. } = &location {
        ensure!(
            hadoop.authority_or_default(authority)?.is_some(),
            "it names no NameNode, and howdah sees no HDFS in fs.defaultFS (is HADOOP_CONF_DIR right?)"
        );
    }
    Ok(location)
}

/// Resolves a path that is only a guess, so it is no fault if the default file system has no HDFS there.
pub fn in_default_hdfs(path: &str, hadoop: &Config) -> Option<Location> {
    resolve(path, hadoop).ok().filter(|location| matches!(location, Location::Hdfs { .. }))
}

/// The start of a URL in the default file system, such as `hdfs://`. With no authority it means that of `fs.defaultFS`.
fn default_file_system(hadoop: &Config) -> anyhow::Result<String> {
    let url = hadoop.get("fs.defaultFS")?.or(hadoop.get("fs.default.name")?).unwrap_or("file:///");
    let Some((scheme, rest)) = url.split_once(":/") else { bail!("fs.defaultFS is not a URL") };
    let authority = rest.strip_prefix('/').and_then(|rest| rest.split('/').next()).filter(|_| scheme != "hdfs");
    Ok(format!("{scheme}://{}", authority.unwrap_or_default()))
}
