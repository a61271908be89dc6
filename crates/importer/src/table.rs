//! AMS's eight tables of series: one for hosts and one for the cluster, at each of four precisions.

use series::Step;
use store::Level;

#[derive(Debug, Clone, Copy)]
pub struct AmsTable {
    /// Users see this name, and checkpoints are stored under it.
    pub name: &'static str,
    /// The key of `--retention` that decides how long howdah keeps these rows.
    pub retention_key: &'static str,
    pub(crate) level: Level,
    /// The value of the query parameter `precision` that selects this table.
    pub(crate) precision: &'static str,
    /// How long AMS keeps the rows with its default settings.
    pub(crate) default_ttl_days: i64,
}

impl AmsTable {
    pub(crate) const RAW: Self = Self::new("host seconds", "raw", Level::host(Step::Raw), "seconds", 1);
    pub(crate) const CLUSTER_MINUTES: Self =
        Self::new("cluster minutes", "minutes", Level::cluster(Step::FiveMinutes), "minutes", 30);

    /// The tables in the order to copy them. Those that AMS expires soonest come first. Hosts' tables come before the
    /// cluster's, because they show which metrics are reported and which ones AMS only derives.
    pub const ALL: [Self; 8] = [
        Self::RAW,
        Self::new("host minutes", "minutes", Level::host(Step::FiveMinutes), "minutes", 7),
        Self::new("host hours", "hours", Level::host(Step::Hour), "hours", 30),
        Self::new("host days", "days", Level::host(Step::Day), "days", 365),
        Self::new("cluster seconds", "raw", Level::cluster(Step::Slice), "seconds", 7),
        Self::CLUSTER_MINUTES,
        Self::new("cluster hours", "hours", Level::cluster(Step::Hour), "hours", 365),
        Self::new("cluster days", "days", Level::cluster(Step::Day), "days", 730),
    ];

    const fn new(
        name: &'static str,
        retention_key: &'static str,
        level: Level,
        precision: &'static str,
        default_ttl_days: i64,
    ) -> Self {
        Self { name, retention_key, level, precision, default_ttl_days }
    }

    pub(crate) fn is_raw(self) -> bool {
        self.level.step == Step::Raw
    }

    pub(crate) fn default_ttl_ms(self) -> i64 {
        self.default_ttl_days * Step::Day.ms()
    }

    /// How far to widen a time range, since AMS stamps and expires its rows only roughly on time.
    pub(crate) fn margin_ms(self) -> i64 {
        self.row_step().ms().max(Step::Hour.ms())
    }

    /// The time that one stored row covers. A raw row is one post, which AMS assumes to hold a minute of points.
    pub(crate) fn row_step(self) -> Step {
        if self.is_raw() { Step::Minute } else { self.level.step }
    }
}
