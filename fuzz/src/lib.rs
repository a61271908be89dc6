//! Any bytes, for each parser that howdah has of its own. None may panic, hang or take much memory.
//!
//! `cases/` has a folder for each, with inputs to start from and all that have ever broken it.

use ams::{Kept, Parameters, Query, Rules};
use series::{Details, HasUuid, Host, Metadata, Metric, Name, Point, Series, SeriesIndex};

const NOW_MS: i64 = 1_800_000_000_000;

/// Gives bytes to a parser, and uses what comes out.
pub type Target = fn(&[u8]);

/// By the name of the folder.
pub const TARGETS: [(&str, Target); 9] = [
    ("aggregated", container_logs::fuzzing::node_file),
    ("codecs", history::fuzzing::codecs),
    ("cuts", shipper::fuzzing::cuts),
    ("events", history::fuzzing::events),
    ("packets", hadoop::fuzzing::packets),
    ("policy", shipper::fuzzing::policy),
    ("posts", posts),
    ("queries", queries),
    ("wal", store::fuzzing::wal),
];

fn posts(bytes: &[u8]) {
    let read =
        |body: &[u8]| ams::read_post(body, &Rules::default(), 0, NOW_MS, &|_, _| true).ok().map(|post| post.reports);
    // Only the library knows the mark, so this compares our scanner with it.
    if !bytes.starts_with("\u{feff}".as_bytes()) {
        assert_eq!(read(bytes), read(&["\u{feff}".as_bytes(), bytes].concat()));
    }
    ams::read_containers(bytes, &Rules::default(), NOW_MS).ok();
}

fn queries(bytes: &[u8]) {
    let (parameters, rules, mut names) =
        (Parameters::parse(&String::from_utf8_lossy(bytes), None), Rules::default(), SeriesIndex::default());
    let (host, metrics) = (
        Name::from("h1"),
        [("HOST", "cpu_user"), ("app", "a.b"), ("app", "é,x")].map(|(app, name)| Metric::new(app, name)),
    );
    let apps = metrics.iter().map(|metric| (metric.app.clone(), metric.instance.clone())).collect();
    names.hosts.extend(host.uuid_choices().next().map(|uuid| (host.clone(), Host { uuid, apps })));
    let known = |metric: &Metric| {
        Some((
            metric.clone(),
            Metadata { uuid: metric.uuid_choices().next()?, start_ms: 0, details: Details::default() },
        ))
    };
    names.metrics.extend(metrics.iter().filter_map(known));

    ams::metadata_reply(&names, &rules, &parameters).ok();
    ams::instances_reply(&names, &rules, &parameters).ok();
    ams::uuid_reply(&names, &rules, &parameters).ok();
    let Ok(query) = Query::parse(&parameters, &rules) else { return };
    if let Ok(plan) = query.plan(&names, &rules, |_, _| Kept { horizon_ms: 0, coarser_until_ms: 0 }) {
        let series = |metric: &Metric| Series {
            metric: metric.clone(),
            host: host.clone(),
            points: vec![Point { time_ms: NOW_MS, value: 1.0 }],
        };
        let found = plan.selections().map(|selection| selection.metrics.iter().map(series).collect()).collect();
        plan.reply(found);
    }
}

#[cfg(test)]
mod tests {
    use super::TARGETS;

    #[test]
    fn no_case_breaks_its_parser() -> std::io::Result<()> {
        for (name, target) in TARGETS {
            let cases: Vec<_> = std::path::Path::new("cases").join(name).read_dir()?.collect::<Result<_, _>>()?;
            assert!(!cases.is_empty(), "{name}");
            for case in cases {
                println!("{}", case.path().display());
                target(&std::fs::read(case.path())?);
            }
        }
        Ok(())
    }
}
