//! Reads the series of a request, in either version of the protocol.

use std::borrow::Cow;

use super::fields::{Value, take_field, take_varint};
use super::request::{InvalidRequest, Version, WriteRequest};
use super::writer::push_label;
use crate::labels::{InvalidLabels, Labels};
use crate::sample::Sample;

/// The key of the field that holds one label of a series in version 1.
const LABEL_KEY: u8 = 1 << 3 | 2;
/// What a sample or a symbol takes in memory. On the wire it may take two bytes, so their number needs a limit too.
const ITEM_SIZE: usize = 16;
/// In version 2 a short reference stands for a long text. The labels may come to this many times the limit on length.
const MAX_EXPANSION: usize = 16;
const METRIC_TYPES: [&str; 8] =
    ["unknown", "counter", "gauge", "histogram", "gaugehistogram", "summary", "info", "stateset"];

/// A request that is decompressed.
pub struct Message {
    version: Version,
    bytes: Vec<u8>,
    max_len: usize,
}

pub enum Entry<'a> {
    Series(RawSeries<'a>),
    /// Version 1 sends this apart from the series, with the name of the metric.
    Metadata(Cow<'a, str>, Metadata<'a>),
}

pub struct RawSeries<'a> {
    /// The labels as version 1 encodes them. [`parse_labels`] decodes them.
    pub labels: &'a [u8],
    pub samples: &'a [Sample],
    /// The number of its native histograms, which are not read.
    pub histograms: usize,
    pub metadata: Option<Metadata<'a>>,
}

/// What a sender says about a metric.
#[derive(Clone, Copy, Default)]
pub struct Metadata<'a> {
    kind: u64,
    help: &'a [u8],
    unit: &'a [u8],
}

/// The buffers that are used again for each series.
#[derive(Default)]
struct SeriesReader<'a> {
    symbols: Vec<&'a [u8]>,
    labels: Vec<u8>,
    references: Vec<u64>,
    samples: Vec<Sample>,
    max_len: usize,
}

impl Message {
    /// Fails if the request is longer than `max_len` once it is decompressed.
    pub fn unpack(request: &WriteRequest, max_len: usize) -> Result<Self, InvalidRequest> {
        Ok(Self { version: request.version, bytes: request.unpack(max_len)?, max_len })
    }

    /// Passes each entry to `visit`. An error means that the whole request must be dropped.
    pub fn for_each(&self, mut visit: impl FnMut(Entry)) -> Result<(), InvalidRequest> {
        let too_large = Err(InvalidRequest::TooLarge(self.max_len));
        let mut reader = SeriesReader { max_len: self.max_len, ..SeriesReader::default() };
        if self.version == Version::Two {
            reader.read_symbols(&self.bytes)?;
        }
        let (mut samples, mut labels_len) = (0, 0);
        let mut rest = &self.bytes[..];
        while !rest.is_empty() {
            let series = match (self.version, take_field(&mut rest)?) {
                (Version::One, (1, Value::Bytes(series))) => reader.read_version_1(series)?,
                (Version::Two, (5, Value::Bytes(series))) => reader.read_version_2(series)?,
                (Version::One, (3, Value::Bytes(metadata))) => {
                    visit(read_metadata(metadata)?);
                    continue;
                }
                // These are the other version's series. Skipping them would acknowledge samples that are not stored.
                (Version::One, (5, _)) | (Version::Two, (1, _)) => return Err(InvalidRequest::Malformed),
                _ => continue,
            };
            samples += series.samples.len();
            labels_len += series.labels.len();
            if samples > self.max_len / ITEM_SIZE || labels_len / MAX_EXPANSION > self.max_len {
                return too_large;
            }
            visit(Entry::Series(series));
        }
        Ok(())
    }
}

impl<'a> SeriesReader<'a> {
    fn read_symbols(&mut self, mut message: &'a [u8]) -> Result<(), InvalidRequest> {
        while !message.is_empty() {
            if let (4, Value::Bytes(symbol)) = take_field(&mut message)? {
                self.symbols.push(symbol);
                self.check_count(self.symbols.len())?;
            }
        }
        Ok(())
    }

