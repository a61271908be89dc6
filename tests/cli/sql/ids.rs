//! AMS's ids in queries, and `uuid`.

use anyhow::Result;

use super::{CPU_USER, Cluster, DEV1};
use crate::suite::machine;

fn published(offsets: std::ops::Range<i32>) -> String {
    let terms: Vec<_> = offsets.map(|n| format!("GET_BYTE(r.UUID, {n}) = GET_BYTE(m.UUID, {n})")).collect();
    format!(
        "SELECT m.METRIC_NAME, COUNT(*) AS c FROM METRIC_RECORD_UUID r JOIN METRICS_METADATA_UUID m ON {} \
         GROUP BY m.METRIC_NAME ORDER BY c DESC LIMIT 100;",
        terms.join(" AND ")
    )
}

#[test]
fn either_sixteen_way_join_means_the_same_metric() -> Result<()> {
    let cluster = Cluster::start()?;
    let in_where = published(1..17)
        .replace("JOIN", ",")
        .replace(" ON ", " WHERE ")
        .replace("r.UUID, 7) = GET_BYTE(m", "m.UUID, 7) = GET_BYTE(r");
    for query in [published(1..17), published(0..16), in_where] {
        let outcome = cluster.attempt("--format csv", &query)?;
        assert_eq!(outcome.stdout, "METRIC_NAME,c\ncpu_user,4\nblocks,2\n");
        assert!(outcome.stderr.contains("metric_uuid(r.UUID) = metric_uuid(m.UUID)"), "{outcome:?}");
        // The side that is kept in memory comes first.
        let plan = cluster.ask(&format!("EXPLAIN {query}"))?;
        let join = plan.split_once("HashJoinExec").map(|(_, join)| join).unwrap_or_default();
        assert!(
            matches!((join.find("DataSourceExec"), join.find("SeriesScan")), (Some(names), Some(rows)) if names < rows),
            "{plan}"
        );
    }
    // Any other range of bytes is taken literally, and byte 16 of a metric's id is its first.
    // By chance, the ids of `blocks` and of its host both begin with 6E.
    let outcome = cluster.attempt("--format csv", &published(2..17))?;
    assert_eq!((&*outcome.stdout, &*outcome.stderr), ("METRIC_NAME,c\nblocks,2\n", ""));
    Ok(())
}

#[test]
fn ids_are_bytes_that_meet_text_as_hex() -> Result<()> {
    let cluster = Cluster::start()?;
    let host = |filter: &str| format!("SELECT HOSTNAME FROM HOSTED_APPS_METADATA_UUID WHERE {filter}");
    cluster.check(&[
        (
            "SELECT metric_uuid('cpu_user', 'HOST'), metric_uuid('cpu_user', 'HOST', 'prod'), host_uuid('dev1')",
            &format!("{CPU_USER},ECAB86ECCEC1E9736C0B9A332798F1A7,{DEV1}"),
        ),
        (
            &format!(
                "SELECT get_byte(x, 0), get_byte(x, 1), get_byte(x, 4), get_byte(x, -1) FROM (SELECT X'{DEV1}' AS x)"
            ),
            "110,-46,110,-109",
        ),
        (&host("UUID = '6ed2f093'"), "dev1"),
        (&host("UUID IN ('6ED2F093', '00000000')"), "dev1"),
        (&host("UUID LIKE '6ed2%'"), "dev1"),
        (&host("UUID = X'6ED2F093'"), "dev1"),
        (
            &host("CAST(UUID AS VARCHAR) = '6ED2F093' AND 'id ' || UUID = 'id 6ED2F093' AND substr(UUID, 1, 2) = '6E'"),
            "dev1",
        ),
        (&host("UUID IN (SELECT host_uuid(UUID) FROM METRIC_RECORD_UUID WHERE APP_ID = 'datanode')"), "dev1"),
    ])?;
    assert!(cluster.attempt("", &host("UUID = 'dev1'"))?.stderr.contains("'dev1' is not an id in hex"));
    let joined = "SELECT 1 FROM HOSTED_APPS_METADATA_UUID JOIN (SELECT '6ED2F093' AS uuid) t USING (uuid)";
    for query in [&host("UUID IN (SELECT '6ED2F093')"), joined] {
        assert!(cluster.attempt("", query)?.stderr.contains("put unhex() around the text"), "{query}");
    }
    Ok(())
}

#[test]
fn uuid_turns_ids_into_names_and_back() -> Result<()> {
    let cluster = Cluster::start()?;
    // These two hosts have one hash, so the second gets another id.
    for host in ["ip-10-0-120-64.ec2.internal", "ip-10-2-106-200.ec2.internal"] {
        cluster.post(["HOST", "cpu_user", host, ""], &[(1, 1.0)])?;
    }
    let ask = |howdah: &xtask::Howdah, words: &str| {
        anyhow::Ok(howdah.run(&format!("uuid --format csv {words}"))?.lines().nth(1).unwrap_or_default().to_owned())
    };
    for (words, expected) in [
        (DEV1.to_lowercase(), format!("{DEV1},dev1")),
        (CPU_USER.to_owned(), format!("{CPU_USER},cpu_user,HOST,")),
        (format!("0x{CPU_USER}{DEV1}"), format!("{CPU_USER}{DEV1},cpu_user,HOST,,dev1")),
        ("cpu_user".to_owned(), format!("{CPU_USER},cpu_user,HOST,,")),
        ("dev1".to_owned(), format!("{DEV1},,,,dev1")),
        ("4A772AB2".to_owned(), "4A772AB2,ip-10-0-120-64.ec2.internal".to_owned()),
    ] {
        assert_eq!(ask(&cluster.howdah, &words)?, expected);
    }
    assert!(!ask(&cluster.howdah, "--host ip-10-2-106-200.ec2.internal")?.starts_with("4A772AB2"));
    for howdah in [&cluster.howdah, &machine()?] {
        assert_eq!(
            ask(howdah, "--metric cpu_user --app HOST --host dev1")?,
            format!("{CPU_USER}{DEV1},cpu_user,HOST,dev1")
        );
    }
    cluster.howdah.refuses("uuid 01020304", &["nothing with the id 01020304"])?;
    cluster.howdah.refuses("uuid it's", &["it's is no id"])
}
