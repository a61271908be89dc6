//! A secured HDFS and a real KDC.

use std::time::Duration;

use anyhow::Result;
use xtask::{Hdfs, HdfsOptions, Howdah, Kdc, Tools, wait_for};

use crate::places::{HdfsDir, one_file, wait_for_files};
use crate::suite::{Destination, LocalDir, Source, assert_same, files_in, machine, noise};

/// A cluster whose `/logs` only the user `shipper` may read, and a machine that is set up for it.
fn secured(kdc: &Kdc, settings: &[(&str, &str)]) -> Result<(Hdfs, HdfsDir, Howdah)> {
    let hdfs = Hdfs::start(&Tools::install()?, &HdfsOptions { kdc: Some(kdc), settings, ..HdfsOptions::default() })?;
    let mut logs = HdfsDir::new(&hdfs, "/logs")?;
    for dir in ["/logs", "/archive"] {
        logs.client.call("mkdirs", &[dir])?;
        logs.client.call("give", &[dir, "shipper", "700"])?;
    }
    let mut howdah = machine()?;
    howdah.set_all([
        ("HADOOP_CONF_DIR", hdfs.conf_dir()),
        ("KRB5_CONFIG", kdc.config()),
        ("KRB5CCNAME", howdah.path("no-cache")),
    ]);
    Ok((hdfs, logs, howdah))
}

#[test]
fn every_level_of_protection_reads_and_writes_real_bytes() -> Result<()> {
    let aes = ("dfs.encrypt.data.transfer.cipher.suites", "AES/CTR/NoPadding");
    let [rpc, transfer] = ["hadoop.rpc.protection", "dfs.data.transfer.protection"];
    let levels: [&[(&str, &str)]; 5] = [
        &[(transfer, "authentication")],
        &[(rpc, "integrity"), (transfer, "integrity")],
        &[(rpc, "privacy"), (transfer, "privacy")],
        &[(rpc, "privacy"), (transfer, "privacy"), aes],
        &[(rpc, "privacy"), ("dfs.encrypt.data.transfer", "true"), aes],
    ];
    for settings in levels {
        eprintln!("{settings:?}");
        let kdc = Kdc::start(&Tools::install()?)?;
        let (hdfs, mut logs, howdah) = secured(&kdc, settings)?;
        let keytab = kdc.add(&format!("shipper/{}", Howdah::HOST), "1h")?;
        let push =
            format!("push --once hdfs:///logs hdfs:///archive --principal shipper/_HOST --keytab {}", keytab.display());
        for (seed, len) in [(1, 1_200_000), (2, 777)] {
            logs.flush("app.inprogress", &noise(seed, len))?;
            howdah.run(&push)?;
        }
        let expected = one_file("app.inprogress", &[noise(1, 1_200_000), noise(2, 777)].concat());
        assert_same(&HdfsDir::new(&hdfs, "/archive")?.files()?, &expected);
    }
    Ok(())
}

#[test]
fn a_keytab_logs_in_again_and_each_mistake_is_named() -> Result<()> {
    let kdc = Kdc::start(&Tools::install()?)?;
    // The NameNode drops idle connections, so each cycle has to authenticate anew.
    let settings = [
        ("dfs.data.transfer.protection", "integrity"),
        ("ipc.client.connection.maxidletime", "100"),
        ("ipc.client.idlethreshold", "0"),
        ("ipc.client.connection.idle-scan-interval.ms", "100"),
    ];
    let (hdfs, mut logs, mut howdah) = secured(&kdc, &settings)?;
    let mut copy = LocalDir(howdah.path("copy"));
    let keytab = kdc.add("shipper/brief", "5s")?;
    let mut push = howdah.start(&format!(
        "push hdfs:///logs copy --interval 1s --principal shipper/brief --keytab {}",
        keytab.display()
    ))?;
    logs.flush("app.inprogress", b"first ticket")?;
    wait_for_files(&mut copy, &one_file("app.inprogress", b"first ticket"))?;
    std::thread::sleep(Duration::from_secs(15));
    wait_for("more logins", || Ok(kdc.logins("shipper/brief") >= 3))?;
    logs.flush("app.inprogress", b", later ticket")?;
    wait_for_files(&mut copy, &one_file("app.inprogress", b"first ticket, later ticket"))?;
    assert!(push.stop()?.success(), "{}", push.output());

    let push = format!("push --once {}/logs other", hdfs.url);
    howdah.refuses(&push, &["cannot log in", "kinit"])?;
    howdah.refuses(
        &format!("{push} --principal stranger --keytab {}", keytab.display()),
        &["cannot log in", "--keytab"],
    )?;
    howdah.set("KRB5CCNAME", kdc.kinit("stranger")?);
    howdah.refuses(&push, &["Permission denied: user=stranger"])?;
    howdah.set("KRB5CCNAME", kdc.kinit("shipper")?);
    howdah.run(&push)?;

    for (name, text) in files_in(&hdfs.conf_dir())? {
        howdah.write(
            &format!("conf/{name}"),
            String::from_utf8(text)?.replace("dfs.data.transfer.protection", "unset"),
        )?;
    }
    howdah.set("HADOOP_CONF_DIR", "conf");
    howdah.refuses(&format!("{push}-2"), &["dfs.data.transfer.protection"])?;
    howdah.write("conf/core-site.xml", "<configuration/>")?;
    howdah.refuses(&push, &["needs Kerberos"])
}
