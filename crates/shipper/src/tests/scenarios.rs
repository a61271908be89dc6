//! Cases that need a clock, a count of the bytes sent, or an injected fault. All others are in the workspace's
//! `tests/suite/`, which runs over every real source and destination.

use std::fs;
use std::os::unix::fs::FileExt;
use std::time::Duration;

use archive::Location;
use archive::faults::Fault;

use super::Rig;
use crate::{Depth, LedgerView, Origin, Reason, Slowdown};

const MIB: usize = 1024 * 1024;

#[tokio::test]
async fn only_new_bytes_are_sent_and_each_transfer_is_in_the_ledger() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    for piece in ["one ", "two "] {
        rig.append("app.inprogress", piece.as_bytes());
        rig.cycle(&mut mirror, 5).await;
    }
    rig.append("app.inprogress", b"end");
    rig.rename("app.inprogress", "app");
    rig.cycle(&mut mirror, 5).await;
    rig.cycle(&mut mirror, 5).await;

    assert_eq!((rig.contents(), rig.sent()), (vec!["one two end".to_owned()], 11));
    let ledger = LedgerView::all(&rig.path("node")).remove(0).unwrap();
    let lines: Vec<_> = ledger
        .transfers("app")
        .unwrap()
        .iter()
        .map(|line| format!("{} {} {}", line.action, line.key, line.sent))
        .collect();
    assert_eq!(lines, ["new app.inprogress 4", "append app.inprogress 4", "finish app 3", "retire app.inprogress 0"]);
}

#[tokio::test]
async fn a_lost_or_damaged_ledger_is_rebuilt_without_sending_again() {
    for is_damaged in [false, true] {
        let mut rig = Rig::of_directory();
        rig.append("done", &vec![b'd'; 50_000]);
        rig.append("live.inprogress", &vec![b'l'; 50_000]);
        rig.cycle(&mut rig.start("node"), 5).await;
        rig.sent();
        let ledger = rig.path("node/ledger").join(format!("{}.sqlite", rig.route.name()));
        if is_damaged {
            fs::File::options().write(true).open(&ledger).unwrap().write_all_at(&[0xab; 6000], 4096).unwrap();
        } else {
            fs::remove_dir_all(rig.path("node")).unwrap();
        }
        rig.append("live.inprogress", b"more");
        rig.cycle(&mut rig.start("node"), 5).await;
        assert_eq!((rig.sent(), rig.archived()["live.inprogress"].len()), (4, 50_004));
        assert_eq!(ledger.with_extension("sqlite.damaged").exists(), is_damaged);
    }
}

#[tokio::test]
async fn an_edit_deep_inside_a_large_growing_file_is_found_in_the_end() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    rig.append("log", &vec![b'a'; 4 * MIB]);
    rig.cycle(&mut mirror, 5).await;
    fs::File::options().write(true).open(rig.path("source/log")).unwrap().write_all_at(b"X", 2 * MIB as u64).unwrap();
    rig.append("log", b"more");
    for _ in 0..3 {
        rig.cycle(&mut mirror, 5).await;
    }
    assert!(rig.archived()["log"] == fs::read(rig.path("source/log")).unwrap());
    assert_eq!(rig.archived().len(), 2);
}

#[tokio::test]
async fn a_second_run_of_a_rolling_log_is_not_mixed_with_the_first() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    for (name, content) in [("events_1_a", "old 1"), ("events_2_a", "old 2"), ("appstatus_a", "")] {
        rig.append(&format!("eventlog_v2_a/{name}"), content.as_bytes());
    }
    rig.cycle(&mut mirror, 5).await;
    fs::remove_dir_all(rig.path("source/eventlog_v2_a")).unwrap();
    rig.append("eventlog_v2_a/appstatus_a.inprogress", b"");
    rig.append("eventlog_v2_a/events_1_a", b"new 1");
    rig.cycle(&mut mirror, 5).await;
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["old 1", "old 2", "", "new 1"]);
    assert!(rig.archived().keys().skip(2).eq(["eventlog_v2_a/appstatus_a.inprogress", "eventlog_v2_a/events_1_a"]));
}

