//! Keeps one scraping task running for each daemon that the configuration shows on this node.

use std::convert::Infallible;
use std::sync::Arc;

use clock::Clock;
use hadoop::Http;
use monitor::Outbox;
use monitor::jmx::{self, Target};
use tokio::sync::Notify;
use tokio::task::{AbortHandle, JoinSet};

use crate::config::AgentConfig;
use crate::discovery::daemons::DaemonFinder;
use crate::error::Error;

pub struct Scrapers {
    config: AgentConfig,
    outbox: Arc<Outbox>,
    /// A client loads the system's certificates, which takes time and memory, so none is made until it is needed.
    http: Option<Http>,
    clock: Clock,
    running: Vec<(Target, AbortHandle)>,
    tasks: JoinSet<()>,
}

impl Scrapers {
    pub fn new(config: AgentConfig, outbox: Arc<Outbox>, http: Option<Http>, clock: Clock) -> Self {
        Self { config, outbox, http, clock, running: Vec::new(), tasks: JoinSet::new() }
    }

    /// Reads the configuration at every discovery interval, and at once when `rediscover` is notified.
    pub async fn run(mut self, rediscover: Arc<Notify>) -> Result<Infallible, Error> {
        let mut finder = DaemonFinder::default();
        loop {
            let found = tokio::task::block_in_place(|| finder.find(&self.config.node, &self.config.daemons));
            self.stop_all_but(&found);
            for daemon in found {
                if self.running.iter().all(|(scraped, _)| *scraped != daemon) {
                    self.start(daemon)?;
                }
            }
            tokio::select! {
                () = tokio::time::sleep(self.config.discovery_interval()) => {}
                () = rediscover.notified() => {}
            }
        }
    }

    fn stop_all_but(&mut self, found: &[Target]) {
        for (daemon, task) in self.running.extract_if(.., |(daemon, _)| !found.contains(daemon)) {
            task.abort();
            // A daemon whose other settings have changed is started again, which is not worth a line.
            if found.iter().all(|other| other.url() != daemon.url()) {
                tracing::info!("the configuration no longer has {} at {}", daemon.title(), daemon.url());
            }
        }
        // An aborted task stays in the set until it is joined.
        while self.tasks.try_join_next().is_some() {}
    }

    fn start(&mut self, daemon: Target) -> Result<(), Error> {
        let http = match &self.http {
            Some(http) => http.clone(),
            None => self.http.insert(Http::new(self.config.node.access(&self.clock)?.hadoop_identity)?).clone(),
        };
        let target = daemon.clone();
        let interval = self.config.sample_interval;
        let outbox = self.outbox.clone();
        let clock = self.clock.clone();
        let task = self.tasks.spawn(async move { jmx::scrape_every(target, http, interval, &outbox, &clock).await });
        self.running.push((daemon, task));
        Ok(())
    }
}
