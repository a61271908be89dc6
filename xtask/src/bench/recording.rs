//! Real values: what the agent samples of this host, HDFS and YARN while Spark jobs run.

use std::collections::HashMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::{Hdfs, HdfsOptions, Howdah, Spark, Tools, Yarn};

/// Sampled every second, and replayed as one sample in ten seconds.
pub(super) const SAMPLES: usize = 1440;
const PAUSE_BETWEEN_JOBS: Duration = Duration::from_secs(15);

/// One recorded series.
pub(super) struct Track {
    pub app: String,
    pub metric: String,
    pub samples: Vec<Sample>,
}

pub(super) struct Sample {
    /// The second of the recording at which the sample was taken.
    pub tick: usize,
    /// The value, as JSON text.
    pub value: String,
}

/// Recording takes 25 minutes, so it is kept beside the binary.
pub(super) fn load(tools: &Tools, binary: &Path) -> Result<Vec<Track>> {
    let path = binary.with_file_name("recording.tsv");
    if !path.exists() {
        eprintln!("recording {}", path.display());
        fs::write(&path, record(tools, binary)?)?;
    }
    let text = fs::read_to_string(path)?;
    let mut tracks = Vec::<Track>::new();
    let mut starts_ms = HashMap::new();
    let rows = text.lines().map(|line| <[&str; 4]>::try_from(line.split('\t').collect::<Vec<_>>()).ok());
    let rows: Vec<_> = rows.collect::<Option<_>>().context("the recording is damaged")?;
    for [app, _, time, _] in &rows {
        let start_ms = starts_ms.entry(*app).or_insert(u64::MAX);
        *start_ms = time.parse::<u64>()?.min(*start_ms);
    }
    for [app, metric, time, value] in rows {
        if tracks.last().is_none_or(|track| track.app != app || track.metric != metric) {
            tracks.push(Track { app: app.to_owned(), metric: metric.to_owned(), samples: Vec::new() });
        }
        let since_ms = time.parse::<u64>()? + 500 - starts_ms[app];
        let sample = Sample { tick: since_ms as usize / 1000, value: value.to_owned() };
        let samples = &mut tracks.last_mut().context("no track")?.samples;
        if sample.tick < SAMPLES && samples.last().is_none_or(|last| last.tick < sample.tick) {
            samples.push(sample);
        }
    }
    tracks.retain(|track| !track.samples.is_empty());
    Ok(tracks)
}

fn record(tools: &Tools, binary: &Path) -> Result<String> {
    let mut howdah = Howdah::new(binary)?;
    // Otherwise a daemon serves the same figures for ten seconds.
    howdah.write("period", "*.period=1\n")?;
    let period = howdah.path("period").display().to_string();
    let files = &[("hadoop-metrics2.properties", &*period)];
    let hdfs = Hdfs::start(tools, &HdfsOptions { files, ..HdfsOptions::default() })?;
    let _yarn = Yarn::start(&hdfs)?;
    let spark = Spark::new(tools, &hdfs)?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    let mut up = howdah.serve("up --yts-logs none --spark-logs none --sample-interval 1s")?;
    let start = Instant::now();
    let is_over = || start.elapsed().as_secs() > SAMPLES as u64 + 20;
    while !is_over() {
        let mut job = spark.submit_to_yarn(&hdfs, &[])?;
        for tasks in [4, 40, 8, 100, 16].into_iter().cycle().take(25).take_while(|_| !is_over()) {
            job.shuffle(tasks)?;
            std::thread::sleep(PAUSE_BETWEEN_JOBS);
        }
        job.finish()?;
    }
    up.daemon.stop()?;
    let query = "SELECT app, metric, CAST(time AS BIGINT) AS ms, value FROM points ORDER BY 1, 2, 3";
    let rows = crate::run(howdah.command("sql --format csv --sql-memory-limit 8GB --sql-time-limit 10m").arg(query))?;
    let fields = |line: &str| {
        let (app, rest) = line.split_once(',')?;
        let mut numbers = line.rsplit(',');
        let value = numbers.next()?;
        let time = numbers.next()?;
        let metric = rest[..rest.len() - value.len() - time.len() - 2].trim_matches('"');
        Some(format!("{app}\t{metric}\t{time}\t{value}\n"))
    };
    rows.lines().skip(1).map(fields).collect::<Option<_>>().context("a row lacks a column")
}
