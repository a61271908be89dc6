//! Writes a request of version 1, which every receiver takes.

use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint};

use super::request::{Compression, Version, WriteRequest};
use crate::labels::Labels;
use crate::sample::{LabelledSeries, Sample};

#[derive(Default)]
pub struct Writer {
    message: Vec<u8>,
    series: Vec<u8>,
}

impl Writer {
    pub fn request_of(series: &[LabelledSeries]) -> WriteRequest {
        let mut writer = Self::default();
        series.iter().for_each(|series| writer.push(&series.labels, series.samples.iter().copied()));
        writer.finish()
    }

    pub fn push(&mut self, labels: &Labels, samples: impl IntoIterator<Item = Sample>) {
        self.push_raw(&Self::raw_labels(labels), samples);
    }

    /// Encodes labels for [`Self::push_raw`], sorted by name as the protocol demands.
    pub fn raw_labels(labels: &Labels) -> Vec<u8> {
        let mut pairs: Vec<_> = labels.pairs().collect();
        pairs.sort_unstable();
        let mut raw = Vec::new();
        pairs.iter().for_each(|(name, value)| push_label(&mut raw, name.as_bytes(), value.as_bytes()));
        raw
    }

    /// Adds a series whose labels are encoded already.
    pub fn push_raw(&mut self, labels: &[u8], samples: impl IntoIterator<Item = Sample>) {
        let series = &mut self.series;
        labels.clone_into(series);
        for Sample { time_ms, value } in samples {
            let time = time_ms.cast_unsigned();
            begin_field(series, 2, 2 + size_of::<f64>() + encoded_len_varint(time));
            encode_key(1, WireType::SixtyFourBit, series);
            series.extend(value.to_le_bytes());
            encode_key(2, WireType::Varint, series);
            encode_varint(time, series);
        }
        push_field(&mut self.message, 1, series);
    }

    pub fn finish(self) -> WriteRequest {
        let body = snap::raw::Encoder::new().compress_vec(&self.message).expect("a message is shorter than 4 GiB");
        WriteRequest { version: Version::One, compression: Compression::Snappy, body: body.into() }
    }
}

pub(super) fn push_label(series: &mut Vec<u8>, name: &[u8], value: &[u8]) {
    let field_len = |text: &[u8]| 1 + encoded_len_varint(text.len() as u64) + text.len();
    begin_field(series, 1, field_len(name) + field_len(value));
    push_field(series, 1, name);
    push_field(series, 2, value);
}

fn push_field(message: &mut Vec<u8>, number: u32, bytes: &[u8]) {
    begin_field(message, number, bytes.len());
    message.extend_from_slice(bytes);
}

fn begin_field(message: &mut Vec<u8>, number: u32, len: usize) {
    encode_key(number, WireType::LengthDelimited, message);
    encode_varint(len as u64, message);
}
