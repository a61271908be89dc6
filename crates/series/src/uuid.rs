//! AMS's ids, which are MurmurHash3 sums of names.

use crate::{Metric, Name};

/// The 16-byte id of a metric.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MetricUuid(pub [u8; 16]);

/// The 4-byte id of a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostUuid(pub [u8; 4]);

/// A name that AMS gives an id.
pub trait HasUuid {
    /// The kind of id.
    type Uuid: Copy + Eq + std::hash::Hash;

    /// The ids that this name may have, best first. The first is AMS's own. Where another name has
    /// that, AMS drops the newcomer's data, while howdah goes on to the next.
    fn uuid_choices(&self) -> impl Iterator<Item = Self::Uuid>;
}

impl HasUuid for Metric {
    type Uuid = MetricUuid;

    fn uuid_choices(&self) -> impl Iterator<Item = MetricUuid> {
        let text = [&*self.name, &self.app, &self.instance].concat();
        let sums = (0..=u32::MAX).filter_map(move |seed| murmur3::murmur3_x64_128(&mut text.as_bytes(), seed).ok());
        // All zeros means "none" in AMS's tables.
        sums.filter(|sum| *sum != 0).map(|sum| MetricUuid(sum.to_le_bytes()))
    }
}

/// A bare name is a host's.
impl HasUuid for Name {
    type Uuid = HostUuid;

    fn uuid_choices(&self) -> impl Iterator<Item = HostUuid> {
        let sums = (0..=u32::MAX).filter_map(|seed| murmur3::murmur3_32(&mut self.as_bytes(), seed).ok());
        sums.filter(|sum| *sum != 0).map(|sum| HostUuid(sum.to_le_bytes()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(table: &str) -> Vec<Vec<&str>> {
        table.lines().filter(|line| !line.starts_with('#')).map(|line| line.split('\t').collect()).collect()
    }

    fn metric_hex(metric: &Metric) -> String {
        format!("{:032X}", u128::from_be_bytes(metric.uuid_choices().next().unwrap().0))
    }

    #[test]
    fn metric_ids_equal_those_of_a_real_cluster() {
        let vectors = rows(include_str!("../testdata/metric-uuids.tsv"));
        assert_eq!(vectors.len(), 70);
        for row in vectors {
            assert_eq!(metric_hex(&Metric::new(row[1], row[0])), row[2], "{row:?}");
        }
    }

    #[test]
    fn the_instance_follows_the_app() {
        let plain = Metric::new("HOST", "cpu_user");
        assert_eq!(metric_hex(&plain), "3BA52C61D77295487C8F51163EDC253A");
        assert_eq!(metric_hex(&Metric { instance: "prod".into(), ..plain }), "ECAB86ECCEC1E9736C0B9A332798F1A7");
    }

    #[test]
    fn host_ids_equal_those_of_ams() {
        let vectors = rows(include_str!("../testdata/host-uuids.tsv"));
        assert_eq!(vectors.len(), 19);
        for row in vectors {
            let uuid = Name::from(row[0]).uuid_choices().next().unwrap();
            assert_eq!(format!("{:08X}", u32::from_be_bytes(uuid.0)), row[1], "{row:?}");
        }
    }
}
