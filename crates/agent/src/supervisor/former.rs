//! Decides when to stop shipping a former source, which is one that the settings have dropped.
//!
//! Applications that started before the change still write to the old directory, and some of its bytes may not be
//! shipped yet. So the agent goes on shipping a former source until the archive is known to hold all of it.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use archive::Access;
use chrono::{DateTime, Utc};
use incidents::{Incident, IncidentLog, Kind};
use shipper::{Depth, Route};
use tokio::time::sleep;

use super::mirrors::SwitchFile;
use crate::text::count;

/// How long each comparison waits for the mirror to catch up.
const CATCH_UP_TIME: Duration = Duration::from_secs(30);
/// The pause between comparisons doubles from the first to the longest, because each one lists the archive.
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

pub(super) struct FormerSource {
    pub route: Route,
    /// When the settings stopped naming the source.
    pub since: DateTime<Utc>,
    /// Counted from `since`. The source is always shipped until the start of this range, and until its end as long as
    /// it has live logs.
    pub grace_period: Range<Duration>,
    pub access: Access,
    pub data_dir: PathBuf,
    pub incidents: IncidentLog,
}

/// The id of the incident that is open while the archive lacks logs of a former source. By accepting that incident,
/// the operator gives the source up.
pub fn incident_id(route: &Route, since: DateTime<Utc>) -> String {
    incident(route, since, "", since).id
}

fn incident(route: &Route, since: DateTime<Utc>, finding: &str, now: DateTime<Utc>) -> Incident {
    let summary = format!("the settings no longer name {}, and not all of it is archived ({finding})", route.origin);
    Incident::new(Kind::LostLogs, route.origin.to_string(), since.timestamp_millis(), summary, now)
}

impl FormerSource {
    /// Returns once all of the source is archived, and its live logs have ended or are given up.
    pub async fn wait_for_end(self, switch: SwitchFile) {
        sleep(self.grace_period.start.saturating_sub(self.age())).await;
        let mut pause = FIRST_PAUSE;
        loop {
            if switch.is_on() {
                match self.has_ended().await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(error) => tracing::debug!("{} is kept: {error}", self.route.origin),
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            sleep(pause).await;
        }
    }

    /// Compares the source with the archive, and opens or resolves the source's incident accordingly.
    async fn has_ended(&self) -> Result<bool, archive::Error> {
        let id = incident_id(&self.route, self.since);
        if self.incidents.is_accepted(&id).await? {
            return Ok(true);
        }
        let verdict = shipper::verify(&self.route, &self.access, &self.data_dir, Depth::Recorded, CATCH_UP_TIME).await;
        let finding = match &verdict {
            Ok(verdict) => verdict.findings.first().cloned(),
            Err(error) => Some(error.to_string()),
        };
        if let Some(finding) = finding {
            self.incidents.record(&incident(&self.route, self.since, &finding, self.now())).await?;
            return Ok(false);
        }
        if self.incidents.is_open(&id).await? {
            self.incidents.resolve(&id).await?;
        }
        let live_files = verdict?.live_files;
        if live_files > 0 && self.age() >= self.grace_period.end {
            self.incidents.record(&self.abandoned_live_logs(live_files)).await?;
            return Ok(true);
        }
        Ok(live_files == 0)
    }

    fn abandoned_live_logs(&self, live_files: usize) -> Incident {
        let origin = &self.route.origin;
        let summary = format!("{origin} is no longer shipped, though {} may still grow", count(live_files, "log"));
        let occurrence = format!("live {}", self.since.timestamp_millis());
        Incident::new(Kind::LostLogs, origin.to_string(), occurrence, summary, self.now())
    }

    fn age(&self) -> Duration {
        (self.now() - self.since).to_std().unwrap_or_default()
    }

    fn now(&self) -> DateTime<Utc> {
        self.access.clock.now()
    }
}
