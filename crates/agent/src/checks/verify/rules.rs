//! Rules and steps that several of the checks in `verify` share.

use std::time::Duration;

use archive::Location;
use futures::{StreamExt, TryStreamExt, stream};
use history::yarn::YarnSummary;
use incidents::{Incident, IncidentLog};

use crate::checks::checklist::Checklist;
use crate::error::Error;

/// The most findings or incidents that are listed. More would push the other checks off the screen.
pub const MAX_LISTED_LINES: usize = 100;
/// How often YARN or the archive is asked again while `verify` waits for it.
pub const POLL_INTERVAL: Duration = Duration::from_secs(1);
const PARALLEL_WRITES: usize = 16;

/// Fails unless `location` is on S3. A mount or a second HDFS may outlive the cluster too, but howdah cannot know that.
pub fn require_off_cluster(list: &mut Checklist, location: &Location) {
    if !matches!(location, Location::S3 { .. }) {
        list.fail(&format!(
            "{location} is on the cluster itself, for all that howdah can tell; use an --archive on S3"
        ));
    }
}

/// Whether YARN has started a container for the application, which should therefore have logs.
pub fn has_run(application: &YarnSummary) -> bool {
    match application.state.as_str() {
        "NEW" | "NEW_SAVING" | "SUBMITTED" | "ACCEPTED" => false,
        // Hadoop 2 reports no time of launch, so the use of resources counts too.
        "FAILED" | "KILLED" => application.launch_time > 0 || application.memory_seconds > 0,
        _ => true,
    }
}

pub async fn record_incidents(log: &IncidentLog, incidents: &[Incident]) -> Result<(), Error> {
    let record = async |incident: &Incident| {
        let recorded = log.record(incident).await;
        recorded.map_err(|cause| Error::UnrecordedIncident { summary: incident.summary.clone(), cause })
    };
    stream::iter(incidents).map(record).buffer_unordered(PARALLEL_WRITES).try_collect().await
}