#[tokio::test]
async fn a_link_is_named_and_not_followed() {
    let mut rig = Rig::of_directory();
    rig.append("good", b"log");
    fs::write(rig.path("secret"), "secret").unwrap();
    std::os::unix::fs::symlink(rig.path("secret"), rig.path("source/link")).unwrap();
    let mut mirror = rig.start("node");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["log"]);
    assert!(mirror.health(9).behind[0].reason.to_string().contains("symbolic link"));
}

#[tokio::test]
async fn a_timeline_file_is_not_sent_again_when_it_moves() {
    let mut rig = Rig::new(|source| Origin::Timeline(Location::Local(source)));
    let mut mirror = rig.start("node");
    rig.append("active/application_1_1/appattempt_1_1_1/summarylog", b"{}");
    rig.cycle(&mut mirror, 5).await;
    fs::create_dir_all(rig.path("source/done/1/0000/000")).unwrap();
    rig.rename("active/application_1_1", "done/1/0000/000/application_1_1");
    rig.cycle(&mut mirror, 5).await;
    assert!(rig.archived().keys().eq(["application_1_1/appattempt_1_1_1/summarylog"]));
    assert_eq!(rig.sent(), 2);
}

#[tokio::test]
async fn a_daemons_log_waits_five_minutes_unless_it_is_rotated() {
    let mut rig = Rig::of_rotating_logs();
    let mut mirror = rig.start("node");
    rig.append("nn.log", b"a");
    rig.cycle(&mut mirror, 5).await;
    rig.append("nn.log", b"b");
    rig.cycle(&mut mirror, 295).await;
    assert_eq!(mirror.health(9).behind[0].reason, Reason::Paced(Slowdown::DaemonLog));
    assert_eq!(rig.contents(), ["a"]);
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["ab"]);

    rig.append("nn.log", b"c");
    rig.rename("nn.log", "nn.log.1");
    rig.append("nn.log", b"next");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!((rig.contents(), rig.sent()), (vec!["abc".to_owned(), "next".to_owned()], 7));
    drop(mirror);
    assert_eq!(rig.findings(Depth::EveryByte).await, [""; 0]);
}

#[tokio::test]
async fn copy_truncate_keeps_one_key_for_each_rotation() {
    for is_restarted in [false, true] {
        let mut rig = Rig::of_rotating_logs();
        let mut mirror = rig.start("node");
        rig.append("nn.log", b"first ");
        rig.cycle(&mut mirror, 0).await;
        rig.append("nn.log", b"rotation");
        fs::copy(rig.path("source/nn.log"), rig.path("source/nn.log-20260101")).unwrap();
        rig.cycle(&mut mirror, 1).await;
        fs::write(rig.path("source/nn.log"), "the second, which is longer").unwrap();
        if is_restarted {
            drop(mirror);
            fs::remove_dir_all(rig.path("node")).unwrap();
            mirror = rig.start("node");
        }
        rig.cycle(&mut mirror, 5).await;
        assert_eq!(rig.contents(), ["first rotation", "the second, which is longer"]);
        assert_eq!(rig.sent(), 41);
    }
}

#[tokio::test]
async fn the_tail_of_a_deleted_log_is_still_shipped() {
    let mut rig = Rig::of_rotating_logs();
    let mut mirror = rig.start("node");
    rig.append("container.log", b"start ");
    rig.cycle(&mut mirror, 5).await;
    rig.append("container.log", b"killed");
    fs::remove_dir_all(rig.path("source")).unwrap();
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["start killed"]);
}

