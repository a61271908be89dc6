//! MIT's Kerberos server.

use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;
use tempfile::TempDir;

use crate::{Daemon, Tools, free_port, run};

/// A realm with no principals yet.
pub struct Kdc {
    daemon: Option<Daemon>,
    tools: Tools,
    dir: TempDir,
}

impl Kdc {
    pub const REALM: &str = "HOWDAH.TEST";

    /// Returns once it is ready.
    pub fn start(tools: &Tools) -> Result<Self> {
        let mut kdc = Self { daemon: None, tools: tools.clone(), dir: tempfile::tempdir()? };
        let port = free_port()?;
        let realm = Self::REALM;
        let dir = kdc.dir.path().display();
        let config = format!(
            "[libdefaults]\ndefault_realm = {realm}\ndns_lookup_kdc = false\ndns_lookup_realm = false\n\
             dns_canonicalize_hostname = false\nrdns = false\nudp_preference_limit = 1\nclockskew = 2\n\
             [realms]\n{realm} = {{\nkdc = 127.0.0.1:{port}\nkdc_listen = 127.0.0.1:{port}\n\
             kdc_tcp_listen = 127.0.0.1:{port}\ndatabase_name = {dir}/principals\nkey_stash_file = {dir}/stash\n}}\n\
             [logging]\nkdc = STDERR\n"
        );
        std::fs::write(kdc.config(), config)?;
        run(kdc.command("sbin/kdb5_util").args(["create", "-s", "-P", "test password"]))?;
        let mut daemon = Daemon::start(kdc.command("sbin/krb5kdc").arg("-n"), &kdc.dir.path().join("kdc.log"))?;
        daemon.wait_for_port(port)?;
        kdc.daemon = Some(daemon);
        Ok(kdc)
    }

    /// The value for `KRB5_CONFIG`.
    pub fn config(&self) -> PathBuf {
        self.dir.path().join("krb5.conf")
    }

    /// Adds a principal whose tickets last `lifetime`, such as `10s`, and returns its keytab.
    pub fn add(&self, principal: &str, lifetime: &str) -> Result<PathBuf> {
        let keytab = self.dir.path().join(format!("{}.keytab", principal.replace('/', "-")));
        run(self.command("sbin/kadmin.local").args(["addprinc", "-randkey", "-maxlife", lifetime, principal]))?;
        run(self.command("sbin/kadmin.local").args(["ktadd", "-k"]).arg(&keytab).arg(principal))?;
        Ok(keytab)
    }

    /// Adds a principal and runs `kinit` for it. Returns the value for `KRB5CCNAME`.
    pub fn kinit(&self, principal: &str) -> Result<PathBuf> {
        let keytab = self.add(principal, "1h")?;
        let cache = keytab.with_extension("cache");
        run(self.command("bin/kinit").arg("-kt").arg(keytab).arg("-c").arg(&cache).arg(principal))?;
        Ok(cache)
    }

    /// How many times `principal` has logged in.
    pub fn logins(&self, principal: &str) -> usize {
        let log = self.daemon.as_ref().map(Daemon::output).unwrap_or_default();
        log.lines().filter(|line| ["AS_REQ", "ISSUE", principal].iter().all(|word| line.contains(word))).count()
    }

    fn command(&self, program: &str) -> Command {
        let mut command = self.tools.conda(program);
        command.env("KRB5_CONFIG", self.config()).env("KRB5_KDC_PROFILE", self.config());
        command
    }
}
