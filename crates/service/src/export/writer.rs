//! Packs one run into a zip. Everything that goes in is masked.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};

use archive::{layout, state_file};
use history::{ApplicationInfo, HOST_METRICS};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use super::{ARCHIVE_DIR, EVIDENCE_FILE, HOSTS_FILE, HostPoints, MISSING_LOGS_FILE};
use crate::applications::gaps;
use crate::error::Error;
use crate::logs::{ArchivedLog, LogSink, read_masked};
use crate::metrics::ClusterMetrics;
use crate::service::Service;

/// The charts show a little of the time before and after the run.
const MARGIN_MS: i64 = 60_000;

struct Zip {
    out: BufWriter<ZipWriter<File>>,
    /// The folder of the run's cluster.
    folder: String,
    /// The container and the name of the log that was begun last.
    last_log: Option<String>,
    problems: Vec<String>,
}

impl Service {
    /// Returns a temporary file with the export of a run.
    pub async fn export(&self, id: &str, cluster: Option<&str>) -> Result<File, Error> {
        let _permit = self.export_permits.acquire().await;
        let all = self.applications(None).await;
        let info = self.find_run(&all, cluster, id).await?;
        if info.attempts.is_empty() && info.yarn.is_none() {
            return Err(Error::BadRequest(format!("{id} has neither an event log nor a report of YARN to export")));
        }
        let mut evidence = self.explainer.gather(&info, &all, self.clock().now_ms()).await?;
        evidence.notes.extend(gaps(&all).map(|gap| history::mask(&gap).into_owned()));

        let out = BufWriter::new(ZipWriter::new(tempfile::tempfile().map_err(unwritable)?));
        let folder = format!("{ARCHIVE_DIR}/{}", info.cluster);
        let mut zip = Zip { out, folder, last_log: None, problems: Vec::new() };
        zip.add(EVIDENCE_FILE, &state_file::encode(&evidence).map_err(unwritable)?)?;
        zip.add(HOSTS_FILE, &serde_json::to_vec(&self.host_points(&info).await?).map_err(unwritable)?)?;
        if let Some(yarn) = &info.yarn {
            let (key, bytes) = history::yarn::object_of(yarn).map_err(unwritable)?;
            zip.add(&format!("{}/{}/{key}", zip.folder, layout::YARN_APPLICATIONS), &bytes)?;
        }
        for attempt in &info.attempts {
            let name = format!("{}/{}/{}", zip.folder, layout::SPARK_LOGS, attempt.plain_file_name());
            zip.begin_entry(&name).map_err(unwritable)?;
            self.history.write_masked_log(attempt, &mut zip.out).await?;
        }
        match self.container_logs(&info).await {
            Ok(found) => {
                zip.problems = found.problems;
                read_masked(&found.logs, &mut zip).await.map_err(unwritable)?;
            }
            Err(error) => zip.problems.push(error.to_string()),
        }
        if !zip.problems.is_empty() {
            let problems = history::mask(&zip.problems.join("\n")).into_owned();
            zip.add(MISSING_LOGS_FILE, problems.as_bytes())?;
        }
        let mut file = zip.out.into_inner().map_err(unwritable)?.finish().map_err(unwritable)?;
        file.rewind().map_err(unwritable)?;
        Ok(file)
    }

    /// The points from which the run's charts and findings are made.
    async fn host_points(&self, info: &ApplicationInfo) -> Result<Vec<HostPoints>, Error> {
        let (Some(attempt), Some(store)) = (info.attempts.first(), self.stores.get(&info.cluster).await?) else {
            return Ok(Vec::new());
        };
        let loaded = self.load_attempt(info, attempt).await?;
        let (hosts, now_ms): (BTreeSet<&str>, _) = (loaded.hosts(), self.clock().now_ms());
        if hosts.is_empty() {
            return Ok(Vec::new());
        }
        let time_ms = info.start_ms() - MARGIN_MS..info.until_ms(now_ms) + MARGIN_MS;
        let load = ClusterMetrics::new(store, now_ms).load_of(&hosts, true, &time_ms, &HOST_METRICS).await?;
        let mut all = Vec::new();
        for series in load.hosts {
            let host = load.recorded_names.get(&series.host).map_or(series.host, ToString::to_string);
            all.extend(series.points.into_iter().map(|(metric, points)| {
                let points =
                    points.iter().map(|point| (point.time_ms, point.value)).filter(|(_, value)| value.is_finite());
                HostPoints { host: host.clone(), metric, points: points.collect() }
            }));
        }
        Ok(all)
    }
}

impl Zip {
    fn begin_entry(&mut self, name: &str) -> io::Result<()> {
        let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
        self.out.flush()?;
        Ok(self.out.get_mut().start_file(name, options.compression_level(Some(3)).large_file(true))?)
    }

    fn add(&mut self, name: &str, bytes: &[u8]) -> Result<(), Error> {
        self.begin_entry(name).and_then(|()| self.out.write_all(bytes)).map_err(unwritable)
    }
}

/// Container logs go where an agent would have shipped them.
impl LogSink for Zip {
    fn begin(&mut self, ArchivedLog { log, .. }: &ArchivedLog) -> io::Result<()> {
        // A container chooses the names of its logs, so they must not be taken for paths.
        let plain = |name: &str| {
            let name = name.replace('%', "%25").replace('/', "%2F").replace('\\', "%5C");
            name.strip_prefix('.').map_or_else(|| name.clone(), |rest| format!("%2E{rest}"))
        };
        let name = format!("{}/{}", log.container, plain(&log.name));
        // The files of a log that was rotated follow each other, and become one.
        if self.last_log.replace(name.clone()).is_some_and(|last| last == name) {
            return Ok(());
        }
        let application = log.container.application();
        self.begin_entry(&format!("{}/{}/{}/{application}/{name}", self.folder, layout::HOST_LOGS, plain(&log.host)))
    }

    fn text(&mut self, text: &str) -> io::Result<()> {
        self.out.write_all(text.as_bytes())
    }

    fn end(&mut self, _: &ArchivedLog, failure: Option<&container_logs::Error>) -> io::Result<()> {
        self.problems.extend(failure.map(ToString::to_string));
        Ok(())
    }
}

fn unwritable(cause: impl std::fmt::Display) -> Error {
    Error::Internal(format!("cannot write the export to a temporary file: {cause}"))
}