#[tokio::test]
async fn a_matching_directory_stands_for_its_files_even_if_it_comes_later() {
    for pattern in ["hadoop*", "hadoop-yarn", "hadoop-yarn/", "*-yarn/**", "**/*", "**/c1"] {
        let mut rig = Rig::new(|source| Origin::Rotating(vec![format!("{}/{pattern}", source.display())]));
        let mut mirror = rig.start("node");
        rig.append("hadoop-yarn/c1/stderr", b"oops");
        rig.cycle(&mut mirror, 5).await;
        assert_eq!(rig.contents(), ["oops"], "{pattern}");
    }
}

#[tokio::test]
async fn a_rotation_made_during_a_stop_is_shipped_without_the_ledger() {
    let mut rig = Rig::of_rotating_logs();
    rig.now -= Duration::from_hours(1);
    rig.append("nn.log", b"seen");
    rig.cycle(&mut rig.start("node"), 0).await;
    rig.rename("nn.log", "nn.log.2");
    rig.append("nn.log.1", b"unseen");
    fs::File::open(rig.path("source/nn.log.1")).unwrap().set_modified(rig.now + Duration::from_mins(1)).unwrap();
    rig.cycle(&mut rig.start("new node"), 3600).await;
    assert_eq!(rig.contents(), ["unseen", "seen"]);
}

#[tokio::test]
async fn a_drain_sends_a_deleted_object_again() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    rig.append("app", b"log");
    rig.cycle(&mut mirror, 5).await;
    fs::remove_file(rig.path("archive/app")).unwrap();
    assert!(mirror.drain(tokio::time::Instant::now() + Duration::from_mins(1), true).await.is_complete());
    assert_eq!(rig.contents(), ["log"]);
}

#[tokio::test]
async fn only_what_the_pattern_asks_for_leaves_the_machine() {
    let mut rig = Rig::of_rotating_logs();
    for name in ["nn.log", "nn.log.1", "nn.log.keytab", "nn.out"] {
        rig.append(name, name.as_bytes());
    }
    let long_ago = std::time::UNIX_EPOCH + Duration::from_secs(1);
    fs::File::open(rig.path("source/nn.log.1")).unwrap().set_modified(long_ago).unwrap();
    rig.cycle(&mut rig.start("node"), 60).await;
    assert_eq!(rig.contents(), ["nn.log"]);
}

#[tokio::test]
async fn a_rotation_whose_first_write_landed_but_reported_an_error_keeps_its_key() {
    let mut rig = Rig::of_rotating_logs();
    let mut mirror = rig.start("node");
    rig.append("nn.log", b"once");
    rig.archive.fail_change(0, Fault::LandAndFail);
    rig.cycle(&mut mirror, 5).await;
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["once"]);
}

#[tokio::test]
async fn verify_finds_every_kind_of_difference() {
    let mut rig = Rig::of_directory();
    for name in ["cut", "edited", "grown", "lost", "rotted", "same", "twinned"] {
        rig.append(name, &vec![b'x'; 20_000]);
    }
    rig.cycle(&mut rig.start("node"), 5).await;
    assert_eq!(rig.findings(Depth::Recorded).await, [""; 0]);

    let open = |path| fs::File::options().write(true).open(rig.path(path)).unwrap();
    open("source/cut").set_len(9).unwrap();
    open("source/edited").write_all_at(b"y", 10_000).unwrap();
    rig.append("grown", b"y");
    fs::remove_file(rig.path("archive/lost")).unwrap();
    fs::write(rig.path("archive/twinned.inprogress"), "x").unwrap();
    let rotted = open("archive/rotted");
    let modified = rotted.metadata().unwrap().modified().unwrap();
    rotted.write_all_at(b"y", 10_000).and_then(|()| rotted.set_modified(modified)).unwrap();

    let mut expected = vec![
        "twinned.inprogress: it is still in the archive, where it hides twinned",
        "cut: it has 9 bytes and its copy 20000: it was cut short or replaced",
        "edited: its copy has other bytes",
        "grown: only 20000 of its 20001 bytes are archived",
        "lost: it is not in the archive",
    ];
    assert_eq!(rig.findings(Depth::Recorded).await, expected);
    expected.push("rotted: its copy has other bytes");
    assert_eq!(rig.findings(Depth::EveryByte).await, expected);
}

