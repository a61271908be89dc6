//! Tests how flags, variables and the settings file are read, and that the docs list every setting.

use anyhow::Result;
use xtask::{Signal, wait_for};

use crate::suite::machine;

#[test]
fn a_flag_beats_a_variable_which_beats_the_file() -> Result<()> {
    let mut howdah = machine()?;
    howdah.write(
        "howdah.toml",
        "\u{feff}# saved on Windows\r\n\r\nArchive = 'kept/'\r\ncluster = 'file'\r\nsample_interval = '1s'\r\n",
    )?;
    howdah.set("HOWDAH_CONFIG", "howdah.toml");
    for (variable, flag, expected) in
        [("", "", "file"), ("variable", "", "variable"), ("variable", "--cluster flag", "flag")]
    {
        howdah.set("HOWDAH_CLUSTER", variable);
        let output = howdah.serve(&format!("serve {flag}"))?.daemon.output();
        assert!(output.contains(&format!("kept/{expected}/metrics")), "{output}");
    }
    Ok(())
}

#[test]
fn a_wrong_file_is_refused_with_its_name_and_the_key() -> Result<()> {
    let howdah = machine()?;
    for (text, expected) in [
        ("archve = 'x'", "archve: there is no such setting; did you mean archive?"),
        ("colour = 'x'", "colour: there is no such setting; the keys are"),
        ("keytab = 'gone'\nprincipal = 'a'", "keytab: cannot read the keytab"),
        ("spark-logs = 'howdah.toml'", "spark-logs: cannot list"),
        (
            "archive = 'hdfs:///a/.snapshot/b'\ncluster = 'c'\nlogs = '/a/*'",
            "archive: cannot use hdfs:///a/.snapshot/b",
        ),
        ("interval = 5", "interval: write a time"),
        ("archive = ['a', 'b']", "archive: it takes one value"),
        ("cluster = 'a'\ncluster = 'b'", "line 2: cluster: it is set twice"),
        ("[server]\nlisten = 'a'", "server: the file has no sections"),
        ("logs = []\nLOGS = []", "set twice"),
        ("\narchive = s3://bucket", "line 2"),
    ] {
        howdah.write("howdah.toml", text)?;
        howdah.refuses("agent --config howdah.toml", &["howdah.toml", expected])?;
    }
    assert!(!howdah.path("data").exists());
    Ok(())
}

#[test]
fn a_misspelt_variable_is_refused_and_another_programs_is_not() -> Result<()> {
    let mut howdah = machine()?;
    for (name, meant) in [("ARCHVE", "ARCHIVE"), ("archive", "ARCHIVE"), ("SPARKLOG", "SPARK_LOGS"), ("TOKN", "TOKEN")]
    {
        let name = format!("HOWDAH_{name}");
        howdah.set(&name, "x");
        howdah.refuses("serve", &[&name, &format!("did you mean HOWDAH_{meant}?")])?;
        howdah.unset(&name);
    }
    assert!(!howdah.path("data").exists());
    for name in ["HOME", "PORT", "VERSION", "SERVICE_HOST", "URL"] {
        howdah.set(&format!("HOWDAH_{name}"), "x");
    }
    howdah.serve("serve").map(drop)
}

#[test]
fn every_example_of_the_packaged_file_is_taken_and_every_option_of_a_service_is_in_the_docs() -> Result<()> {
    let howdah = machine()?;
    let manual = include_str!("../../docs/settings.md");
    let examples = include_str!("../../packaging/howdah.toml").lines().filter(|line| line.contains(" = "));
    let examples: Vec<_> = examples.map(|line| line.trim_start_matches('#')).collect();
    howdah.write("howdah.toml", examples.join("\n"))?;
    assert!(examples.len() > 20 && howdah.attempt("status --config howdah.toml")?.stdout.contains("nothing has run"));

    let help = howdah.run("agent -h")? + &howdah.run("serve -h")?;
    let options: Vec<_> = help.lines().filter_map(|line| line.trim().strip_prefix("--")?.split(' ').next()).collect();
    assert!(options.len() > 30);
    assert_eq!(options.iter().find(|option| !manual.contains(&format!("{option}`"))), None);
    Ok(())
}

#[test]
fn a_hang_up_reloads_the_file_and_a_wrong_one_changes_nothing() -> Result<()> {
    let howdah = machine()?;
    howdah.write("first/a", "a")?;
    howdah.write("second/b", "b")?;
    let settings = |source| howdah.write("howdah.toml", format!("interval = '50ms'\nspark-logs = '{source}'"));
    let arrives = |name| wait_for(name, || Ok(howdah.path("data/archive/local/sparklogs").join(name).exists()));
    settings("first")?;
    let mut agent = howdah.start("agent --config howdah.toml")?;
    arrives("a")?;
    settings("second")?;
    agent.signal(Signal::HUP)?;
    arrives("b")?;

    for (count, wrong) in (1..).zip(["gs://wrong", "second/b"]) {
        settings(wrong)?;
        agent.signal(Signal::HUP)?;
        agent.wait_for("a warning", |agent| Ok(agent.output().matches("the old settings stay").count() == count))?;
    }
    howdah.write("second/c", "c")?;
    arrives("c")?;
    assert!(agent.stop()?.success());
    Ok(())
}
