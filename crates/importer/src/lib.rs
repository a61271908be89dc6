//! Copies history out of a running AMS, through its HTTP API.

mod client;
mod import;
mod inventory;
mod piece;
mod progress;
mod reply;

pub use client::Ams;
pub use import::{Comparison, Import, Tally};
use series::Step;
use store::Level;

/// One of AMS's eight tables of series.
#[derive(Debug, Clone, Copy)]
pub struct Precision {
    /// For people, and for the record of what has come.
    pub name: &'static str,
    /// The kind of retention that it falls under here.
    pub retention: &'static str,
    level: Level,
    parameter: &'static str,
    /// How many days AMS keeps it, unless that was changed.
    usual_days: i64,
}

/// In the order to copy them: what AMS drops soonest, and hosts' rows before the cluster's, whose meaning they settle.
pub const PRECISIONS: [Precision; 8] = [
    Precision::new("host seconds", "raw", Level::host(Step::Raw), "seconds", 1),
    Precision::new("host minutes", "minutes", Level::host(Step::FiveMinutes), "minutes", 7),
    Precision::new("host hours", "hours", Level::host(Step::Hour), "hours", 30),
    Precision::new("host days", "days", Level::host(Step::Day), "days", 365),
    Precision::new("cluster seconds", "raw", Level::cluster(Step::Slice), "seconds", 7),
    Precision::new("cluster minutes", "minutes", Level::cluster(Step::FiveMinutes), "minutes", 30),
    Precision::new("cluster hours", "hours", Level::cluster(Step::Hour), "hours", 365),
    Precision::new("cluster days", "days", Level::cluster(Step::Day), "days", 730),
];

/// Why an import cannot go on. Each message is one line.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "the messages describe the variants")]
pub enum Error {
    #[error("cannot read the AMS at {url}: {cause}")]
    Ams { url: String, cause: String },
    #[error("AMS has stopped")]
    Stopped,
    #[error("it took more than a day, in which AMS drops its raw points")]
    Outrun,
    #[error(transparent)]
    Store(#[from] store::Error),
    #[error(transparent)]
    Storage(#[from] archive::Error),
}

impl Precision {
    const fn new(
        name: &'static str,
        retention: &'static str,
        level: Level,
        parameter: &'static str,
        usual_days: i64,
    ) -> Self {
        Self { name, retention, level, parameter, usual_days }
    }

    fn is_raw(self) -> bool {
        self.level.step == Step::Raw
    }

    /// Room for AMS's own inexactness about a time.
    fn margin_ms(self) -> i64 {
        self.row_step().ms().max(Step::Hour.ms())
    }

    /// The stretch of one stored row. A raw row is one post, which AMS takes for a minute.
    fn row_step(self) -> Step {
        if self.is_raw() { Step::Minute } else { self.level.step }
    }
}
