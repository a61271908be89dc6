//! The directories on S3 that Spark writes its event logs to. Their logs are not copied into the archive. Each
//! cluster notes the directories instead, and the list reads them where they are.

use std::collections::BTreeMap;

use archive::external::{self, Content};
use futures::StreamExt;

use super::shelf::{Kind, Origin, Shelf};
use super::{HistorySettings, PARALLEL_LISTINGS};

/// Adds a shelf for each directory that one of `clusters` has noted. A directory that many have noted is one shelf.
pub(super) async fn add_shelves(
    settings: &HistorySettings,
    clusters: &[String],
    shelves: &mut BTreeMap<String, Shelf>,
) {
    let mut reads = Vec::new();
    for cluster in clusters {
        let folder = settings.archive.join(cluster);
        reads.push(async move { external::list(&settings.access, &folder, Content::EventLogs).await });
    }
    let notes: Vec<_> = futures::stream::iter(reads).buffered(PARALLEL_LISTINGS).collect().await;
    for (cluster, note) in clusters.iter().zip(notes) {
        // The shelf of the cluster's shipped logs reports the failure, because no other may exist.
        let shipped = settings.archive.join(cluster).join(Kind::Spark.folder());
        if let Some(shelf) = shelves.get_mut(&shipped.to_string()) {
            shelf.note_failure = note.as_ref().err().cloned();
        }
        for directory in note.unwrap_or_default() {
            let shelf = shelves.entry(directory.to_string());
            shelf.or_insert_with(|| Shelf::new(settings, cluster, Kind::Spark, directory, Origin::External));
        }
    }
}
