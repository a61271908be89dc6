//! A mirror that runs by itself, under a paused timer and a manual clock.

use std::cell::Cell;
use std::time::Duration;

use clock::Clock;

use super::Rig;
use crate::{Condition, Depth, Health, LedgerView, Mirror};

const INTERVAL: Duration = Duration::from_mins(1);

fn rig_with_manual_clock() -> Rig {
    let rig = Rig::of_rotating_logs();
    Rig { clock: Clock::manual(rig.now.into()), ..rig }
}

/// Runs `mirror` for as long as `test` takes.
async fn while_running(mirror: &mut Mirror, is_on: &Cell<bool>, test: impl Future<Output = ()>) {
    tokio::select! {
        never = mirror.run(INTERVAL, || is_on.get()) => match never {},
        () = test => {}
    }
}

impl Rig {
    /// Moves the clock and the timer together. The timer moves only while the mirror has nothing to do.
    async fn pass(&self, seconds: u64) {
        self.clock.advance(Duration::from_secs(seconds));
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }

    fn last_report(&self) -> Health {
        LedgerView::all(&self.path("node")).remove(0).unwrap().health().unwrap().unwrap()
    }
}

#[tokio::test(start_paused = true)]
async fn a_daemons_log_is_paced_by_the_clock_unless_an_urgent_cycle_is_asked_for() {
    let rig = rig_with_manual_clock();
    rig.append("nn.log", b"a");
    let test = async {
        tokio::time::sleep(INTERVAL / 2).await;
        rig.append("nn.log", b"b");
        rig.pass(240).await;
        assert_eq!(rig.contents(), ["a"]);
        rig.pass(60).await;
        assert_eq!(rig.contents(), ["ab"]);

        rig.append("nn.log", b"c");
        LedgerView::all(&rig.path("node")).remove(0).unwrap().ask_to_ship_now().unwrap();
        rig.pass(2).await;
        assert_eq!(rig.contents(), ["abc"]);
    };
    while_running(&mut rig.start("node"), &Cell::new(true), test).await;
}

#[tokio::test(start_paused = true)]
async fn a_mirror_that_is_switched_off_still_reports_while_its_lag_grows() {
    let rig = rig_with_manual_clock();
    rig.append("nn.log", b"a");
    let is_on = Cell::new(true);
    let test = async {
        tokio::time::sleep(INTERVAL / 2).await;
        is_on.set(false);
        rig.pass(600).await;
        let report = rig.last_report();
        assert_eq!((&report.condition, report.reported_at), (&Condition::Off, rig.clock.now()));
        assert_eq!(report.lag(rig.clock.now()).as_secs(), 600);

        is_on.set(true);
        rig.pass(60).await;
        assert_eq!(rig.last_report().lag(rig.clock.now()), Duration::ZERO);
    };
    while_running(&mut rig.start("node"), &is_on, test).await;
}

#[tokio::test(start_paused = true)]
async fn verify_tells_a_mirror_that_died_from_one_that_was_stopped() {
    for is_stopped in [false, true] {
        let rig = rig_with_manual_clock();
        rig.append("nn.log", b"a");
        let mut mirror = rig.start("node");
        while_running(&mut mirror, &Cell::new(true), tokio::time::sleep(INTERVAL / 2)).await;
        if is_stopped {
            mirror.halt().await;
        }
        drop(mirror);
        let expected = (!is_stopped).then_some("the agent has died, so logs may be vanishing unseen; start it again");
        assert_eq!(rig.findings(Depth::Recorded).await, expected.as_slice());
    }
}
