//! Real scrapes of node_exporter and a NameNode, replayed as those of any number of hosts.
//!
//! Recording takes twenty minutes, so the pages are kept beside the binary for later runs.

use std::collections::BTreeMap;
use std::fs;
use std::ops::Range;
use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use samples::remote_write::Writer;
use samples::{Labels, METRIC_NAME, Sample, exposition};

use crate::prometheus::Server;
use crate::{Hdfs, HdfsOptions, Tools, http};

pub(super) const INTERVAL_MS: i64 = 15_000;
/// An hour of them, as they are replayed.
pub(super) const SCRAPES: usize = 240;
const RECORDING_INTERVAL: Duration = Duration::from_secs(5);
const SERIES_PER_REQUEST: usize = 2000;
const JOBS: [&str; 2] = ["node", "namenode"];

/// Each series that every scrape has, with its values and whether they never fall.
pub(super) struct Scrapes(Vec<(Labels, Vec<f64>, bool)>);

/// Some hosts, with the labels of all their series encoded.
pub(super) struct Fleet<'a> {
    scrapes: &'a Scrapes,
    hosts: Vec<(usize, Vec<Vec<u8>>)>,
}

impl Scrapes {
    pub fn load(tools: &Tools, binary: &Path) -> Result<Self> {
        let dir = binary.with_file_name("scrapes");
        let page = |scrape: usize, job: &str| dir.join(format!("{job}-{scrape}"));
        if !page(SCRAPES - 1, JOBS[1]).exists() {
            fs::create_dir_all(&dir)?;
            record(tools, &page)?;
        }
        let mut series = BTreeMap::<Labels, Vec<f64>>::new();
        for (scrape, job) in (0..SCRAPES).flat_map(|scrape| JOBS.map(|job| (scrape, job))) {
            for line in exposition::lines(&fs::read_to_string(page(scrape, job))?).flatten() {
                let pairs = line.labels.iter().map(|(name, value)| (*name, value.as_str()));
                let labels = Labels::checked(pairs.chain([(METRIC_NAME, line.metric), ("job", job)]).collect());
                labels.into_iter().for_each(|labels| series.entry(labels).or_default().push(line.value));
            }
        }
        series.retain(|_, values| values.len() == SCRAPES && values.iter().all(|value| value.is_finite()));
        Ok(Self(series.into_iter().map(|(labels, values)| (labels, values.clone(), values.is_sorted())).collect()))
    }

    pub fn series_per_host(&self) -> usize {
        self.0.len()
    }

    pub fn fleet(&self, hosts: Range<usize>) -> Fleet<'_> {
        let labels_of = |host: usize| {
            let instance = format!("ip-10-0-{}-{}.ec2.internal:9100", host / 250, host % 250);
            self.0.iter().map(|(labels, ..)| Writer::raw_labels(&labels.with("instance", &instance))).collect()
        };
        Fleet { scrapes: self, hosts: hosts.map(|host| (host, labels_of(host))).collect() }
    }
}

impl Fleet<'_> {
    /// The bodies that carry one scrape of all hosts. Each host is at another place in the recording, which repeats.
    pub fn requests(&self, start_ms: i64, scrape: usize) -> Vec<Vec<u8>> {
        let all = self.hosts.iter().flat_map(|(host, labels)| {
            let place = scrape + 37 * host;
            let time_ms =
                start_ms + scrape.cast_signed() as i64 * INTERVAL_MS + (host * 997 % 14_000).cast_signed() as i64 + 1;
            labels.iter().zip(&self.scrapes.0).map(move |(labels, (_, values, is_counter))| {
                let growth = if *is_counter { values[SCRAPES - 1] - values[0] } else { 0.0 };
                let value = values[place % SCRAPES] + growth.ceil() * (place / SCRAPES) as f64;
                (labels, Sample { time_ms, value })
            })
        });
        let request = |series: &[(&Vec<u8>, Sample)]| {
            let mut writer = Writer::default();
            series.iter().for_each(|(labels, sample)| writer.push_raw(labels, [*sample]));
            writer.finish().body.into()
        };
        all.collect::<Vec<_>>().chunks(SERIES_PER_REQUEST).map(request).collect()
    }
}

fn record(tools: &Tools, page: &dyn Fn(usize, &str) -> std::path::PathBuf) -> Result<()> {
    let exporter = Server::node_exporter(tools)?;
    let settings = &[("hadoop.prometheus.endpoint.enabled", "true")];
    let hdfs = Hdfs::start(tools, &HdfsOptions { settings, ..HdfsOptions::default() })?;
    let mut client = hdfs.client()?;
    let urls = [format!("http://{}/metrics", exporter.address), format!("{}/prom", hdfs.web_url())];
    for scrape in 0..SCRAPES {
        for file in 0..rand::random_range(0..5) {
            client.write(&format!("/load/{scrape}-{file}"), &vec![7; rand::random_range(1..200_000)])?;
        }
        for (job, url) in JOBS.iter().zip(&urls) {
            fs::write(page(scrape, job), http::get(url, &[])?.text)?;
        }
        std::thread::sleep(RECORDING_INTERVAL);
    }
    Ok(())
}
