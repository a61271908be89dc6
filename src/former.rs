//! Sources that the settings named earlier, and no longer do.
//!
//! Applications that started before the change still write to the old directory, and some lines may be waiting for
//! their turn. So the agent goes on shipping a former source until the archive is known to hold all of it.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use archive::Access;
use chrono::{DateTime, Utc};
use incidents::{Incident, IncidentLog, Kind};
use shipper::{Depth, Route};

use crate::terminal::count;

/// How long the mirror has to catch up in each check.
const PATIENCE: Duration = Duration::from_secs(30);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
/// Each check lists the archive.
const LONGEST_PAUSE: Duration = Duration::from_mins(5);

/// A former source that is still shipped.
pub struct Former {
    pub route: Route,
    /// When the settings stopped naming it.
    pub since: DateTime<Utc>,
    /// It is kept for the start of this range after that, and up to its end while it has live logs.
    pub kept_for: Range<Duration>,
    pub access: Access,
    pub data_dir: PathBuf,
    pub incidents: IncidentLog,
}

/// The incident that is open while the archive lacks logs of a former source. Accepting it gives the source up.
pub fn incident(route: &Route, since: DateTime<Utc>, finding: &str) -> Incident {
    let summary = format!("the settings no longer name {}, and not all of it is archived ({finding})", route.origin);
    Incident::new(Kind::LostLogs, route.origin.to_string(), since.timestamp_millis(), summary, Utc::now())
}

impl Former {
    /// Returns once the source is archived whole and its live logs have ended or are given up.
    pub async fn await_end(self, is_switched_on: impl Fn() -> bool) {
        tokio::time::sleep(self.kept_for.start.saturating_sub(self.age())).await;
        let mut pause = FIRST_PAUSE;
        loop {
            if is_switched_on() {
                match self.has_ended().await {
                    Ok(true) => return,
                    Ok(false) => {}
                    Err(error) => tracing::debug!("{} is kept: {error}", self.route.origin),
                }
                pause = LONGEST_PAUSE.min(2 * pause);
            }
            tokio::time::sleep(pause).await;
        }
    }

    async fn has_ended(&self) -> Result<bool, archive::Error> {
        let id = incident(&self.route, self.since, "").id;
        if self.incidents.is_accepted(&id).await? {
            return Ok(true);
        }
        let verdict = shipper::verify(&self.route, &self.access, &self.data_dir, Depth::Recorded, PATIENCE).await;
        let finding = match &verdict {
            Ok(verdict) => verdict.findings.first().cloned(),
            Err(error) => Some(error.to_string()),
        };
        if let Some(finding) = finding {
            self.incidents.record(&incident(&self.route, self.since, &finding)).await?;
            return Ok(false);
        }
        if self.incidents.is_open(&id).await? {
            self.incidents.resolve(&id).await?;
        }
        let live_files = verdict?.live_files;
        if live_files > 0 && self.age() >= self.kept_for.end {
            let origin = &self.route.origin;
            let summary = format!("{origin} is no longer shipped, though {} may still grow", count(live_files, "log"));
            let occurrence = format!("live {}", self.since.timestamp_millis());
            self.incidents
                .record(&Incident::new(Kind::LostLogs, origin.to_string(), occurrence, summary, Utc::now()))
                .await?;
            return Ok(true);
        }
        Ok(live_files == 0)
    }

    fn age(&self) -> Duration {
        (Utc::now() - self.since).to_std().unwrap_or_default()
    }
}
