//! Applications, through the history API, the page and SQL.

mod api;
mod bad_input;
mod clusters;
mod explain;
mod export;
mod findings;
mod masking;
mod notify;
mod open;
mod pages;
mod run;
mod team;
mod views;

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use xtask::{EventLog, Howdah, Running, http};

use crate::suite::machine;

const HOUR_MS: i64 = 3_600_000;
const LOGS: &str = "data/archive/local/sparklogs";

/// A server on the default archive of a machine of its own.
struct Site {
    server: Running,
    howdah: Howdah,
}

impl Site {
    fn start(flags: &str) -> Result<Self> {
        let mut howdah = machine()?;
        howdah.set("HOWDAH_TOKEN", Howdah::TOKEN);
        std::fs::create_dir(howdah.path("more"))?;
        Ok(Self { server: howdah.serve(&format!("serve {flags}"))?, howdah })
    }

    fn restart(self, words: &str) -> Result<Self> {
        let Self { server, howdah } = self;
        drop(server);
        Ok(Self { server: howdah.serve(words)?, howdah })
    }

    fn add(&self, name: &str, bytes: impl AsRef<[u8]>) -> Result<()> {
        self.howdah.write(&format!("{LOGS}/{name}"), bytes)
    }

    fn get(&self, path: &str) -> Result<http::Reply> {
        http::get(&format!("{}{path}", self.server.url), &[Howdah::BEARER])
    }

    fn api(&self, path: &str) -> Result<Value> {
        self.get(&format!("/api/v1/applications{path}"))?.json()
    }

    fn ids(&self, query: &str) -> Result<Vec<String>> {
        let listed = self.api(query)?;
        Ok(listed.as_array().into_iter().flatten().filter_map(|each| Some(each["id"].as_str()?.to_owned())).collect())
    }

    /// The page, which must have each of `expected`.
    fn page(&self, path: &str, expected: &[&str]) -> Result<String> {
        let reply = self.get(path)?;
        let missing: Vec<_> = expected.iter().filter(|text| !reply.text.contains(**text)).collect();
        ensure!(reply.status == 200 && missing.is_empty(), "{path} lacks {missing:?}: {}", reply.text);
        Ok(reply.text)
    }
}

/// An event log with one job, which began `hours_ago`.
fn log(id: &str, hours_ago: i64, tasks: u32) -> EventLog {
    let mut log = EventLog::start(id, &format!("name of {id}"), "worker1", crate::now_ms() - hours_ago * HOUR_MS);
    log.run_job(tasks, &json!({}));
    log
}

/// An execution whose plan is a chain of `depth` operators.
fn add_query(log: &mut EventLog, text: &str, depth: usize) {
    let node =
        format!(r#"{{"nodeName":{0},"simpleString":{0},"metrics":[],"children":["#, json!(format!("{text:.60}")));
    let fields = json!({ "executionId": 0, "description": format!("{text:.200}"), "physicalPlanDescription": text, "time": log.now_ms, "sparkPlanInfo": "PLAN" });
    log.add("SQLExecutionStart", fields);
    log.text = log.text.replace(r#""PLAN""#, &(node.repeat(depth) + &"]}".repeat(depth)));
}

fn yarn_record(fields: &Value) -> String {
    json!({ "format": 1, "state": [fields] }).to_string()
}
