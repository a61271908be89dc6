//! The numbers that Spark keeps of each task and of each executor's memory, and their names in each place.

use std::fmt;
use std::ops::{AddAssign, Index};

use serde::de::{DeserializeSeed, Error, IgnoredAny, MapAccess, SeqAccess, Visitor};
use serde::ser::SerializeTuple;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

macro_rules! figures {
    ($($figure:ident: $logged:literal, $of_task:literal, $of_stage:literal;)*) => {
        /// One of a task's numbers. CPU times and the shuffle's write time are nanoseconds, other times milliseconds.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        #[expect(missing_docs, reason = "these are Spark's task metrics")]
        pub enum TaskMetric { $($figure),* }

        impl TaskMetric {
            pub(crate) const ALL: [Self; TASK_LEN] = [$(Self::$figure),*];
            const LOGGED: [&str; TASK_LEN] = [$($logged),*];

            /// Its path in the API's task, and its name in the API's stage.
            pub(crate) fn api_names(self) -> (&'static str, &'static str) {
                match self { $(Self::$figure => ($of_task, $of_stage)),* }
            }
        }
    };
}

// In the order of the log, which makes each key's lookup one comparison.
figures! {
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

const TASK_LEN: usize = 34;
pub(crate) const GROUPS: [&str; 6] = [
    "Shuffle Read Metrics",
    "Push Based Shuffle",
    "Shuffle Push Read Metrics",
    "Shuffle Write Metrics",
    "Input Metrics",
    "Output Metrics",
];
pub(crate) const PEAK_NAMES: [&str; 23] = [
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

/// A value for each [`TaskMetric`]: of one task, or summed over many.
pub type TaskMetrics = Numbers<TASK_LEN>;
/// A value for each of [`PEAK_NAMES`].
pub(crate) type Peaks = Numbers<{ PEAK_NAMES.len() }>;

/// An object with named numbers in a log, and a plain row of them in an index.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Numbers<const N: usize>(pub(crate) [i64; N]);

impl<const N: usize> Numbers<N> {
    pub(crate) fn logged_names() -> &'static [&'static str] {
        if N == TASK_LEN { &TaskMetric::LOGGED } else { &PEAK_NAMES }
    }
}

impl TaskMetrics {
    /// Local and remote together.
    pub fn shuffle_bytes_read(&self) -> i64 {
        self[TaskMetric::LocalBytes].saturating_add(self[TaskMetric::RemoteBytes])
    }

    /// Input and shuffle together.
    pub fn bytes_read(&self) -> i64 {
        self[TaskMetric::InputBytes].saturating_add(self.shuffle_bytes_read())
    }

    /// Input and shuffle together.
    pub fn records_read(&self) -> i64 {
        self[TaskMetric::InputRecords].saturating_add(self[TaskMetric::ShuffleRecordsRead])
    }
}

impl Peaks {
    /// Spark marks peaks that were never taken with a heap of -1.
    pub(crate) fn raise(peaks: &mut Option<Self>, seen: &Self) {
        match peaks {
            Some(peaks) => peaks.0.iter_mut().zip(seen.0).for_each(|(peak, value)| *peak = value.max(*peak)),
            None => *peaks = (seen.0[0] >= 0).then_some(*seen),
        }
    }

    pub(crate) fn get(&self, name: &str) -> i64 {
        PEAK_NAMES.iter().position(|known| *known == name).map_or(0, |index| self.0[index])
    }
}

impl Index<TaskMetric> for TaskMetrics {
    type Output = i64;

    fn index(&self, figure: TaskMetric) -> &i64 {
        &self.0[figure as usize]
    }
}

impl AddAssign<&Self> for TaskMetrics {
    fn add_assign(&mut self, other: &Self) {
        self.0.iter_mut().zip(other.0).for_each(|(sum, value)| *sum = sum.saturating_add(value));
    }
}

impl<const N: usize> Default for Numbers<N> {
    fn default() -> Self {
        Self([0; N])
    }
}

impl<const N: usize> Serialize for Numbers<N> {
    fn serialize<S: Serializer>(&self, to: S) -> Result<S::Ok, S::Error> {
        let mut row = to.serialize_tuple(N)?;
        self.0.iter().try_for_each(|value| row.serialize_element(value))?;
        row.end()
    }
}

impl<'de, const N: usize> Deserialize<'de> for Numbers<N> {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let mut numbers = Self::default();
        let filler = &mut Filler { names: Self::logged_names(), values: &mut numbers.0, next: 0 };
        if from.is_human_readable() { from.deserialize_map(filler) } else { from.deserialize_tuple(N, filler) }?;
        Ok(numbers)
    }
}

struct Filler<'a> {
    names: &'a [&'a str],
    values: &'a mut [i64],
    next: usize,
}

impl<'de> Visitor<'de> for &mut Filler<'_> {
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
            match (self.next..self.names.len()).chain(0..self.next).find(|index| self.names[*index] == key) {
                Some(index) => (self.values[index], self.next) = (object.next_value()?, index + 1),
                None if GROUPS.contains(&key) => object.next_value_seed(&mut *self)?,
                None => _ = object.next_value::<IgnoredAny>()?,
            }
        }
        Ok(())
    }
}

impl<'de> DeserializeSeed<'de> for &mut Filler<'_> {
    type Value = ();

    fn deserialize<D: Deserializer<'de>>(self, from: D) -> Result<(), D::Error> {
        from.deserialize_map(self)
    }
}
