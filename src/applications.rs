//! Recording YARN's applications, on the node of a ResourceManager.

use std::time::Duration;

use archive::{Access, Location};
use monitor::Http;
use monitor::yarn::{FOLDER, Recorder};
use serde::{Deserialize, Serialize};
use url::Url;

use crate::settings::{Agent, Common};

/// Whose applications go where.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Applications {
    pub resourcemanager: Url,
    pub destination: Location,
}

impl Applications {
    /// `None` unless a ResourceManager may run on this node, or is named.
    pub fn find(common: &Common, agent: &Agent) -> anyhow::Result<Option<Self>> {
        let daemons = crate::daemons::find(common, &agent.jmx);
        let Some(daemon) = daemons.iter().find(|daemon| daemon.app() == "resourcemanager") else { return Ok(None) };
        Ok(Some(Self { resourcemanager: daemon.url().join("/")?, destination: common.cluster()?.1.join(FOLDER) }))
    }

    pub fn recorder(&self, access: &Access) -> anyhow::Result<Recorder> {
        let http = Http::new(access.hadoop_identity.clone())?;
        Ok(Recorder::new(self.resourcemanager.clone(), http, access.storage(&self.destination)?))
    }
}

/// Records every `interval` while `is_on` says so, for ever, and warns once of a failure that lasts.
pub async fn record(recorder: &mut Recorder, interval: Duration, is_on: impl Fn() -> bool) -> std::convert::Infallible {
    let mut is_failing = false;
    loop {
        if is_on() {
            let outcome = recorder.record().await;
            match &outcome {
                Err(error) if !is_failing => tracing::warn!("{error}"),
                Ok(()) if is_failing => tracing::info!("applications are recorded again"),
                _ => {}
            }
            is_failing = outcome.is_err();
        }
        tokio::time::sleep(interval).await;
    }
}
