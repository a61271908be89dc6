//! Names that other crates still use.
#![allow(missing_docs, clippy::wildcard_imports, clippy::return_self_not_must_use)]

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

pub use crate::findings::HOST_METRICS as METRICS;
use crate::*;
pub use crate::{
    ApplicationStatus as Status, LoadedApplication as Opened, PlanGraph as Graph, PlanNode as Node,
    SqlExecution as Execution, TaskCounts as Counts,
};

pub mod api {
    pub use crate::spark_api::*;

    pub fn applications<'a>(listing: &'a crate::Listing, query: &Query) -> Result<Reply<'a>, crate::Error> {
        crate::spark_api::applications(listing, query, clock::Clock::system().now_ms())
    }
}

pub struct Settings {
    pub archive: archive::Location,
    pub access: archive::Access,
    pub cluster: Option<String>,
    pub is_recording: bool,
    pub directories: Vec<archive::Location>,
    pub cache_dir: Option<PathBuf>,
    pub memory: usize,
}

impl From<Settings> for HistorySettings {
    fn from(old: Settings) -> Self {
        let Settings { archive, access, cluster, is_recording, directories, cache_dir, memory } = old;
        let clock = clock::Clock::system();
        Self { archive, access, cluster, is_recording, directories, cache_dir, memory_bytes: memory, clock }
    }
}

pub fn masked_summary<T: serde::Serialize + serde::de::DeserializeOwned + Default>(summary: T) -> T {
    let masked = serde_json::to_value(summary).and_then(serde_json::from_value).map(yarn::YarnSummary::masked);
    masked.and_then(serde_json::to_value).and_then(serde_json::from_value).unwrap_or_default()
}

impl History {
    pub fn known(&self) -> Arc<Listing> {
        self.last_listing()
    }
}

impl ApplicationInfo {
    pub fn as_opened(&self, loaded: &LoadedApplication) -> Self {
        self.with_loaded(loaded)
    }
}

impl Attempt {
    pub fn place(&self) -> String {
        self.log_url()
    }
}

impl LoadedApplication {
    pub fn flaws(&self) -> Vec<String> {
        self.warnings()
    }
}

impl Stage {
    pub fn ranked<'a>(
        &'a self,
        now_ms: i64,
        rank: &dyn Fn(&Task) -> Option<i64>,
        is_reversed: bool,
        page: Range<usize>,
    ) -> (impl Iterator<Item = Task<'a>> + use<'a>, usize) {
        self.task_page(now_ms, rank, is_reversed, page)
    }

    pub fn sorted<M: Fn(&Task) -> Option<i64>>(&self, now_ms: i64, measures: &[M], visit: impl FnMut(usize, &[i64])) {
        self.visit_sorted(now_ms, measures, visit);
    }
}
