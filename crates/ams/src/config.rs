//! Takes howdah's rules from the settings of an ams-site.xml. The caller reads the files.

use std::collections::BTreeMap;
use std::io;

use regex::RegexSet;

use crate::rules::{BadLine, NameList, Rules, name_patterns, regex_message};

const PREFIX: &str = "timeline.metrics.";
const DEFAULT_ALLOW_LIST: &str = "/etc/ambari-metrics-collector/conf/metrics_whitelist";
const OWN_HBASE_LIST: &str = "amshbase_metrics_whitelist";
/// The TTLs of the hosts' tables and of the cluster's, each from the finest precision to the coarsest.
const TTL_KEYS: [[&str; 4]; 2] = [
    ["host.aggregator.ttl", "host.aggregator.minute.ttl", "host.aggregator.hourly.ttl", "host.aggregator.daily.ttl"],
    [
        "cluster.aggregator.second.ttl",
        "cluster.aggregator.minute.ttl",
        "cluster.aggregator.hourly.ttl",
        "cluster.aggregator.daily.ttl",
    ],
];

/// What howdah takes from an ams-site.xml.
#[derive(Debug, Clone, Default)]
pub struct AmsConfig {
    pub rules: Rules,
    /// The address to listen on, as it is written in the file.
    pub address: Option<String>,
    /// Whether clients expect TLS.
    pub needs_tls: bool,
    /// How long AMS keeps each kind of row, in the order of [`series::Retention::KINDS`]. It is 0 where no TTL is set.
    pub retention_days: [u16; 5],
    /// The keys that have no meaning to howdah.
    pub ignored: Vec<String>,
}

