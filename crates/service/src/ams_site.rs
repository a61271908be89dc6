//! Reads the `ams-site.xml` of an existing AMS collector, together with the files beside it that it refers to.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::error::ConfigError;

const FILTERS_KEY: &str = "hadoop.http.filter.initializers";
const AUTHENTICATION_KEY: &str = "hadoop.http.authentication.type";
const KEYTAB_KEY: &str = "hadoop.http.authentication.kerberos.keytab";

/// The settings of an AMS collector. The default is for a server that is given no `ams-site.xml`.
#[derive(Default)]
pub struct AmsSite {
    pub config: ams::AmsConfig,
    /// The keytab of the HTTP principal, if AMS required SPNEGO.
    pub spnego_keytab: Option<PathBuf>,
}

impl AmsSite {
    /// Reads the settings from `path`, which is either the file or its directory.
    pub fn read(path: &Path) -> Result<Self, ConfigError> {
        let file = if path.is_dir() { path.join("ams-site.xml") } else { path.to_owned() };
        let mut settings = hadoop::Config::read_file(&file)?;
        if !settings.keys().any(|key| key.starts_with("timeline.")) {
            return Err(ConfigError::NotAmsSite(file));
        }
        let bad_setting = |cause: String| ConfigError::BadAmsSetting { file: file.clone(), cause };

        // Ambari may put the settings of HTTP authentication in either file.
        let core_site = file.with_file_name("core-site.xml");
        let core_settings = if core_site.exists() { hadoop::Config::read_file(&core_site)? } else { BTreeMap::new() };
        let [filters, authentication, keytab] = [FILTERS_KEY, AUTHENTICATION_KEY, KEYTAB_KEY]
            .map(|key| settings.remove(key).or_else(|| core_settings.get(key).cloned()).unwrap_or_default());
        let has_spnego = authentication.eq_ignore_ascii_case("kerberos") && filters.contains("AuthenticationFilter");
        if has_spnego && keytab.is_empty() {
            return Err(bad_setting(format!("Kerberos is on, and {KEYTAB_KEY} is not set")));
        }

        let read_list = |list: &str| std::fs::read_to_string(file.with_file_name("").join(list));
        let config = ams::AmsConfig::new(settings, read_list).map_err(|cause| bad_setting(cause.to_string()))?;
        Ok(Self { config, spnego_keytab: has_spnego.then(|| keytab.into()) })
    }
}
