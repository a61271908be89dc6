//! Files that vanish: their tails are saved where that can be done, and the loss is reported where it cannot.

use std::fs;
use std::time::UNIX_EPOCH;

use archive::faults::Fault;
use archive::{Access, Location};
use incidents::{IncidentLog, Kind};

use super::Rig;
use crate::{Depth, LedgerView, Mirror, OpenFiles};

impl Rig {
    fn incident_log(&self) -> IncidentLog {
        IncidentLog::of_cluster(&Location::Local(self.path("cluster")), &Access::default()).unwrap()
    }

    fn ledger(&self) -> LedgerView {
        LedgerView::all(&self.path("node")).remove(0).unwrap()
    }

    /// A cycle in which the archive refuses the first write.
    async fn failing_cycle(&mut self, mirror: &mut Mirror) {
        self.archive.fail_change(0, Fault::Refuse);
        self.cycle(mirror, 5).await;
    }
}

fn losses(mirror: &Mirror) -> Vec<String> {
    mirror.health(9).losses.into_iter().map(|incident| incident.summary).collect()
}

#[track_caller]
fn assert_one_with(lines: &[String], expected: &str) {
    assert!(matches!(lines, [only] if only.contains(expected)), "{lines:?}");
}

#[tokio::test]
async fn a_quiet_file_keeps_its_last_line() {
    let mut rig = Rig::of_rotating_logs();
    rig.append("quiet.log", b"start ");
    fs::File::open(rig.path("source/quiet.log")).unwrap().set_modified(UNIX_EPOCH).unwrap();
    let mut mirror = rig.start("node");
    for _ in 0..3 {
        rig.cycle(&mut mirror, 5).await;
    }
    rig.append("quiet.log", b"killed");
    rig.delete("quiet.log");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["start killed"]);
    assert!(mirror.health(9).is_complete());
}

#[tokio::test]
async fn a_reload_hands_over_both_named_and_deleted_files() {
    let mut rig = Rig::of_rotating_logs();
    let mut mirror = rig.start("node");
    for piece in [&b"start "[..], b"end"] {
        rig.append("a.log", piece);
        rig.append("b.log", piece);
        rig.cycle(&mut mirror, 5).await;
    }
    rig.delete("a.log");
    mirror.halt().await;
    drop(mirror);
    let mut mirror = rig.start("node");
    rig.delete("b.log");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(rig.contents(), ["start end", "start end"]);
    assert!(mirror.health(9).is_complete());
}

#[tokio::test]
async fn a_tail_that_vanishes_during_a_restart_is_a_loss_until_the_archive_has_its_record() {
    let mut rig = Rig::of_rotating_logs();
    let mut mirror = rig.start("node");
    // The third piece is shipped with the second, five minutes after the first. The fourth is only listed.
    for seconds in [5, 5, 300, 5] {
        rig.append("container.log", b"piece ");
        rig.cycle(&mut mirror, seconds).await;
    }
    drop(mirror);
    rig.open_files = OpenFiles::default();
    rig.delete("container.log");
    // It may well get the inode of the deleted file.
    rig.append("other/next.log", b"a file of another container, which is longer");
    assert_one_with(&rig.findings(Depth::Recorded).await, "container.log: it has vanished with at least 6 B");

    let mut mirror = rig.restart("node");
    rig.cycle(&mut mirror, 5).await;
    assert_one_with(&losses(&mirror), "vanished with at least 6 B not shipped");
    drop(mirror);
    assert_one_with(&rig.findings(Depth::Recorded).await, "howdah accept logs-");

    fs::write(rig.path("cluster"), "in the way").unwrap();
    let mut mirror = rig.restart("node");
    mirror.report_to(rig.incident_log(), "node1");
    assert!(!mirror.ship_once().await.is_complete());
    fs::remove_file(rig.path("cluster")).unwrap();
    assert!(mirror.ship_once().await.is_complete());
    let incidents = rig.incident_log().open_incidents().await.unwrap();
    assert!(matches!(&incidents[..], [only] if only.kind == Kind::LostLogs && only.summary.contains("container.log")));
    assert_eq!(rig.ledger().losses().unwrap(), []);
}

