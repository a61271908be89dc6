//! Spark, DuckDB and Python read the archive with the docs' own examples.

use std::process::Command;

use anyhow::{Context, Result};
use serde_json::{Value, json};
use xtask::{Hdfs, HdfsOptions, Spark, Tools, http, run};

use crate::suite::machine;

#[test]
fn spark_duckdb_and_python_get_the_totals_of_howdah() -> Result<()> {
    let tools = Tools::install()?;
    let hdfs = Hdfs::start(&tools, &HdfsOptions::default())?;
    let mut howdah = machine()?;
    howdah.set("HADOOP_CONF_DIR", hdfs.conf_dir());
    let server = howdah.serve("serve --archive hdfs:///howdah --cluster prod")?;
    let zero_ms = chrono::Utc::now().timestamp_millis() - 3 * 3_600_000;
    // More commits than a checkpoint needs. Rounds overlap, and the last two are not merged, so files repeat keys.
    for round in 0..102_i64 {
        let points: Value =
            (round..round + 3).map(|step| ((zero_ms + step * 60_000).to_string(), step + round % 2)).collect();
        let entry =
            |(metric, host)| json!({ "metricname": metric, "appid": "app", "hostname": host, "metrics": points });
        let entries = [("a", "h1"), ("a", "h2"), ("b", "h1")].map(entry);
        http::post(&server.metrics_url(), &json!({ "metrics": entries }).to_string())?.json()?;
        http::post(&format!("{}/-/flush", server.url), "")?.json()?;
        if round == 99 {
            howdah.run("compact")?;
        }
    }
    let totals =
        howdah.rows("", "SELECT metric, count(*) AS points, sum(value) AS total FROM points GROUP BY 1 ORDER BY 1")?;
    assert_eq!(totals[1], json!({ "metric": "b", "points": 104, "total": 5459.0 }));
    let line = |row: &Value| {
        format!("app {} {} {}\n", row["metric"].as_str().unwrap_or_default(), row["points"], row["total"])
    };
    let expected: String = totals.as_array().context("no rows")?.iter().map(line).collect();

    let copy = hdfs.client()?.download("/howdah")?;
    let examples = include_str!("../../docs/sql.md").split("```python\n").skip(1);
    let examples: Vec<&str> = examples.filter_map(|block| block.split("```").next()).collect();
    let [spark, duckdb, python] = examples[..] else { anyhow::bail!("the docs have {} examples", examples.len()) };
    // These filters name no partition, so only the files' statistics can rule a file out.
    let pruning = "
read = lambda where: len(spark.table('stored').where(where).inputFiles())
print(read('app = \"app\"') > 0, read('app = \"other\"'), read('metric > \"b\"'), read('time < \"2020-01-01\"'))
";
    howdah.write("spark_example.py", spark.replace("hdfs://", &hdfs.url) + pruning)?;
    let printed = Spark::new(&tools, &hdfs)?.run_with_delta(&howdah.path("spark_example.py"))?;
    assert_eq!(printed, format!("{expected}True 0 0 0\n"));
    for example in [duckdb, python] {
        let script = example.replace("/data/howdah", &copy.path().display().to_string());
        assert_eq!(run(Command::new(tools.python("python")).args(["-c", &script]))?, expected);
    }
    Ok(())
}
