//! Turns a path from Spark's or Hadoop's configuration into the location that Hadoop's client would write to.

use archive::Location;
use hadoop::Config;

use super::error::PathError;

/// Resolves an absolute path or a URL. As in Hadoop, a path with no scheme is in the default file system.
pub fn resolve(path: &str, hadoop: &Config) -> Result<Location, PathError> {
    if path.contains("${") {
        return Err(PathError::Variable);
    }
    let url = if path.starts_with('/') {
        format!("{}{path}", default_file_system(hadoop)?)
    } else if path.contains(":/") {
        path.to_owned()
    } else {
        return Err(PathError::Relative);
    };
    let location = hadoop.resolve_viewfs(&url)?.parse::<Location>()?.fully_supported()?;
    if let Location::Hdfs { authority, .. } = &location
        && hadoop.authority_or_default(authority)?.is_none()
    {
        return Err(PathError::NoNameNode);
    }
    Ok(location)
}

/// Resolves a path at which logs are only likely to be. Returns `None`, and no error, unless it leads into HDFS.
pub fn in_default_hdfs(path: &str, hadoop: &Config) -> Option<Location> {
    resolve(path, hadoop).ok().filter(|location| matches!(location, Location::Hdfs { .. }))
}

/// The scheme and authority of the default file system, such as `s3a://bucket`. For HDFS it is just `hdfs://`, which
/// stands for the NameNode of `fs.defaultFS`.
fn default_file_system(hadoop: &Config) -> Result<String, PathError> {
    let url = hadoop.get("fs.defaultFS")?.or(hadoop.get("fs.default.name")?).unwrap_or("file:///");
    let (scheme, rest) = url.split_once(":/").ok_or(PathError::BadDefaultFileSystem)?;
    let authority = match rest.strip_prefix('/') {
        Some(rest) if scheme != "hdfs" => rest.split('/').next().unwrap_or_default(),
        _ => "",
    };
    Ok(format!("{scheme}://{authority}"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_that_depends_on_its_writer_is_an_error() {
        let hadoop = Config::default();
        assert_eq!(resolve("/logs", &hadoop).unwrap(), Location::Local("/logs".into()));
        assert!(matches!(resolve("logs", &hadoop), Err(PathError::Relative)));
        assert!(matches!(resolve("/logs/${user.name}", &hadoop), Err(PathError::Variable)));
        assert!(matches!(resolve("hdfs:///logs", &hadoop), Err(PathError::NoNameNode)));
    }
}