#[tokio::test]
async fn a_file_that_cannot_be_held_is_reported_before_and_after_it_vanishes() {
    let mut rig = Rig { open_files: OpenFiles::with_room_for(2), ..Rig::of_rotating_logs() };
    let names: Vec<String> = (0..9).map(|number| format!("{number}.log")).collect();
    names.iter().for_each(|name| rig.append(name, name.as_bytes()));
    let mut mirror = rig.start("node");
    mirror.report_to(rig.incident_log(), "node1");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!(mirror.health(9).unheld_files, 7);
    assert_one_with(&mirror.health(9).notices, "LimitNOFILE");

    for batch in names.chunks(5) {
        batch.iter().for_each(|name| rig.delete(name));
        rig.cycle(&mut mirror, 5).await;
    }
    assert_one_with(&losses(&mirror), "on node1 vanished");
    assert_one_with(&losses(&mirror), "and 2 more. The limit on open files left no room for 7,");
    mirror.halt().await;
    assert_eq!(rig.incident_log().open_incidents().await.unwrap()[0].subject, "node1");
}

#[tokio::test]
async fn a_log_that_is_cut_short_without_a_copy_is_a_loss() {
    for is_copied in [false, true] {
        let mut rig = Rig::of_rotating_logs();
        let mut mirror = rig.start("node");
        for piece in [&b"shipped "[..], b"waiting"] {
            rig.append("nn.log", piece);
            rig.cycle(&mut mirror, 5).await;
        }
        if is_copied {
            fs::copy(rig.path("source/nn.log"), rig.path("source/nn.log.1")).unwrap();
        }
        fs::write(rig.path("source/nn.log"), "new").unwrap();
        rig.cycle(&mut mirror, 30).await;
        rig.cycle(&mut mirror, 5).await;
        assert_eq!(losses(&mirror).len(), usize::from(!is_copied));
        assert_eq!(rig.contents(), [if is_copied { "shipped waiting" } else { "shipped " }, "new"]);
    }
}

#[tokio::test]
async fn a_loss_of_a_push_stays_until_it_is_accepted() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    rig.append("app", b"never shipped");
    rig.failing_cycle(&mut mirror).await;
    fs::remove_dir_all(rig.path("source")).unwrap();
    let health = mirror.ship_once().await;
    assert!(!health.is_complete());
    assert_one_with(&losses(&mirror), "vanished with at least 13 B not shipped: app");
    assert_eq!(rig.ledger().health().unwrap().map(|health| health.losses).unwrap_or_default().len(), 1);

    assert!(!rig.ledger().accept_loss("logs-000000000000").unwrap());
    assert!(rig.ledger().accept_loss(&health.losses[0].id).unwrap());
    assert_eq!(rig.findings(Depth::Recorded).await, [""; 0]);
    assert!(mirror.ship_once().await.is_complete());
}

#[tokio::test]
async fn a_file_is_followed_while_the_archive_cannot_be_listed() {
    let mut rig = Rig::of_directory();
    fs::write(rig.path("archive"), "in the way").unwrap();
    let mut mirror = rig.start("node");
    rig.append("app", b"never shipped");
    rig.cycle(&mut mirror, 5).await;
    rig.delete("app");
    fs::remove_file(rig.path("archive")).unwrap();
    rig.cycle(&mut mirror, 5).await;
    assert_one_with(&losses(&mirror), "not shipped: app");
}

#[tokio::test]
async fn a_rename_or_another_shippers_work_is_no_loss() {
    let mut rig = Rig::of_directory();
    let mut mirror = rig.start("node");
    rig.append("renamed.inprogress", b"one");
    rig.failing_cycle(&mut mirror).await;
    rig.rename("renamed.inprogress", "renamed");
    rig.cycle(&mut mirror, 5).await;

    rig.append("theirs.inprogress", b"two");
    rig.failing_cycle(&mut mirror).await;
    rig.rename("theirs.inprogress", "theirs");
    rig.cycle(&mut rig.start("other node"), 5).await;
    rig.delete("theirs");
    rig.delete("renamed");
    rig.cycle(&mut mirror, 5).await;
    assert_eq!((losses(&mirror), rig.contents()), (vec![], vec!["one".to_owned(), "two".to_owned()]));
}