    fn read_version_1(&mut self, series: &'a [u8]) -> Result<RawSeries<'_>, InvalidRequest> {
        // Every known sender puts the labels first, so they are one stretch of the message.
        let mut rest = series;
        while rest.first() == Some(&LABEL_KEY) {
            take_field(&mut rest)?;
        }
        let leading = &series[..series.len() - rest.len()];
        self.labels.clear();
        self.samples.clear();
        let mut histograms = 0;
        while !rest.is_empty() {
            let before = rest;
            match take_field(&mut rest)? {
                (1, Value::Bytes(_)) => self.labels.extend_from_slice(&before[..before.len() - rest.len()]),
                (2, Value::Bytes(sample)) => self.read_sample(sample)?,
                (4, _) => histograms += 1,
                _ => {}
            }
        }
        let labels = if self.labels.is_empty() {
            leading
        } else {
            self.labels.extend_from_slice(leading);
            &self.labels
        };
        Ok(RawSeries { labels, samples: &self.samples, histograms, metadata: None })
    }

    fn read_version_2(&mut self, mut series: &'a [u8]) -> Result<RawSeries<'_>, InvalidRequest> {
        self.references.clear();
        self.samples.clear();
        let mut histograms = 0;
        let mut metadata = None;
        while !series.is_empty() {
            match take_field(&mut series)? {
                (1, Value::Varint(reference)) => self.references.push(reference),
                (1, Value::Bytes(mut packed)) => {
                    while !packed.is_empty() && self.check_count(self.references.len()).is_ok() {
                        self.references.push(take_varint(&mut packed)?);
                    }
                }
                (2, Value::Bytes(sample)) => self.read_sample(sample)?,
                (3, _) => histograms += 1,
                (5, Value::Bytes(fields)) => metadata = Some(self.read_metadata_of_series(fields)?),
                _ => {}
            }
            self.check_count(self.references.len())?;
        }
        let (pairs, []) = self.references.as_chunks() else { return Err(InvalidRequest::Malformed) };
        self.labels.clear();
        for [name, value] in pairs {
            let (name, value) = (self.symbol(*name)?, self.symbol(*value)?);
            // Labels past the limit are refused anyway.
            if self.labels.len() <= Labels::MAX_LEN {
                push_label(&mut self.labels, name, value);
            }
        }
        Ok(RawSeries { labels: &self.labels, samples: &self.samples, histograms, metadata })
    }

    #[inline]
    fn read_sample(&mut self, mut fields: &[u8]) -> Result<(), InvalidRequest> {
        let mut sample = Sample::default();
        while !fields.is_empty() {
            match take_field(&mut fields)? {
                (1, Value::Double(value)) => sample.value = value,
                (2, Value::Varint(time_ms)) => sample.time_ms = time_ms.cast_signed(),
                (1 | 2, _) => return Err(InvalidRequest::Malformed),
                _ => {}
            }
        }
        self.samples.push(sample);
        self.check_count(self.samples.len())
    }

    fn read_metadata_of_series(&self, mut fields: &[u8]) -> Result<Metadata<'a>, InvalidRequest> {
        let mut metadata = Metadata::default();
        while !fields.is_empty() {
            match take_field(&mut fields)? {
                (1, Value::Varint(kind)) => metadata.kind = kind,
                (3, Value::Varint(help)) => metadata.help = self.symbol(help)?,
                (4, Value::Varint(unit)) => metadata.unit = self.symbol(unit)?,
                _ => {}
            }
        }
        Ok(metadata)
    }

    fn symbol(&self, reference: u64) -> Result<&'a [u8], InvalidRequest> {
        self.symbols.get(reference as usize).copied().ok_or(InvalidRequest::Malformed)
    }

    fn check_count(&self, count: usize) -> Result<(), InvalidRequest> {
        if count > self.max_len / ITEM_SIZE { Err(InvalidRequest::TooLarge(self.max_len)) } else { Ok(()) }
    }
}

impl Metadata<'_> {
    /// The metric's type, its help and its unit.
    pub fn texts(&self) -> [String; 3] {
        let kind = METRIC_TYPES.get(self.kind as usize).unwrap_or(&METRIC_TYPES[0]).as_bytes();
        [kind, self.help, self.unit].map(|text| String::from_utf8_lossy(text).into_owned())
    }
}

fn read_metadata(mut fields: &[u8]) -> Result<Entry<'_>, InvalidRequest> {
    let mut metric = Cow::default();
    let mut metadata = Metadata::default();
    while !fields.is_empty() {
        match take_field(&mut fields)? {
            (1, Value::Varint(kind)) => metadata.kind = kind,
            (2, Value::Bytes(name)) => metric = String::from_utf8_lossy(name),
            (4, Value::Bytes(help)) => metadata.help = help,
            (5, Value::Bytes(unit)) => metadata.unit = unit,
            _ => {}
        }
    }
    Ok(Entry::Metadata(metric, metadata))
}

/// Decodes and checks [`RawSeries::labels`].
pub fn parse_labels(mut raw: &[u8]) -> Result<Labels, InvalidLabels> {
    if raw.len() > Labels::MAX_LEN {
        return Err(InvalidLabels::TooLong);
    }
    let text = |bytes| str::from_utf8(bytes).map_err(|_| InvalidLabels::NotText);
    let mut pairs = Vec::with_capacity(16);
    while !raw.is_empty() {
        let Ok((_, Value::Bytes(mut fields))) = take_field(&mut raw) else { return Err(InvalidLabels::NotText) };
        let mut pair = ("", "");
        while !fields.is_empty() {
            match take_field(&mut fields).map_err(|_| InvalidLabels::NotText)? {
                (1, Value::Bytes(name)) => pair.0 = text(name)?,
                (2, Value::Bytes(value)) => pair.1 = text(value)?,
                _ => {}
            }
        }
        pairs.push(pair);
    }
    Labels::checked(pairs)
}
