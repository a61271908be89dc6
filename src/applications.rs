//! Recording YARN's applications, on the node of a ResourceManager.

use std::path::Path;
use std::time::Duration;

use archive::{Access, Location};
use monitor::Http;
use monitor::yarn::{Application, FOLDER, Recorder, ResourceManager};
use serde::{Deserialize, Serialize};
use tokio::time::{Instant, timeout_at};
use url::Url;

use crate::settings::{Choice, Common};
use crate::state::{RecorderState, StateFile};
use crate::terminal::complain;

pub const NO_YARN_REMEDY: &str =
    "start it, so that howdah can ask what has run, or set skip-yarn if YARN is not in use";

/// Whose applications go where.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Applications {
    pub resourcemanager: Url,
    pub is_named: bool,
    /// Who howdah says it is to YARN where there is no Kerberos.
    pub user: Option<String>,
    pub destination: Location,
}

impl Applications {
    pub fn new(common: &Common, resourcemanager: Url, is_named: bool, cluster: &Location) -> Self {
        let user = common.yarn_user.clone().or_else(|| common.hdfs_user.clone());
        Self { resourcemanager, is_named, user, destination: cluster.join(FOLDER) }
    }

    /// `None` unless a ResourceManager may run on this node, or is among the `named` daemons.
    pub fn find(common: &Common, named: &[Choice<(String, Url)>]) -> anyhow::Result<Option<Self>> {
        let daemons = crate::daemons::find(common, named);
        let Some(daemon) = daemons.iter().find(|daemon| daemon.app() == "resourcemanager") else { return Ok(None) };
        Ok(Some(Self::new(common, daemon.url().join("/")?, daemon.is_named(), &common.cluster()?.1)))
    }

    /// Adds each ResourceManager of the configuration, which may be on another host, to the `known` ones.
    pub fn add_configured(
        known: &mut Vec<Self>,
        common: &Common,
        cluster: impl Fn() -> anyhow::Result<Location>,
    ) -> anyhow::Result<()> {
        for url in crate::sources::resourcemanagers() {
            if known.iter().all(|known| known.resourcemanager != url) {
                known.push(Self::new(common, url, false, &cluster()?));
            }
        }
        Ok(())
    }

    pub fn client(&self, access: &Access, data_dir: &Path) -> anyhow::Result<ResourceManager> {
        let http = Http::new(access.hadoop_identity.clone())?;
        let mut client = ResourceManager::new(self.resourcemanager.clone(), self.user.clone(), http);
        let has_answered = RecorderState::load(data_dir).unwrap_or_default().is_some_and(|state| state.is_expected);
        client.is_expected = self.is_named || has_answered;
        Ok(client)
    }

    pub fn recorder(&self, access: &Access, data_dir: &Path) -> anyhow::Result<Recorder> {
        Ok(Recorder::new(self.client(access, data_dir)?, access.storage(&self.destination)?))
    }
}

/// The active one of the `candidates`, and its applications. The others may be standbys, or down.
pub async fn find_active<'a>(
    candidates: &'a [Applications],
    access: &Access,
    data_dir: &Path,
) -> anyhow::Result<Option<(&'a Applications, Vec<Application>)>> {
    let mut failure = None;
    for candidate in candidates {
        match candidate.client(access, data_dir)?.all_applications().await {
            Ok(Some(known)) => return Ok(Some((candidate, known))),
            Ok(None) => {}
            Err(error) => failure = failure.or(Some(error)),
        }
    }
    failure.map_or(Ok(None), |error| Err(error.into()))
}

/// Records every `interval` while `is_on` says so, for ever. The log and `status` hear of a failure once.
pub async fn record(
    recorder: &mut Recorder,
    data_dir: &Path,
    interval: Duration,
    is_on: impl Fn() -> bool,
) -> std::convert::Infallible {
    let mut told: Option<RecorderState> = None;
    loop {
        if is_on() {
            let failure = recorder.record().await.err().map(|error| error.to_string());
            match (&failure, told.as_ref().is_some_and(|told| told.failure.is_some())) {
                (Some(failure), false) => tracing::warn!("{failure}"),
                (None, true) => tracing::info!("applications are recorded again"),
                _ => {}
            }
            let state = RecorderState { is_expected: recorder.resourcemanager.is_expected, failure };
            if told.as_ref() != Some(&state) {
                // A full disk must not stop the recording.
                told.insert(state).save(data_dir).ok();
            }
        }
        tokio::time::sleep(interval).await;
    }
}

/// Tries until `deadline`, and says so if that is in vain. True if nothing is left.
pub async fn drain(mut recorder: Recorder, deadline: Instant, is_on: bool) -> bool {
    let mut cause = if is_on { "time ran out" } else { "shipping is switched off" }.to_owned();
    recorder.forget();
    while is_on && Instant::now() < deadline {
        match timeout_at(deadline, recorder.record()).await {
            Ok(Ok(())) => return true,
            Ok(Err(error)) => cause = error.to_string(),
            Err(_) => break,
        }
        tokio::time::sleep_until(deadline.min(Instant::now() + Duration::from_secs(1))).await;
    }
    complain(&format!("not recorded: YARN's last applications: {cause}"));
    false
}
