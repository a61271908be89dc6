//! An existing collector's ams-site.xml, with the files beside it.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use anyhow::{anyhow, ensure};

const FILTERS_KEY: &str = "hadoop.http.filter.initializers";
const AUTHENTICATION_KEY: &str = "hadoop.http.authentication.type";
const KEYTAB_KEY: &str = "hadoop.http.authentication.kerberos.keytab";

/// By default, that of a collector with no such file.
#[derive(Default)]
pub struct AmsSite {
    pub site: ams::AmsConfig,
    /// Set if AMS asked for SPNEGO.
    pub spnego_keytab: Option<PathBuf>,
}

impl AmsSite {
    /// `path` is the file, or its directory.
    pub fn read(path: &Path) -> anyhow::Result<Self> {
        let file = if path.is_dir() { path.join("ams-site.xml") } else { path.to_owned() };
        let mut settings = hadoop::Config::read_file(&file)?;
        ensure!(
            settings.keys().any(|key| key.starts_with("timeline.")),
            "{} has no setting of AMS; give the collector's ams-site.xml",
            file.display()
        );
        let core_site = file.with_file_name("core-site.xml");
        let common = if core_site.exists() { hadoop::Config::read_file(&core_site)? } else { BTreeMap::new() };
        let [filters, authentication, keytab] = [FILTERS_KEY, AUTHENTICATION_KEY, KEYTAB_KEY]
            .map(|key| settings.remove(key).or_else(|| common.get(key).cloned()).unwrap_or_default());
        let has_spnego = authentication.eq_ignore_ascii_case("kerberos") && filters.contains("AuthenticationFilter");
        ensure!(!has_spnego || !keytab.is_empty(), "{}: Kerberos is on, and {KEYTAB_KEY} is not set", file.display());

        let read_list = |list: &str| std::fs::read_to_string(file.with_file_name("").join(list));
        let site = ams::AmsConfig::new(settings, read_list).map_err(|cause| anyhow!("{}: {cause}", file.display()))?;
        Ok(Self { site, spnego_keytab: has_spnego.then(|| keytab.into()) })
    }
}
