//! Recognises an export, explains its run, and unpacks it into an archive.

use std::fmt::Display;
use std::fs::File;
use std::io::{BufReader, Read, Write};
use std::path::Path;

use archive::state_file::{self, Loaded};
use archive::{Access, Location, layout};
use diagnosis::Explanation;
use runs::Evidence;
use series::{HOST_APP, Metric, Point, RetentionOverride, Series};
use store::DataDir;
use zip::ZipArchive;

use super::{ARCHIVE_DIR, EVIDENCE_FILE, HOSTS_FILE, HostPoints, MISSING_LOGS_FILE};
use crate::collector::Collector;
use crate::error::Error;
use crate::memory::command_memory_limits;
use crate::service::Service;
use crate::tables::MetricTables;

/// Where the name of a zip's first entry begins.
const FIRST_NAME_OFFSET: usize = 30;
const MAX_JSON_LEN: u64 = 256 << 20;
const MAX_UNPACKED_LEN: u128 = 100 << 30;
const DOWNLOAD_STEP: u64 = 8 << 20;

pub struct Export {
    place: Location,
    zip: ZipArchive<File>,
    evidence: Evidence,
}

impl Export {
    /// Returns `None` if there is no export at `place`. Whatever else is there, or is wrong there, is for the reader
    /// of event logs to report.
    pub async fn at(access: &Access, place: &Location) -> Result<Option<Self>, Error> {
        let (Some(parent), Some(name)) = (place.parent(), place.name()) else { return Ok(None) };
        let storage = access.storage(&parent)?;
        let start = storage.read(name, 0..(FIRST_NAME_OFFSET + EVIDENCE_FILE.len()) as u64).await;
        let is_export = |start: &[u8]| start.starts_with(b"PK") && start.ends_with(EVIDENCE_FILE.as_bytes());
        let Some((object, _)) = start.ok().filter(|(_, start)| is_export(start)) else { return Ok(None) };

        let unreadable = |cause: &dyn Display| unreadable(place, cause);
        let mut file = if let Location::Local(path) = place { File::open(path) } else { tempfile::tempfile() }
            .map_err(|cause| unreadable(&cause))?;
        if !matches!(place, Location::Local(_)) {
            for offset in (0..object.len).step_by(DOWNLOAD_STEP as usize) {
                let (_, bytes) = storage.read(name, offset..offset + DOWNLOAD_STEP).await?;
                file.write_all(&bytes).map_err(|cause| unreadable(&cause))?;
            }
        }
        let mut zip = ZipArchive::new(file).map_err(|cause| unreadable(&cause))?;
        let mut json = Vec::new();
        let entry = zip.by_name(EVIDENCE_FILE).map_err(|cause| unreadable(&cause))?;
        entry.take(MAX_JSON_LEN).read_to_end(&mut json).map_err(|cause| unreadable(&cause))?;
        match state_file::decode::<Evidence>(&json, place)? {
            Loaded::Valid(evidence)
                if layout::is_cluster_name(&evidence.run.cluster) && !evidence.run.cluster.contains('/') =>
            {
                Ok(Some(Self { place: place.clone(), zip, evidence }))
            }
            _ => Err(unreadable(&"it is damaged")),
        }
    }

    pub fn explain(&self) -> Explanation {
        self.evidence.explain()
    }

    /// Why some or all container logs could not be put in.
    pub fn missing_logs(&mut self) -> Option<String> {
        std::io::read_to_string(self.zip.by_name(MISSING_LOGS_FILE).ok()?.take(MAX_JSON_LEN)).ok()
    }

    pub fn cluster(&self) -> &str {
        &self.evidence.run.cluster
    }

    /// Makes an archive of the export below `dir`, and returns that.
    pub async fn unpack(&mut self, dir: &Path) -> Result<Location, Error> {
        let unreadable = |cause: &dyn Display| unreadable(&self.place, cause);
        if self.zip.decompressed_size().is_none_or(|len| len > MAX_UNPACKED_LEN) {
            return Err(unreadable(&"it unpacks to more than 100 GiB"));
        }
        self.zip.extract(dir).map_err(|cause| unreadable(&cause))?;
        let hosts = File::open(dir.join(HOSTS_FILE)).map_err(|cause| unreadable(&cause))?;
        let hosts =
            serde_json::from_reader(BufReader::new(hosts.take(MAX_JSON_LEN))).map_err(|cause| unreadable(&cause))?;
        let archive = Location::Local(dir.join(ARCHIVE_DIR));
        store_points(hosts, &archive.join(self.cluster()), &dir.join("data")).await?;
        Ok(archive)
    }

    /// Has a viewer of the unpacked archive explain the run by the baseline that came with it.
    pub fn hand_to(self, service: &Service) {
        service.explainer.adopt(self.evidence);
    }
}

async fn store_points(hosts: Vec<HostPoints>, cluster_folder: &Location, data_dir: &Path) -> Result<(), Error> {
    if hosts.is_empty() {
        return Ok(());
    }
    let access = Access::default();
    let tables = MetricTables::locate(access.clone(), cluster_folder).await?.check_writable().await?;
    // An export may be opened years after its run.
    let retention = RetentionOverride { at_least: [36_500; 5], ..RetentionOverride::default() };
    let store = tables.open(DataDir::lock(data_dir)?, retention, command_memory_limits()).await?;
    let collector = Collector::new(store.clone(), ams::Rules::default(), None, access.clock);
    let series = |HostPoints { host, metric, points }| Series {
        metric: Metric::new(HOST_APP, &metric),
        host: host.into(),
        points: points.into_iter().map(|(time_ms, value)| Point { time_ms, value }).collect(),
    };
    collector.ingester.write_series(&hosts.into_iter().map(series).collect::<Vec<_>>()).await?;
    Ok(store.close().await?)
}

fn unreadable(place: &Location, cause: &dyn Display) -> Error {
    Error::BadRequest(format!("cannot read the export {place}: {cause}"))
}
