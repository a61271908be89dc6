//! The page in Chromium.

use anyhow::Result;
use xtask::Tools;

use crate::suite::{files_in, machine};

#[test]
fn every_view_of_the_demo_works_by_mouse_and_keyboard_and_it_leaves_nothing() -> Result<()> {
    let mut howdah = machine()?;
    let shots = tempfile::tempdir()?;
    let scratch = tempfile::tempdir()?;
    howdah.set("TMPDIR", scratch.path());
    howdah.set("HOWDAH_ARCHIVE", howdah.path("real"));
    assert!(xtask::demo::drive(&Tools::install()?, &howdah, shots.path())?.stop()?.success());
    assert!(files_in(shots.path())?.len() > 10 && files_in(scratch.path())?.is_empty());
    assert!(!howdah.path("real").exists() && !howdah.path("data").exists());
    Ok(())
}
