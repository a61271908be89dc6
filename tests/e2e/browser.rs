//! The page in Chromium.

use std::process::Command;

use anyhow::{Context, Result};
use xtask::{run, wait_for};

use crate::suite::machine;

const OFFLINE: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
    --disable-component-update --disable-sync --no-proxy-server";

#[test]
fn the_link_that_up_prints_draws_cpu_memory_and_load() -> Result<()> {
    let howdah = machine()?;
    let up = howdah.serve("up --sample-interval 200ms --send-interval 200ms")?;
    wait_for("samples", || Ok(up.points("HOST", "cpu_user")?.len() >= 12))?;
    let output = up.daemon.output();
    let link = output.lines().find_map(|line| line.strip_prefix("Open ")).context("no link")?;

    let mut chromium = Command::new("chromium");
    chromium.args(OFFLINE.split_whitespace()).arg("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1");
    if xtask::is_root() {
        chromium.arg("--no-sandbox");
    }
    let page =
        run(chromium.arg(format!("--user-data-dir={}", howdah.path("browser").display())).args(["--dump-dom", link]))?;
    let sections: Vec<&str> = page.split("<section>").skip(1).collect();
    assert_eq!(sections.len(), 3);
    for (section, title) in sections.iter().zip(["CPU", "Memory", "Load"]) {
        assert!(section.contains(&format!("<h2>{title}</h2>")));
        assert_eq!(section.matches(r#"class="trace scatter"#).count(), 4, "{title}");
    }
    Ok(())
}
