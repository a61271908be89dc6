//! The path and query of a page. Everything that a page shows follows from its address, so any view can be shared.

use std::fmt;
use std::ops::Range;

use axum::http::Uri;
use diagnosis::{Cause, Explanation, Kind};
use history::ApplicationInfo;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};

const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// Both the segments and the parameters are kept decoded.
#[derive(Clone, Default)]
pub struct Address {
    segments: Vec<String>,
    parameters: Vec<(String, String)>,
}

impl Address {
    pub fn parse(uri: &Uri) -> Self {
        let segments = uri.path().split('/').filter(|segment| !segment.is_empty());
        Self {
            segments: segments.map(|segment| percent_decode_str(segment).decode_utf8_lossy().into_owned()).collect(),
            parameters: form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()).into_owned().collect(),
        }
    }

    pub fn new(segments: impl IntoIterator<Item = impl ToString>) -> Self {
        Self::default().join(segments)
    }

    pub fn cluster(cluster: &str) -> Self {
        Self::new(["clusters", cluster])
    }

    /// The list of a cluster's applications.
    pub fn applications_of(cluster: &str) -> Self {
        Self::new(["applications"]).with("cluster", cluster)
    }

    pub fn application(info: &ApplicationInfo) -> Self {
        Self::new(["clusters", &info.cluster, "applications", &info.id])
    }

    /// The runs of a workload. Its name is a parameter, since a name such as `..` cannot be a segment.
    pub fn workload(name: &str) -> Self {
        Self::new(["workload"]).with("name", name)
    }

    /// The page of a run that has been explained.
    pub fn run(explanation: &Explanation) -> Self {
        Self::new(["clusters", &explanation.cluster, "applications", &explanation.application])
    }

    /// The page that shows one of a run's causes or findings best.
    pub fn cause(explanation: &Explanation, cause: &Cause) -> Self {
        let run = Self::run(explanation);
        match (cause.kind, cause.sql_execution, cause.stage.zip(cause.stage_attempt)) {
            (Kind::LostExecutors | Kind::FewerExecutors | Kind::IdleExecutors | Kind::OversizedExecutors, ..) => {
                run.join(["executors"])
            }
            (Kind::PlanChanged, Some(execution), _) | (_, Some(execution), None) => run.join(["sql"]).join([execution]),
            (kind, _, Some((stage, attempt))) if kind != Kind::DriverTime => {
                run.join(["stages"]).join([stage, attempt])
            }
            _ if cause.evidence.contains_key("container") => run.join(["logs"]),
            _ => cause.time_ms.as_ref().map_or_else(|| run.clone(), |time_ms| run.zoomed(&with_margin(time_ms))),
        }
    }

    /// Keeps the parameters, and replaces the path.
    pub fn with_path(&self, segments: impl IntoIterator<Item = impl ToString>) -> Self {
        Self { parameters: self.parameters.clone(), ..Self::new(segments) }
    }

    /// Keeps the parameters, and extends the path.
    pub fn join(&self, segments: impl IntoIterator<Item = impl ToString>) -> Self {
        let mut address = self.clone();
        address.segments.extend(segments.into_iter().map(|segment| segment.to_string()));
        address
    }

    /// Sets a parameter. An empty value removes it.
    #[expect(clippy::needless_pass_by_value, reason = "most values are numbers and literals")]
    pub fn with(&self, key: &str, value: impl ToString) -> Self {
        let mut address = self.without(key);
        let value = value.to_string();
        if !value.is_empty() {
            address.parameters.push((key.to_owned(), value));
        }
        address
    }

    pub fn without(&self, key: &str) -> Self {
        let mut address = self.clone();
        address.parameters.retain(|(name, _)| name != key);
        address
    }

    /// Sets the period that a timeline shows.
    pub fn zoomed(&self, time_ms: &Range<i64>) -> Self {
        self.with("from", time_ms.start).with("to", time_ms.end)
    }

    pub fn segments(&self) -> Vec<&str> {
        self.segments.iter().map(String::as_str).collect()
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.parameters.iter().map(|(name, _)| name.as_str())
    }

    /// Returns a parameter. A form submits its blank fields too, so a blank value counts as absent.
    pub fn get(&self, key: &str) -> Option<&str> {
        let (_, value) = self.parameters.iter().find(|(name, _)| name == key)?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    /// The encoded path, without the query.
    pub fn path(&self) -> String {
        let encoded = self.segments.iter().map(|segment| utf8_percent_encode(segment, ESCAPED).to_string());
        format!("{}/{}", crate::server::base_path(), encoded.collect::<Vec<_>>().join("/"))
    }
}

/// The encoded path of an application's page.
pub fn application_path(info: &ApplicationInfo) -> String {
    Address::application(info).path()
}

/// The encoded path of the page of a run that has been explained.
pub fn run_path(explanation: &Explanation) -> String {
    Address::run(explanation).path()
}

/// Gives each cause and finding the address of the page that shows it.
pub fn with_links(explanation: Explanation) -> Explanation {
    let linked = |causes: &[Cause]| {
        causes
            .iter()
            .map(|cause| Cause { link: Address::cause(&explanation, cause).to_string(), ..cause.clone() })
            .collect()
    };
    let (causes, findings) = (linked(&explanation.causes), linked(&explanation.findings));
    Explanation { causes, findings, ..explanation }
}

/// A period with some time on both sides, so that a timeline shows what came before and after it.
pub fn with_margin(time_ms: &Range<i64>) -> Range<i64> {
    let margin_ms = (time_ms.end.saturating_sub(time_ms.start) / 10).max(2000);
    time_ms.start.saturating_sub(margin_ms)..time_ms.end.saturating_add(margin_ms)
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(&self.parameters).finish();
        write!(f, "{}{}{query}", self.path(), if query.is_empty() { "" } else { "?" })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn any_name_comes_back_from_its_link(part in ".+", value in "\\S(.*\\S)?") {
            let parsed = Address::parse(&Address::new(["a", &part]).with("key", &value).to_string().parse()?);
            prop_assert_eq!((parsed.segments(), parsed.get("key")), (vec!["a", &part], Some(&*value)));
        }
    }
}