#[tokio::test]
async fn a_link_that_the_pattern_names_stands_for_its_target_beside_it() {
    for (target, file) in [("app-7.txt", "app-7.txt"), ("run-7", "run-7/stderr")] {
        let mut rig = Rig::of_rotating_logs();
        rig.append(file, b"log");
        rig.append("unasked.txt", b"secret");
        fs::write(rig.path("outside"), "secret").unwrap();
        std::os::unix::fs::symlink(target, rig.path("source/current.log")).unwrap();
        std::os::unix::fs::symlink("../outside", rig.path("source/away.log")).unwrap();
        let mut mirror = rig.start("node");
        rig.cycle(&mut mirror, 5).await;
        assert_eq!(rig.contents(), ["log"]);
        let behind = mirror.health(9).behind;
        assert!(matches!(&behind[..], [link] if link.reason.to_string().contains("away.log is a symbolic link")));
    }
}

#[tokio::test]
async fn logs_go_on_when_a_retention_deletes_their_objects() {
    for mut rig in [Rig::of_directory(), Rig::of_rotating_logs()] {
        let mut mirror = rig.start("node");
        for name in ["deleted.log", "growing.log", "quiet.log"] {
            rig.append(name, name.as_bytes());
        }
        rig.cycle(&mut mirror, 5).await;
        rig.delete("deleted.log");
        fs::remove_dir_all(rig.path("archive")).unwrap();
        rig.append("growing.log", b" and more");
        for _ in 0..2 {
            rig.cycle(&mut mirror, 300).await;
        }
        assert_eq!(rig.contents(), ["growing.log and more"]);
        assert!(mirror.health(9).is_complete());
        assert!(rig.findings(Depth::Recorded).await[0].ends_with("quiet.log: it is not in the archive"));

        assert!(mirror.drain(tokio::time::Instant::now() + Duration::from_mins(1), true).await.is_complete());
        drop(mirror);
        assert_eq!(rig.findings(Depth::EveryByte).await, [""; 0]);
    }
}

#[tokio::test]
async fn two_directories_share_a_destination() {
    let mut first = Rig::of_directory();
    let mut second = Rig { archive: first.archive.clone(), ..Rig::of_directory() };
    second.route.destination = first.route.destination.clone();
    first.append("a.inprogress", b"a");
    second.append("b.inprogress", b"b");
    second.append("eventlog_v2_c/appstatus_c.inprogress", b"");
    second.append("eventlog_v2_c/events_1_c", b"c");
    let mut mirrors = [first.start("node"), second.start("node")];
    assert_eq!(mirrors[0].health(0).live_logs, None);
    second.cycle(&mut mirrors[1], 5).await;
    first.cycle(&mut mirrors[0], 5).await;
    assert_eq!(mirrors.each_ref().map(|mirror| mirror.health(0).live_logs), [Some(1), Some(2)]);

    first.rename("a.inprogress", "a");
    second.rename("b.inprogress", "b");
    second.rename("eventlog_v2_c/appstatus_c.inprogress", "eventlog_v2_c/appstatus_c");
    for mirror in &mut mirrors {
        let health = mirror.drain(tokio::time::Instant::now() + Duration::from_mins(1), true).await;
        assert!(health.is_complete() && health.live_logs == Some(0), "{health:?}");
    }
    assert!(first.archived().keys().eq(["a", "b", "eventlog_v2_c/appstatus_c", "eventlog_v2_c/events_1_c"]));
    for rig in [&first, &second] {
        assert_eq!(rig.findings(Depth::EveryByte).await, [""; 0]);
    }
}
