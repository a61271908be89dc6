//! The settings of an ams-site.xml.

use std::collections::BTreeMap;

use crate::Rules;
use crate::rules::{NameList, name_patterns};

const PREFIX: &str = "timeline.metrics.";
const DEFAULT_ALLOW_LIST: &str = "/etc/ambari-metrics-collector/conf/metrics_whitelist";
const OWN_HBASE_LIST: &str = "amshbase_metrics_whitelist";
/// For hosts and for clusters, at each precision.
const TTL_KEYS: [[&str; 4]; 2] = [
    ["host.aggregator.ttl", "host.aggregator.minute.ttl", "host.aggregator.hourly.ttl", "host.aggregator.daily.ttl"],
    [
        "cluster.aggregator.second.ttl",
        "cluster.aggregator.minute.ttl",
        "cluster.aggregator.hourly.ttl",
        "cluster.aggregator.daily.ttl",
    ],
];

/// What howdah takes from the file.
#[derive(Debug, Clone, Default)]
pub struct AmsConfig {
    /// For posts and queries.
    pub rules: Rules,
    /// Where to listen, as written.
    pub address: Option<String>,
    /// Whether clients expect TLS.
    pub needs_tls: bool,
    /// In the order of [`series::Retention::KINDS`].
    pub retention_days: [u16; 5],
    /// The keys that have no meaning to howdah.
    pub ignored: Vec<String>,
}

/// A key leaves when it is read, so those that remain are the ignored ones.
struct Unread(BTreeMap<String, String>);

impl AmsConfig {
    /// `read_list` returns the text of a file, or `None` if there is none. A relative path is beside ams-site.xml.
    pub fn new(
        settings: BTreeMap<String, String>,
        read_list: impl Fn(&str) -> Result<Option<String>, String>,
    ) -> Result<Self, String> {
        let (mut unread, mut rules) = (Unread(settings), Rules::default());
        let list = |path: &str, is_needed: bool| match read_list(path)? {
            None if is_needed => Err(format!("the list {path} does not exist; create it or correct the setting")),
            text => NameList::parse(&text.unwrap_or_default()).map_err(|cause| format!("{path}, {cause}")),
        };
        rules.denied_names =
            unread.text("blacklist.file").map(|path| list(&path, true)).transpose()?.unwrap_or_default();
        let allow_list = unread.text("whitelist.file");
        let has_switch = unread.0.contains_key(&format!("{PREFIX}whitelisting.enabled"));
        if unread.flag("whitelisting.enabled")? {
            rules.allowed_names = list(allow_list.as_deref().unwrap_or(DEFAULT_ALLOW_LIST), true)?;
        } else if let Some(path) = allow_list.filter(|_| !has_switch) {
            // The switch came with Ambari 2.7. Before that, a list that is named applies if it exists.
            rules.allowed_names = list(&path, false)?;
        }
        rules.own_hbase_names = list(OWN_HBASE_LIST, false)?;
        rules.denied_apps = unread.list("apps.blacklist").unwrap_or_default();
        rules.allowed_apps = unread.list("apps.whitelist").unwrap_or_default();
        for (key, set) in [
            ("transient.metric.patterns", &mut rules.transient),
            ("downsampler.event.metric.patterns", &mut rules.events),
        ] {
            *set = name_patterns(&unread.list(key).unwrap_or_default())
                .map_err(|cause| format!("{PREFIX}{key}: {cause}"))?;
        }
        rules.host_metric_apps = unread.list("service.cluster.aggregator.appIds").unwrap_or(rules.host_metric_apps);
        rules.result_limit =
            unread.number(&format!("{PREFIX}service.default.result.limit"))?.unwrap_or(rules.result_limit);
        rules.keeps_containers = !unread.flag("service.container.metrics.disabled")?;
        let default_instance = unread.text("default.instanceid").unwrap_or_else(|| "DEFAULT".into());
        rules.default_instance = unread.flag("support.multiple.clusters")?.then(|| default_instance.into());

        let mut retention_s = [0; 5];
        retention_s[0] = unread.number(&format!("{PREFIX}transient.table.ttl"))?.unwrap_or(0);
        retention_s[4] = unread.number("timeline.container-metrics.ttl")?.unwrap_or(0);
        for (keys, longest_s) in TTL_KEYS.iter().zip(&mut rules.longest_ranges_s) {
            for (precision, key) in keys.iter().enumerate() {
                if let Some(seconds) = unread.number(&format!("{PREFIX}{key}"))? {
                    longest_s[precision] = seconds;
                    retention_s[precision] = retention_s[precision].max(seconds);
                }
            }
        }
        let needs_tls = match unread.text("service.http.policy").map(|policy| policy.to_uppercase()).as_deref() {
            None | Some("HTTP_ONLY") => false,
            Some("HTTPS_ONLY") => true,
            Some(_) => return Err(format!("{PREFIX}service.http.policy must be HTTP_ONLY or HTTPS_ONLY")),
        };
        Ok(Self {
            rules,
            address: unread.text("service.webapp.address"),
            needs_tls,
            retention_days: retention_s
                .map(|seconds| seconds.unsigned_abs().div_ceil(86_400).try_into().unwrap_or(u16::MAX)),
            ignored: unread.0.into_keys().collect(),
        })
    }
}

