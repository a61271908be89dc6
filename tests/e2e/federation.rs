//! HDFS behind a router, and on a machine whose default file system is a mount table.

use anyhow::Result;
use xtask::{Hdfs, HdfsOptions, Router, Tools, wait_for};

use crate::places::one_file;
use crate::suite::{assert_same, files_in, machine};

const VIEWFS_SITE: &str =
    r#"<configuration><property name="fs.defaultFS" value="viewfs://elsewhere"/></configuration>"#;

#[test]
fn through_a_router_each_path_yields_its_own_bytes() -> Result<()> {
    let tools = Tools::install()?;
    let default_service = Hdfs::start(&tools, &HdfsOptions::default())?;
    let other_service = Hdfs::start(&tools, &HdfsOptions::default())?;
    let mut in_default = default_service.client()?;
    let mut in_other = other_service.client()?;
    // Both name services are new, so they give these files the same inode numbers.
    in_default.write("/private/data", b"somebody's private data")?;
    in_other.write("/spark/ended", b"an event log")?;
    in_default.flush("/old/live.inprogress", b"short")?;
    in_other.flush("/new/live.inprogress", b"the longer of the two")?;

    let router = Router::start(&tools, &[&default_service, &other_service])?;
    for (path, name_service, target) in
        [("/logs/old", "ns0", "/old"), ("/logs/new", "ns1", "/new"), ("/spark", "ns1", "/spark")]
    {
        router.mount(path, name_service, target)?;
    }
    let howdah = machine()?;
    howdah.write("core-site.xml", VIEWFS_SITE)?;
    let url = &router.url;
    // While the router takes up a mount point, it lists the path first as missing and then, for a moment, as empty.
    wait_for("the last mount point", || {
        let has_pushed = howdah.run(&format!("push --once {url}/spark ended")).is_ok();
        Ok(has_pushed && !files_in(&howdah.path("ended"))?.is_empty())
    })?;
    assert_same(&files_in(&howdah.path("ended"))?, &one_file("ended", b"an event log"));

    howdah.run(&format!("push --once {url}/logs live"))?;
    let mut expected = one_file("old/live.inprogress", b"short");
    expected.extend(one_file("new/live.inprogress", b"the longer of the two"));
    assert_same(&files_in(&howdah.path("live"))?, &expected);
    howdah.run(&format!("verify --deep {url}/logs live"))?;
    in_other.flush("/new/live.inprogress", b"!")?;
    let verdict = howdah.attempt(&format!("verify {url}/logs live"))?;
    assert!(verdict.code == Some(1) && verdict.stdout.contains("only 21 of its 22 bytes"), "{verdict:?}");

    // An archive behind the router is read back by the same means.
    howdah.run(&format!("push --once live {url}/spark/copy"))?;
    howdah.run(&format!("verify --deep live {url}/spark/copy"))?;
    assert_same(&files_in(in_other.download("/spark/copy")?.path())?, &expected);
    Ok(())
}