/// A setting, or a file that it names, which the user must correct.
#[derive(Debug, thiserror::Error)]
pub enum ConfigError {
    #[error("{key} must be {expected}")]
    BadValue { key: String, expected: &'static str },
    #[error("{key}: {}", regex_message(cause))]
    BadPattern { key: String, cause: regex::Error },
    #[error("the list {path} does not exist; create it or correct the setting")]
    MissingList { path: String },
    #[error("cannot read the list {path}: {cause}")]
    UnreadableList { path: String, cause: io::Error },
    #[error("{path}, line {line}: {}", regex_message(cause))]
    BadList { path: String, line: usize, cause: regex::Error },
}

/// The settings that have not been read yet. Reading one removes it, so those that remain are the ignored ones.
struct Settings(BTreeMap<String, String>);

type ReadFile<'a> = &'a dyn Fn(&str) -> io::Result<String>;

impl AmsConfig {
    /// `read_list` returns the text of a blacklist or whitelist. It must look for a relative path beside ams-site.xml.
    pub fn new(
        settings: BTreeMap<String, String>,
        read_list: impl Fn(&str) -> io::Result<String>,
    ) -> Result<Self, ConfigError> {
        let mut settings = Settings(settings);
        let mut rules = Rules::default();
        read_filters(&mut settings, &read_list, &mut rules)?;
        rules.transient = settings.patterns("transient.metric.patterns")?;
        rules.events = settings.patterns("downsampler.event.metric.patterns")?;
        rules.host_metric_apps = settings.list("service.cluster.aggregator.appIds").unwrap_or(rules.host_metric_apps);
        rules.result_limit = settings.number(&full_key("service.default.result.limit"))?.unwrap_or(rules.result_limit);
        rules.keeps_containers = !settings.flag("service.container.metrics.disabled")?;
        let default_instance = settings.text("default.instanceid").unwrap_or_else(|| "DEFAULT".into());
        rules.default_instance = settings.flag("support.multiple.clusters")?.then(|| default_instance.into());

        let retention_days = read_ttls(&mut settings, &mut rules)?;
        let policy_key = "service.http.policy";
        let needs_tls = match settings.text(policy_key).map(|policy| policy.to_uppercase()).as_deref() {
            None | Some("HTTP_ONLY") => false,
            Some("HTTPS_ONLY") => true,
            Some(_) => {
                return Err(ConfigError::BadValue { key: full_key(policy_key), expected: "HTTP_ONLY or HTTPS_ONLY" });
            }
        };
        let address = settings.text("service.webapp.address");
        Ok(Self { rules, address, needs_tls, retention_days, ignored: settings.0.into_keys().collect() })
    }
}

fn read_filters(settings: &mut Settings, read_file: ReadFile, rules: &mut Rules) -> Result<(), ConfigError> {
    let optional = |path: &str| name_list(path, read_file).map(Option::unwrap_or_default);
    let required =
        |path: &str| name_list(path, read_file)?.ok_or_else(|| ConfigError::MissingList { path: path.into() });
    if let Some(path) = settings.text("blacklist.file") {
        rules.denied_names = required(&path)?;
    }
    let allow_list = settings.text("whitelist.file");
    let has_switch = settings.0.contains_key(&full_key("whitelisting.enabled"));
    if settings.flag("whitelisting.enabled")? {
        rules.allowed_names = required(allow_list.as_deref().unwrap_or(DEFAULT_ALLOW_LIST))?;
    } else if let Some(path) = allow_list.filter(|_| !has_switch) {
        // The switch came with Ambari 2.7. Before that, a list that is named applies if it exists.
        rules.allowed_names = optional(&path)?;
    }
    rules.own_hbase_names = optional(OWN_HBASE_LIST)?;
    rules.denied_apps = settings.list("apps.blacklist").unwrap_or_default();
    rules.allowed_apps = settings.list("apps.whitelist").unwrap_or_default();
    Ok(())
}

/// Returns `None` if the file does not exist.
fn name_list(path: &str, read_file: ReadFile) -> Result<Option<NameList>, ConfigError> {
    let text = match read_file(path) {
        Ok(text) => text,
        Err(cause) if cause.kind() == io::ErrorKind::NotFound => return Ok(None),
        Err(cause) => return Err(ConfigError::UnreadableList { path: path.into(), cause }),
    };
    NameList::parse(&text).map(Some).map_err(|BadLine { number, cause }| ConfigError::BadList {
        path: path.into(),
        line: number,
        cause,
    })
}

/// Puts the TTLs into `rules`, where they steer the choice of precision. Returns the longest for each kind of row, in days.
fn read_ttls(settings: &mut Settings, rules: &mut Rules) -> Result<[u16; 5], ConfigError> {
    let transient_s = settings.number(&full_key("transient.table.ttl"))?.unwrap_or(0);
    let containers_s = settings.number("timeline.container-metrics.ttl")?.unwrap_or(0);
    // Transient metrics are raw points, so their TTL counts for the finest precision.
    let mut retention_s = [transient_s, 0, 0, 0, containers_s];
    for (keys, longest_ranges_s) in TTL_KEYS.iter().zip(&mut rules.longest_ranges_s) {
        for (precision, key) in keys.iter().enumerate() {
            if let Some(seconds) = settings.number(&full_key(key))? {
                longest_ranges_s[precision] = seconds;
                retention_s[precision] = retention_s[precision].max(seconds);
            }
        }
    }
    Ok(retention_s.map(|seconds| seconds.unsigned_abs().div_ceil(86_400).try_into().unwrap_or(u16::MAX)))
}

fn full_key(key: &str) -> String {
    format!("{PREFIX}{key}")
}

impl Settings {
    /// An empty value counts as not set.
    fn text(&mut self, key: &str) -> Option<String> {
        self.0.remove(&full_key(key)).filter(|value| !value.is_empty())
    }