impl Unread {
    fn text(&mut self, key: &str) -> Option<String> {
        self.0.remove(&format!("{PREFIX}{key}")).filter(|value| !value.is_empty())
    }

    fn list(&mut self, key: &str) -> Option<Vec<String>> {
        Some(self.text(key)?.split(',').map(str::trim).filter(|item| !item.is_empty()).map(str::to_owned).collect())
    }

    fn flag(&mut self, key: &str) -> Result<bool, String> {
        let flag = self.text(key).map_or(Ok(false), |text| text.to_lowercase().parse());
        flag.map_err(|_| format!("{PREFIX}{key} must be true or false"))
    }

    fn number(&mut self, whole_key: &str) -> Result<Option<i64>, String> {
        let text = self.0.remove(whole_key).filter(|value| !value.is_empty());
        let number = text.map(|text| text.parse().ok().filter(|number| *number > 0).ok_or(()));
        number.transpose().map_err(|()| format!("{whole_key} must be a whole number above zero"))
    }
}

#[cfg(test)]
mod tests {
    use series::Treatment;

    use super::*;

    fn site(settings: &[(&str, &str)]) -> Result<AmsConfig, String> {
        let settings = settings.iter().map(|(key, value)| (format!("{PREFIX}{key}"), (*value).to_owned())).collect();
        let lists = [
            ("deny", "\u{feff}secret\r\n\r\n._p_^tmp[0-9]\r\n"),
            ("allow", " listed \nsecret\n._p_topology|op=|event"),
            ("bad", "fine\n._p_("),
            (OWN_HBASE_LIST, "own"),
        ];
        AmsConfig::new(settings, |path| {
            Ok(lists.iter().find(|(name, _)| *name == path).map(|(_, text)| (*text).to_owned()))
        })
    }

    #[test]
    fn the_first_rule_that_applies_decides() {
        let rules = site(&[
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
        let treatment = |settings: &[(&str, &str)]| site(settings).unwrap().rules.treatment("app", "unlisted");
        assert_eq!(treatment(&[("whitelist.file", "allow")]), Treatment::Filtered);
        assert_eq!(treatment(&[("whitelist.file", "missing")]), Treatment::Plain);
        assert_eq!(treatment(&[("whitelist.file", "allow"), ("whitelisting.enabled", "false")]), Treatment::Plain);
    }

    #[test]
    fn retention_is_rounded_up_and_other_keys_are_named() {
        let settings =
            [("host.aggregator.ttl", "86400"), ("cluster.aggregator.second.ttl", "2592001"), ("cache.size", "150")];
        let site = site(&settings).unwrap();
        assert_eq!((site.retention_days, site.ignored), ([31, 0, 0, 0, 0], vec![format!("{PREFIX}cache.size")]));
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
            let error = site(&[(key, value)]).unwrap_err();
            assert!(error.contains(expected), "{error}");
        }
    }
}
