//! What the commands that read an archive have in common.

use archive::{Access, Location};

/// The folders at the top of `archive`, or only the one called `named`. It is an error if there is none.
pub async fn clusters_to_read(access: &Access, archive: &Location, named: Option<&str>) -> anyhow::Result<Vec<String>> {
    let mut clusters = access.storage(archive)?.folders().await?;
    clusters.retain(|cluster| named.is_none_or(|named| named == cluster));
    anyhow::ensure!(!clusters.is_empty(), "{archive} holds no such cluster; check --archive and --cluster");
    Ok(clusters)
}

/// Tells a reader of the archive how recent its metrics are.
#[cfg(feature = "server")]
pub fn describe_last_upload(time_ms: Option<i64>) -> String {
    match time_ms {
        Some(time_ms) => format!("last upload {} UTC", history::units::time(time_ms)),
        None => "no point has been uploaded".to_owned(),
    }
}