    fn list(&mut self, key: &str) -> Option<Vec<String>> {
        Some(self.text(key)?.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    fn patterns(&mut self, key: &str) -> Result<RegexSet, ConfigError> {
        let patterns = self.list(key).unwrap_or_default();
        name_patterns(&patterns).map_err(|cause| ConfigError::BadPattern { key: full_key(key), cause })
    }

    fn flag(&mut self, key: &str) -> Result<bool, ConfigError> {
        let flag = self.text(key).map_or(Ok(false), |text| text.to_lowercase().parse());
        flag.map_err(|_| ConfigError::BadValue { key: full_key(key), expected: "true or false" })
    }

    /// Unlike the other methods, this takes the key with its prefix, because one number's key has another.
    fn number(&mut self, full_key: &str) -> Result<Option<i64>, ConfigError> {
        let Some(text) = self.0.remove(full_key).filter(|value| !value.is_empty()) else { return Ok(None) };
        match text.parse() {
            Ok(number) if number > 0 => Ok(Some(number)),
            _ => Err(ConfigError::BadValue { key: full_key.into(), expected: "a whole number above zero" }),
        }
    }
}

#[cfg(test)]
mod tests {
    use series::Treatment;

    use super::*;

    fn config(settings: &[(&str, &str)]) -> Result<AmsConfig, ConfigError> {
        let settings = settings.iter().map(|(key, value)| (format!("{PREFIX}{key}"), (*value).to_owned())).collect();
        let lists = [
            ("deny", "\u{feff}secret\r\n\r\n._p_^tmp[0-9]\r\n"),
            ("allow", " listed \nsecret\n._p_topology|op=|event"),
            ("bad", "fine\n._p_("),
            (OWN_HBASE_LIST, "own"),
        ];
        AmsConfig::new(settings, |path| {
            let (_, text) = lists.iter().find(|(name, _)| *name == path).ok_or(io::ErrorKind::NotFound)?;
            Ok((*text).to_owned())
        })
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let rules = config(&[
            ("apps.blacklist", "denied"),
            ("apps.whitelist", "denied, exempt"),
            ("blacklist.file", "deny"),
            ("whitelist.file", "allow"),
            ("whitelisting.enabled", "TRUE"),
            ("transient.metric.patterns", r"topology\.%,top.op=__%.user=%"),
            ("downsampler.event.metric.patterns", "event*%"),
        ]);
        let rules = rules.unwrap().rules;
        for (app, name, expected) in [
            ("denied", "listed", Treatment::Filtered),
            ("exempt", "secret", Treatment::Filtered),
            ("exempt", "tmp1.count", Treatment::Filtered),
            ("exempt", "unlisted", Treatment::Plain),
            ("other", "unlisted", Treatment::Filtered),
            ("other", "listed", Treatment::Plain),
            ("ams-hbase", "listed", Treatment::Filtered),
            ("ams-hbase", "own", Treatment::Plain),
            ("other", "topology.x", Treatment::Transient),
            ("other", "a.topology.x", Treatment::Plain),
            ("other", "top.op=open.user=u", Treatment::Transient),
            ("other", "top.op=*.user=u", Treatment::Plain),
            ("other", "event*s", Treatment::Event),
            ("other", "events", Treatment::Plain),
        ] {
            assert_eq!(rules.treatment(app, name), expected, "{app} {name}");
        }
    }

    #[test]
    fn a_whitelist_needs_no_switch_in_the_settings_of_ambari_2_6() {
        let treatment = |settings: &[(&str, &str)]| config(settings).unwrap().rules.treatment("app", "unlisted");
        assert_eq!(treatment(&[("whitelist.file", "allow")]), Treatment::Filtered);
        assert_eq!(treatment(&[("whitelist.file", "missing")]), Treatment::Plain);
        assert_eq!(treatment(&[("whitelist.file", "allow"), ("whitelisting.enabled", "false")]), Treatment::Plain);
    }

    #[test]
    fn retention_is_rounded_up_and_other_keys_are_named() {
        let settings =
            [("host.aggregator.ttl", "86400"), ("cluster.aggregator.second.ttl", "2592001"), ("cache.size", "150")];
        let config = config(&settings).unwrap();
        assert_eq!((config.retention_days, config.ignored), ([31, 0, 0, 0, 0], vec![format!("{PREFIX}cache.size")]));
    }

    #[test]
    fn a_wrong_value_is_named() {
        for (key, value, expected) in [
            ("host.aggregator.ttl", "1d", "host.aggregator.ttl must be a whole number"),
            ("whitelisting.enabled", "yes", "true or false"),
            ("whitelisting.enabled", "true", "metrics_whitelist does not exist"),
            ("blacklist.file", "bad", "bad, line 2: unclosed group"),
            ("transient.metric.patterns", "a[%", "transient.metric.patterns: unclosed"),
            ("service.http.policy", "HTTPS", "HTTPS_ONLY"),
        ] {
            let error = config(&[(key, value)]).unwrap_err().to_string();
            assert!(error.contains(expected), "{error}");
        }
    }
}
