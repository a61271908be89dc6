//! Compares the reader and the writer with `prost`, which is given the protocol's own definitions.

use proptest::collection::{btree_map, vec};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use prost::Message as _;

use super::*;
use crate::{Labels, METRIC_NAME, Sample};

#[derive(Clone, PartialEq, prost::Message)]
struct ProstSample {
    #[prost(double, tag = "1")]
    value: f64,
    #[prost(int64, tag = "2")]
    time_ms: i64,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Label {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Clone, PartialEq, prost::Message)]
struct SeriesOne {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Label>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<ProstSample>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct RequestOne {
    #[prost(message, repeated, tag = "1")]
    series: Vec<SeriesOne>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct SeriesTwo {
    #[prost(uint32, repeated, tag = "1")]
    references: Vec<u32>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<ProstSample>,
}

#[derive(Clone, PartialEq, prost::Message)]
struct RequestTwo {
    #[prost(string, repeated, tag = "4")]
    symbols: Vec<String>,
    #[prost(message, repeated, tag = "5")]
    series: Vec<SeriesTwo>,
}

const MAX_LEN: usize = 1 << 20;

fn request(version: Version, message: &[u8]) -> WriteRequest {
    WriteRequest { version, compression: Compression::Zstd, body: zstd::bulk::compress(message, 1).unwrap().into() }
}

fn read(request: &WriteRequest) -> Result<Vec<(Labels, Vec<Sample>)>, InvalidRequest> {
    let mut found = Vec::new();
    Message::unpack(request, MAX_LEN)?.for_each(|entry| {
        if let Entry::Series(series) = entry {
            found.extend(parse_labels(series.labels).map(|labels| (labels, series.samples.to_vec())));
        }
    })?;
    Ok(found)
}

fn any_series() -> impl Strategy<Value = SeriesOne> {
    let samples = vec((prop_oneof![Just(0.0), -1e9..1e9], prop_oneof![Just(0), any::<i64>()]), 0..4);
    (btree_map("[a-cA]{1,2}", "[xé]{1,90}", 0..4), samples).prop_map(|(mut labels, samples)| {
        labels.insert(METRIC_NAME.into(), "up".into());
        SeriesOne {
            labels: labels.into_iter().map(|(name, value)| Label { name, value }).collect(),
            samples: samples.into_iter().map(|(value, time_ms)| ProstSample { value, time_ms }).collect(),
        }
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

    #[test]
    fn both_versions_are_read_and_one_is_written_as_prost_does(series in vec(any_series(), 1..4)) {
        let mut expected = Vec::new();
        let mut two = RequestTwo { symbols: vec![String::new()], series: Vec::new() };
        let mut writer = Writer::default();
        for SeriesOne { labels, samples } in &series {
            let first = two.symbols.len() as u32;
            two.symbols.extend(labels.iter().flat_map(|label| [label.name.clone(), label.value.clone()]));
            two.series.push(SeriesTwo { references: (first..two.symbols.len() as u32).collect(), samples: samples.clone() });
            let labels = Labels::from_sorted(labels.iter().map(|label| (&label.name, &label.value)));
            let samples: Vec<_> = samples.iter().map(|&ProstSample { value, time_ms }| Sample { time_ms, value }).collect();
            writer.push(&labels, samples.clone());
            expected.push((labels, samples));
        }
        let one = RequestOne { series };
        prop_assert_eq!(&read(&request(Version::One, &one.encode_to_vec())).unwrap(), &expected);
        prop_assert_eq!(&read(&request(Version::Two, &two.encode_to_vec())).unwrap(), &expected);
        prop_assert_eq!(read(&request(Version::One, &two.encode_to_vec())), Err(InvalidRequest::Malformed));
        prop_assert_eq!(RequestOne::decode(&writer.finish().unpack(MAX_LEN).unwrap()[..]).unwrap(), one);
    }

    #[test]
    fn a_message_that_is_cut_short_is_refused(series in any_series(), cut in 1..10_usize) {
        let message = RequestOne { series: vec![series] }.encode_to_vec();
        prop_assert_eq!(read(&request(Version::One, &message[..message.len() - cut])), Err(InvalidRequest::Malformed));
    }
}

#[test]
fn a_small_body_that_stands_for_much_is_refused() {
    let too_large = Err(InvalidRequest::TooLarge(MAX_LEN));
    assert_eq!(read(&request(Version::One, &vec![0; 2 * MAX_LEN])), too_large);
    let empty_samples = SeriesOne { labels: Vec::new(), samples: vec![ProstSample::default(); MAX_LEN / 4] };
    assert_eq!(read(&request(Version::One, &RequestOne { series: vec![empty_samples] }.encode_to_vec())), too_large);
    let series = vec![SeriesTwo { references: vec![1, 1], samples: Vec::new() }; 10_000];
    let long_labels = RequestTwo { symbols: vec![String::new(), "x".repeat(5000)], series };
    assert_eq!(read(&request(Version::Two, &long_labels.encode_to_vec())), too_large);
}
