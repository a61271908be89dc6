//! Posts millions of new metric names to a server that has 256 MB of memory.

use std::fmt::Write;
use std::time::Duration;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Plan;
use super::auditor::body;
use super::rig::Rig;
use crate::{Cgroup, Sandbox, http};

const NAMES_IN_A_POST: usize = 5000;

pub(super) fn of_names(plan: &Plan, _: &Sandbox) -> Result<String> {
    let group = Cgroup::with_memory(256_000_000)?;
    let names = plan.size(100_000, 5_000_000);
    let mut rig = Rig::new(plan)?;
    let start = |rig: &mut Rig| {
        rig.howdah.wrapper = group.wrapper();
        rig.start("").map(|()| rig.howdah.wrapper.clear())
    };
    start(&mut rig)?;
    rig.post(40)?;
    let url = rig.server()?.metrics_url();
    let now_ms = chrono::Utc::now().timestamp_millis();
    let flood = |sender: usize| {
        for first in (sender * NAMES_IN_A_POST..names).step_by(2 * NAMES_IN_A_POST) {
            let mut entries = String::new();
            for number in first..first + NAMES_IN_A_POST {
                write!(
                    entries,
                    r#",{{"metricname":"topology.run-{number}.bolt.execute-latency","appid":"storm","hostname":"flooder","metrics":{{"{now_ms}":1}}}}"#
                )?;
            }
            http::post(&url, &format!(r#"{{"metrics":[{}]}}"#, &entries[1..]))?.json()?;
            rig.post(1)?;
        }
        anyhow::Ok(())
    };
    rig.under_load(Duration::from_millis(200), || {
        std::thread::scope(|scope| {
            let other = scope.spawn(|| flood(1));
            flood(0).and(other.join().unwrap_or(Ok(())))
        })
    })?;

    let status = rig.howdah.status()?;
    let said = rig.howdah.attempt("status")?.stdout;
    let summary = http::get(&format!("{url}/summary"), &[])?.json()?;
    let kept: usize = summary["metadata"]["storm"].as_str().unwrap_or_default().parse()?;
    let refused = status["collector"]["intake"]["refused_points"].as_u64().unwrap_or_default() as usize;
    // The agent's own series are refused too, if they are first sent after the flood.
    let is_each_counted = (names..names + 100).contains(&(kept + refused));
    ensure!(refused > names / 3 && kept > 20_000 && is_each_counted, "{refused} refused, and {kept} kept");
    ensure!(said.contains("of flooder: it is a new series"), "{said}");
    let of_a_new_host = body("storm", "topology.run-0.bolt.execute-latency", &[(now_ms, 1)]).replace("h1", "new");
    ensure!(http::post(&url, &of_a_new_host)?.json()? == json!({"errors": []}), "a new host is refused");
    rig.flush()?;
    start(&mut rig)?;
    rig.write_log()?;
    rig.settle(&format!("{names} names, of which {kept} were kept"))
}
