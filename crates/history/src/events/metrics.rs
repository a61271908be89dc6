//! Spark's task metrics and executor metrics, with their names in the event log and in the history API.
//!
//! Both are held as plain arrays of numbers, because a log can have millions of tasks.

use std::fmt;
use std::ops::{AddAssign, Index};

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// Defines [`TaskMetric`] from a table. Each row has the variant, its key in the log, its path in the API's task, and
/// its field in the API's stage.
macro_rules! task_metrics {
    ($($variant:ident: $logged:literal, $task_path:literal, $stage_field:literal;)*) => {
        /// One of a task's metrics. CPU times and the shuffle's write time are in nanoseconds, and other times are in
        /// milliseconds.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum TaskMetric { $($variant),* }

        impl TaskMetric {
            pub(crate) const ALL: [Self; TASK_METRIC_COUNT] = [$(Self::$variant),*];
            const LOGGED_NAMES: [&str; TASK_METRIC_COUNT] = [$($logged),*];

            /// Where the history API puts this metric in a task's `taskMetrics`, with dots between the levels.
            pub(crate) fn api_task_path(self) -> &'static str {
                match self { $(Self::$variant => $task_path),* }
            }

            /// The field in which the history API gives this metric's sum over a stage.
            pub(crate) fn api_stage_field(self) -> &'static str {
                match self { $(Self::$variant => $stage_field),* }
            }
        }
    };
}

// The rows are in the order in which Spark logs them, so a parser nearly always finds a key in the row after the last.
task_metrics! {
    DeserializeTime: "Executor Deserialize Time", "executorDeserializeTime", "executorDeserializeTime";
    DeserializeCpuTime: "Executor Deserialize CPU Time", "executorDeserializeCpuTime", "executorDeserializeCpuTime";
    RunTime: "Executor Run Time", "executorRunTime", "executorRunTime";
    CpuTime: "Executor CPU Time", "executorCpuTime", "executorCpuTime";
    PeakMemory: "Peak Execution Memory", "peakExecutionMemory", "peakExecutionMemory";
    ResultSize: "Result Size", "resultSize", "resultSize";
    GcTime: "JVM GC Time", "jvmGcTime", "jvmGcTime";
    SerializeTime: "Result Serialization Time", "resultSerializationTime", "resultSerializationTime";
    MemorySpilled: "Memory Bytes Spilled", "memoryBytesSpilled", "memoryBytesSpilled";
    DiskSpilled: "Disk Bytes Spilled", "diskBytesSpilled", "diskBytesSpilled";
    RemoteBlocks: "Remote Blocks Fetched", "shuffleReadMetrics.remoteBlocksFetched", "shuffleRemoteBlocksFetched";
    LocalBlocks: "Local Blocks Fetched", "shuffleReadMetrics.localBlocksFetched", "shuffleLocalBlocksFetched";
    FetchWaitTime: "Fetch Wait Time", "shuffleReadMetrics.fetchWaitTime", "shuffleFetchWaitTime";
    RemoteBytes: "Remote Bytes Read", "shuffleReadMetrics.remoteBytesRead", "shuffleRemoteBytesRead";
    RemoteBytesToDisk: "Remote Bytes Read To Disk", "shuffleReadMetrics.remoteBytesReadToDisk", "shuffleRemoteBytesReadToDisk";
    LocalBytes: "Local Bytes Read", "shuffleReadMetrics.localBytesRead", "shuffleLocalBytesRead";
    ShuffleRecordsRead: "Total Records Read", "shuffleReadMetrics.recordsRead", "shuffleReadRecords";
    RemoteRequestTime: "Remote Requests Duration", "shuffleReadMetrics.remoteReqsDuration", "shuffleRemoteReqsDuration";
    CorruptMergedChunks: "Corrupt Merged Block Chunks",
        "shuffleReadMetrics.shufflePushReadMetrics.corruptMergedBlockChunks", "shuffleCorruptMergedBlockChunks";
    MergedFallbacks: "Merged Fetch Fallback Count",
        "shuffleReadMetrics.shufflePushReadMetrics.mergedFetchFallbackCount", "shuffleMergedFetchFallbackCount";
    MergedRemoteBlocks: "Merged Remote Blocks Fetched",
        "shuffleReadMetrics.shufflePushReadMetrics.remoteMergedBlocksFetched", "shuffleMergedRemoteBlocksFetched";
    MergedLocalBlocks: "Merged Local Blocks Fetched",
        "shuffleReadMetrics.shufflePushReadMetrics.localMergedBlocksFetched", "shuffleMergedLocalBlocksFetched";
    MergedRemoteChunks: "Merged Remote Chunks Fetched",
        "shuffleReadMetrics.shufflePushReadMetrics.remoteMergedChunksFetched", "shuffleMergedRemoteChunksFetched";
    MergedLocalChunks: "Merged Local Chunks Fetched",
        "shuffleReadMetrics.shufflePushReadMetrics.localMergedChunksFetched", "shuffleMergedLocalChunksFetched";
    MergedRemoteBytes: "Merged Remote Bytes Read",
        "shuffleReadMetrics.shufflePushReadMetrics.remoteMergedBytesRead", "shuffleMergedRemoteBytesRead";
    MergedLocalBytes: "Merged Local Bytes Read",
        "shuffleReadMetrics.shufflePushReadMetrics.localMergedBytesRead", "shuffleMergedLocalBytesRead";
    MergedRequestTime: "Merged Remote Requests Duration",
        "shuffleReadMetrics.shufflePushReadMetrics.remoteMergedReqsDuration", "shuffleMergedRemoteReqsDuration";
    ShuffleBytesWritten: "Shuffle Bytes Written", "shuffleWriteMetrics.bytesWritten", "shuffleWriteBytes";
    ShuffleWriteTime: "Shuffle Write Time", "shuffleWriteMetrics.writeTime", "shuffleWriteTime";
    ShuffleRecordsWritten: "Shuffle Records Written", "shuffleWriteMetrics.recordsWritten", "shuffleWriteRecords";
    InputBytes: "Bytes Read", "inputMetrics.bytesRead", "inputBytes";
    InputRecords: "Records Read", "inputMetrics.recordsRead", "inputRecords";
    OutputBytes: "Bytes Written", "outputMetrics.bytesWritten", "outputBytes";
    OutputRecords: "Records Written", "outputMetrics.recordsWritten", "outputRecords";
}

