//! Spark, DuckDB and Python read the archive with the docs' own examples.

use std::process::Command;

use anyhow::{Context, Result};
use samples::{LabelledSeries, Labels, Sample};
use serde_json::{Value, json};
use xtask::{EventLog, Hdfs, HdfsOptions, Howdah, Spark, Tools, http, run};

use crate::suite::machine;

const SUMMARY_TABLES: [&str; 7] =
    ["applications", "jobs", "stages", "executors", "operators", "settings", "host_conditions"];
const ALL_CLUSTERS: &str = "--archive hdfs:///howdah --all-clusters";

fn python_examples(page: &str) -> Vec<&str> {
    page.split("```python\n").skip(1).filter_map(|block| block.split("```").next()).collect()
}

/// The rows of a query over all clusters, as Python prints them. `columns` gives their order.
fn as_printed(howdah: &Howdah, query: &str, columns: &[&str]) -> Result<String> {
    let rows = howdah.rows(ALL_CLUSTERS, query)?;
    let line = |row: &Value| {
        let words: Vec<_> = columns.iter().map(|column| row[column].to_string().replace('"', "")).collect();
        words.join(" ") + "\n"
    };
    Ok(rows.as_array().context("no rows")?.iter().map(line).collect())
}

/// Summarises a real run and an invented one. The second changes, so its first summary leaves files behind.
fn summarise_runs(howdah: &Howdah) -> Result<()> {
    howdah.write("demo/events.zstd", std::fs::read(xtask::checkout("demo/night-7.zstd"))?)?;
    howdah.run("push --once demo hdfs:///howdah/demo/sparklogs")?;
    for jobs in [1, 2] {
        let mut log = EventLog::start("app-1", "nightly", "h1", 1_700_000_000_000);
        (0..jobs).for_each(|_| log.run_job(3, &json!({})));
        howdah.write("logs/app-1", log.end())?;
        howdah.run("push --once logs hdfs:///howdah/gone/sparklogs")?;
        howdah.run(&format!("compact {ALL_CLUSTERS}"))?;
    }
    Ok(())
}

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
    let sample = |(second, value): (i64, f64)| Sample { time_ms: zero_ms + second * 1000, value };
    for (part, values) in (0..).zip([[0.25, 7.0, Sample::STALE], [7.0, 1e-30, -2.5]]) {
        let series = |job: i64| LabelledSeries {
            labels: Labels::from_sorted([("__name__", "up"), ("instance", &format!("h{job}")), ("job", "node")]),
            samples: (part * 2..).zip(values).map(sample).collect(),
        };
        assert_eq!(server.prometheus().write(&(0..100).map(series).collect::<Vec<_>>())?.status, 204);
        http::post(&format!("{}/-/flush", server.url), "")?.json()?;
    }
    let totals =
        howdah.rows("", "SELECT metric, count(*) AS points, sum(value) AS total FROM points GROUP BY 1 ORDER BY 1")?;
    assert_eq!(totals[1], json!({ "metric": "b", "points": 104, "total": 5459.0 }));
    let line = |row: &Value| {
        format!("app {} {} {}\n", row["metric"].as_str().unwrap_or_default(), row["points"], row["total"])
    };
    let expected: String = totals.as_array().context("no rows")?.iter().map(line).collect();

    summarise_runs(&howdah)?;
    let runs = "SELECT cluster, a.name, a.status, count(*) AS stages, sum(s.run_ms) AS run_ms \
        FROM applications a JOIN stages s USING (cluster, application) GROUP BY 1, 2, 3 ORDER BY 1";
    let runs = as_printed(&howdah, runs, &["cluster", "name", "status", "stages", "run_ms"])?;
    assert!(runs.starts_with("demo ") && runs.ends_with("gone nightly finished 2 822\n"), "{runs}");
    let mut counts = String::new();
    for table in SUMMARY_TABLES {
        counts += &as_printed(&howdah, &format!("SELECT count(*) AS n FROM {table}"), &["n"])?;
    }
    assert!(counts.lines().all(|count| count != "0"), "{counts}");

    let samples = String::from("up node 500 1175.0\n");
    let copy = hdfs.client()?.download("/howdah")?;
    let examples = [
        include_str!("../../docs/sql.md"),
        include_str!("../../docs/formats.md"),
        include_str!("../../docs/prometheus.md"),
    ]
    .map(python_examples)
    .concat();
    let [spark, duckdb, python, spark_runs, duckdb_runs, spark_samples, duckdb_samples] = examples[..] else {
        anyhow::bail!("the docs have {} examples", examples.len())
    };
    // These filters name no partition, so only the files' statistics can rule a file out.
    let pruning = "
read = lambda where: len(spark.table('stored').where(where).inputFiles())
print(read('app = \"app\"') > 0, read('app = \"other\"'), read('metric > \"b\"'), read('time < \"2020-01-01\"'))
";
    // Collecting decodes every column. The last line gives Spark's own log a write and a scan of a table.
    let whole_tables = format!(
        "
for table in {SUMMARY_TABLES:?}:
    print(len(spark.read.format('delta').load('hdfs:///howdah/.howdah/runs/' + table).collect()))
print(*spark.sql('SELECT max(unix_millis(started)) FROM applications WHERE cluster = \"gone\"').first())
spark.range(7).write.saveAsTable('numbers'); spark.table('numbers').collect()
"
    );
    let script = [spark, spark_samples, pruning, spark_runs, &whole_tables].concat();
    howdah.write("spark_example.py", script.replace("hdfs://", &hdfs.url))?;
    let printed = Spark::new(&tools, &hdfs)?.run_with_delta(&howdah.path("spark_example.py"))?;
    assert_eq!(printed, format!("{expected}{samples}True 0 0 0\n{runs}{counts}1700000000000\n"));

    let duckdb_tables = format!(
        "{duckdb_runs}
for table in {SUMMARY_TABLES:?}:
    print(duckdb.read_parquet(DeltaTable('/data/howdah/.howdah/runs/' + table).file_uris()).to_arrow_table().num_rows)
"
    );
    for (example, expected) in
        [(duckdb, &expected), (python, &expected), (duckdb_samples, &samples), (&duckdb_tables, &(runs + &counts))]
    {
        let script = example.replace("/data/howdah", &copy.path().display().to_string());
        assert_eq!(run(Command::new(tools.python("python")).args(["-c", &script]))?, *expected);
    }

    let sources = "SELECT DISTINCT source, output_rows FROM operators WHERE source LIKE '%numbers' ORDER BY 1";
    let sources = howdah.rows(&format!("--history hdfs://{}", Spark::LOG_DIR), sources)?;
    assert!(sources[0]["source"].as_str().is_some_and(|path| path.starts_with("file:")), "{sources}");
    assert_eq!(sources[1], json!({ "source": "spark_catalog.default.numbers", "output_rows": 7 }));
    Ok(())
}
