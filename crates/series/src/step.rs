//! The resolutions at which a series can be read.

/// The width of the intervals into which time is divided. Intervals are aligned to the Unix epoch, so days are in UTC.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Step {
    /// A host's points as they were sent.
    Raw,
    /// 30 seconds, the finest step at which hosts are combined into a cluster's series.
    Slice,
    /// A clock minute. Only the series of a single host are read at this step.
    Minute,
    FiveMinutes,
    Hour,
    Day,
}

impl Step {
    /// Returns the width of an interval in milliseconds.
    #[inline]
    pub const fn ms(self) -> i64 {
        match self {
            Self::Raw => 1,
            Self::Slice => 30_000,
            Self::Minute => 60_000,
            Self::FiveMinutes => 300_000,
            Self::Hour => 3_600_000,
            Self::Day => 86_400_000,
        }
    }

    /// Returns the start of the interval that holds `time_ms`.
    #[inline]
    pub const fn floor(self, time_ms: i64) -> i64 {
        time_ms - time_ms.rem_euclid(self.ms())
    }

    /// Returns the start of the first interval that begins at or after `time_ms`.
    pub const fn ceil(self, time_ms: i64) -> i64 {
        self.floor(time_ms + self.ms() - 1)
    }
}
