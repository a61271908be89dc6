//! The functions of the bootstrap script, under faults of the programs that it calls. Shell functions play those.

use std::process::Command;

use anyhow::Result;
use serde_json::json;
use xtask::{Howdah, Outcome, checkout};

/// `flaky` fails with `$FAULT` so many times, and each call is counted. Time passes only through `sleep`.
const STAND_INS: &str = r#"
    scratch=$PWD info=$PWD
    sleep() { SECONDS=$((SECONDS + $1)); }
    timeout() { "${@:2}"; }
    sudo() { if [ "$1" = env ]; then "${@:3}"; else "$@"; fi; }
    aws() { :; }
    curl() { :; }
    rpm() { :; }
    dpkg() { :; }
    systemctl() { :; }
    journalctl() { :; }
    flaky() {
        echo call >>calls
        [ "$(wc -l <calls)" -gt "$FAILURES" ] || { echo "$FAULT" >&2; return 1; }
    }
"#;

/// Runs `commands` after the script's definitions. Also returns how often `flaky` was called.
fn run(commands: &str, fault: &str, failures: u32) -> Result<(Outcome, usize)> {
    let dir = tempfile::tempdir()?;
    let mut bash = Command::new("bash");
    bash.arg("-c").arg(format!("source \"$SCRIPT\"\n{STAND_INS}\n{commands}"));
    bash.current_dir(dir.path()).env("SCRIPT", checkout("packaging/emr-bootstrap.sh"));
    let outcome = Howdah::finish(bash.env("FAULT", fault).env("FAILURES", failures.to_string()))?;
    let calls = std::fs::read_to_string(dir.path().join("calls")).unwrap_or_default();
    Ok((outcome, calls.lines().count()))
}

const FROM_S3: &str = "aws() { flaky; }; install_package s3://b/howdah.rpm";
const FROM_THE_WEB: &str = "curl() { flaky; }; install_package https://example.com/howdah.rpm";
const RPM: &str = "rpm() { flaky; }; install_package s3://b/howdah.rpm";
const DPKG: &str = "dpkg() { flaky; }; install_package s3://b/howdah.deb";
const START: &str = r#"systemctl() { [ "$1" != enable ] || flaky; }; start howdah-agent.service"#;

#[test]
fn a_passing_fault_is_waited_out_for_twenty_minutes() -> Result<()> {
    for (commands, fault) in [
        (FROM_S3, "fatal error: An error occurred (503) when calling the HeadObject operation"),
        (FROM_S3, "fatal error: Unable to locate credentials"),
        (FROM_THE_WEB, "curl: (22) The requested URL returned error: 429"),
        (FROM_THE_WEB, "curl: (56) Recv failure: Connection reset by peer"),
        (RPM, "error: can't create transaction lock on /var/lib/rpm/.rpm.lock (Resource temporarily unavailable)"),
        (DPKG, "dpkg: error: dpkg frontend lock was locked by another process with pid 7"),
        (START, "howdah: cannot list s3://b/c: S3 is busy or failing: it answered 503 SlowDown"),
        (START, "howdah: cannot list s3://b/c: no AWS credentials were found\nhowdah: stopped before the start"),
    ] {
        let (outcome, calls) = run(commands, fault, 10)?;
        assert!(outcome.code == Some(0) && calls == 11, "{fault}: {outcome:?}");
    }
    let (outcome, calls) = run(FROM_S3, "Connection was closed", 1000)?;
    assert!(outcome.code == Some(1) && outcome.stderr.contains("cannot fetch"), "{outcome:?}");
    // The pauses grow to between 16 and 31 seconds.
    assert!((1200 / 31..1200 / 16 + 5).contains(&calls), "{calls}");
    Ok(())
}

#[test]
fn a_lasting_fault_fails_at_once_and_is_shown() -> Result<()> {
    for (commands, fault) in [
        (FROM_S3, "fatal error: An error occurred (404) when calling the HeadObject operation"),
        (FROM_S3, "fatal error: An error occurred (403) when calling the HeadObject operation: Forbidden"),
        (FROM_THE_WEB, "curl: (22) The requested URL returned error: 404"),
        (RPM, "package howdah-0.1.0-1.aarch64 is intended for a different architecture"),
        (START, "howdah: S3 does not answer\nAWS credentials come from IMDSv2\nhowdah: the bucket does not exist"),
    ] {
        let (outcome, calls) = run(commands, fault, 10)?;
        assert!(outcome.code == Some(1) && calls == 1 && outcome.stderr.contains(fault), "{fault}: {outcome:?}");
    }
    Ok(())
}

#[test]
fn the_package_is_paid_for_if_the_archive_is() -> Result<()> {
    for (setting, is_paid) in [("s3-requester-pays=true", true), ("S3_REQUESTER_PAYS=false", false)] {
        let (outcome, _) = run(&format!("aws() {{ echo \"$*\"; }}; install_package s3://b/h.rpm {setting}"), "", 0)?;
        assert_eq!(outcome.stdout.contains("--request-payer requester"), is_paid, "{outcome:?}");
    }
    Ok(())
}

#[test]
fn an_agent_gets_every_primary_that_emr_names() -> Result<()> {
    let node = |address, state| json!({"PrivateIpAddress": address, "Status": {"State": state}});
    let primaries = [("10.0.0.1", "RUNNING"), ("10.0.0.2", "RUNNING"), ("10.0.0.3", "TERMINATED")];
    let listing = json!({"Instances": primaries.map(|(address, state)| node(address, state))});
    for (count, is_primary, failures, expected) in [
        (1, false, 0, "10.0.0.2"),
        (1, true, 0, "127.0.0.1"),
        (3, false, 0, "10.0.0.2,10.0.0.1"),
        (3, true, 0, "127.0.0.1,10.0.0.1,10.0.0.2"),
        (3, false, 1, "10.0.0.2"),
    ] {
        let groups = json!([
            {"instanceGroupId": "ig-1", "instanceRole": "Master", "requestedInstanceCount": count},
            {"instanceGroupId": "ig-2", "instanceRole": "Core", "requestedInstanceCount": 9},
        ]);
        let commands = format!(
            r#"echo '{{"jobFlowId": "j-1", "instanceGroups": {groups}}}' >job-flow.json
            echo '{{"masterHost": "10.0.0.2"}}' >extraInstanceData.json
            aws() {{ [[ $* = *"--cluster-id j-1 --instance-group-id ig-1"* ]] && flaky && echo '{listing}'; }}
            collectors {is_primary}"#
        );
        let (outcome, calls) = run(&commands, "AccessDeniedException", failures)?;
        assert!(outcome.code == Some(0) && outcome.stdout.trim() == expected, "{outcome:?}");
        assert_eq!(calls, usize::from(count > 1));
    }
    Ok(())
}