const TASK_METRIC_COUNT: usize = 34;
/// The nested objects in which the log groups a task's metrics. Their keys are unique, so the nesting is ignored.
pub(super) const GROUPS: [&str; 6] = [
    "Shuffle Read Metrics",
    "Push Based Shuffle",
    "Shuffle Push Read Metrics",
    "Shuffle Write Metrics",
    "Input Metrics",
    "Output Metrics",
];
/// The executor metrics, which have the same names in the log and in the history API.
pub(crate) const EXECUTOR_METRIC_NAMES: [&str; 23] = [
    "JVMHeapMemory",
    "JVMOffHeapMemory",
    "OnHeapExecutionMemory",
    "OffHeapExecutionMemory",
    "OnHeapStorageMemory",
    "OffHeapStorageMemory",
    "OnHeapUnifiedMemory",
    "OffHeapUnifiedMemory",
    "DirectPoolMemory",
    "MappedPoolMemory",
    "ProcessTreeJVMVMemory",
    "ProcessTreeJVMRSSMemory",
    "ProcessTreePythonVMemory",
    "ProcessTreePythonRSSMemory",
    "ProcessTreeOtherVMemory",
    "ProcessTreeOtherRSSMemory",
    "MinorGCCount",
    "MinorGCTime",
    "MajorGCCount",
    "MajorGCTime",
    "TotalGCTime",
    "ConcurrentGCCount",
    "ConcurrentGCTime",
];

/// A value for each [`TaskMetric`], either of one task or summed over many.
pub type TaskMetrics = MetricValues<TASK_METRIC_COUNT>;
/// A value for each of [`EXECUTOR_METRIC_NAMES`].
pub(crate) type ExecutorMetrics = MetricValues<{ EXECUTOR_METRIC_NAMES.len() }>;

