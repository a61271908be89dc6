//! The ids that AMS gives to metrics and hosts. AMS calls them UUIDs, but they are MurmurHash3 hashes of the names.

use crate::metric::{Metric, Name};

/// The 16-byte id of a metric.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct MetricUuid(pub [u8; 16]);

/// The 4-byte id of a host.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct HostUuid(pub [u8; 4]);

/// A name to which AMS gives an id.
pub trait HasUuid {
    type Uuid: Copy + Eq + std::hash::Hash;

    /// Iterates over the ids that this name may get, in order of preference.
    ///
    /// The first is the id that AMS computes. If another name already has that id, AMS drops the new name's data.
    /// howdah takes the next choice instead.
    fn uuid_choices(&self) -> impl Iterator<Item = Self::Uuid>;
}

impl HasUuid for Metric {
    type Uuid = MetricUuid;

    fn uuid_choices(&self) -> impl Iterator<Item = MetricUuid> {
        let text = [&*self.name, &self.app, &self.instance].concat();
        let hashes = (0..=u32::MAX).filter_map(move |seed| murmur3::murmur3_x64_128(&mut text.as_bytes(), seed).ok());
        // In AMS's tables, an id of all zeros means "none".
        hashes.filter(|hash| *hash != 0).map(|hash| MetricUuid(hash.to_le_bytes()))
    }
}

/// A name by itself is taken for the name of a host.
impl HasUuid for Name {
    type Uuid = HostUuid;

    fn uuid_choices(&self) -> impl Iterator<Item = HostUuid> {
        let hashes = (0..=u32::MAX).filter_map(|seed| murmur3::murmur3_32(&mut self.as_bytes(), seed).ok());
        hashes.filter(|hash| *hash != 0).map(|hash| HostUuid(hash.to_le_bytes()))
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