/// A value for each of a fixed list of metrics. In a log it is a JSON object, and in an index it is a row of numbers.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct MetricValues<const N: usize>(pub(crate) [i64; N]);

impl<const N: usize> MetricValues<N> {
    /// The length tells the two lists of metrics apart.
    pub(super) fn logged_names() -> &'static [&'static str] {
        if N == TASK_METRIC_COUNT { &TaskMetric::LOGGED_NAMES } else { &EXECUTOR_METRIC_NAMES }
    }
}

impl TaskMetrics {
    /// The shuffle bytes that were read, from local and from remote blocks.
    pub fn shuffle_bytes_read(&self) -> i64 {
        self[TaskMetric::LocalBytes].saturating_add(self[TaskMetric::RemoteBytes])
    }

    /// The bytes that were read from input and from shuffles.
    pub fn bytes_read(&self) -> i64 {
        self[TaskMetric::InputBytes].saturating_add(self.shuffle_bytes_read())
    }

    /// The records that were read from input and from shuffles.
    pub fn records_read(&self) -> i64 {
        self[TaskMetric::InputRecords].saturating_add(self[TaskMetric::ShuffleRecordsRead])
    }
}

impl ExecutorMetrics {
    /// Raises each of `peaks` to at least its value in `seen`. Spark marks metrics that it never measured with a heap
    /// size of -1, and those do not start a set of peaks.
    pub(crate) fn update_peaks(peaks: &mut Option<Self>, seen: &Self) {
        match peaks {
            Some(peaks) => peaks.0.iter_mut().zip(seen.0).for_each(|(peak, value)| *peak = value.max(*peak)),
            None => *peaks = (seen.0[0] >= 0).then_some(*seen),
        }
    }

    pub(crate) fn get(&self, name: &str) -> i64 {
        EXECUTOR_METRIC_NAMES.iter().position(|known| *known == name).map_or(0, |index| self.0[index])
    }
}

impl Index<TaskMetric> for TaskMetrics {
    type Output = i64;

    fn index(&self, metric: TaskMetric) -> &i64 {
        &self.0[metric as usize]
    }
}

impl AddAssign<&Self> for TaskMetrics {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum = sum.saturating_add(value));
    }
}

impl<const N: usize> Default for MetricValues<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Serialize for MetricValues<N> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut row = serializer.serialize_tuple(N)?;
        self.0.iter().try_for_each(|value| row.serialize_element(value))?;
        row.end()
    }
}

impl<'de, const N: usize> Deserialize<'de> for MetricValues<N> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut numbers = Self::default();
        let visitor = &mut ValuesVisitor { names: Self::logged_names(), values: &mut numbers.0, next: 0 };
        if deserializer.is_human_readable() {
            deserializer.deserialize_map(visitor)?;
        } else {
            deserializer.deserialize_tuple(N, visitor)?;
        }
        Ok(numbers)
    }
}

/// Fills `values` from either form.
struct ValuesVisitor<'a> {
    names: &'a [&'a str],
    values: &'a mut [i64],
    /// The index in `names` at which the search for the next key starts.
    next: usize,
}

impl<'de> Visitor<'de> for &mut ValuesVisitor<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("metrics")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut row: A) -> Result<(), A::Error> {
        for value in &mut *self.values {
            *value = row.next_element()?.ok_or_else(|| A::Error::custom("too few metrics"))?;
        }
        Ok(())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut object: A) -> Result<(), A::Error> {
        while let Some(key) = object.next_key::<&str>()? {
            let mut search_order = (self.next..self.names.len()).chain(0..self.next);
            match search_order.find(|index| self.names[*index] == key) {
                Some(index) => {
                    self.values[index] = object.next_value()?;
                    self.next = index + 1;
                }
                None if GROUPS.contains(&key) => object.next_value_seed(&mut *self)?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

/// Lets the visitor descend into a group.
impl<'de> DeserializeSeed<'de> for &mut ValuesVisitor<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
        deserializer.deserialize_map(self)
    }
}
