//! One cycle of a mirror: list the source, start the transfers that are due, and take in their outcomes.

use std::collections::HashSet;
use std::time::SystemTime;

use archive::{Error, ErrorKind};
use tokio::task::{Id, JoinError};

use super::{Mirror, Pace, Route, UnderWay};
use crate::health::{Condition, Health};
use crate::layout::{Layout, Phase, Unit};
use crate::ledger::Action;
use crate::plan::{Haste, Policy};
use crate::rotation::waiting_in;
use crate::source::Scan;
use crate::survey::Survey;
use crate::transfer::{Paced, Worker};

impl Mirror {
    /// Lists the source and starts the units that are due. True if another listing may find more.
    pub(crate) async fn begin_cycle(&mut self, pace: Pace, now: SystemTime) -> bool {
        let scan = if pace == Pace::Normal { Scan::Quick } else { Scan::Full };
        let layout = self.route.origin.layout();
        if layout == Layout::Rotating && self.policy.is_none() {
            // Listing the destination may take long, and the files must be held from now on.
            self.site.source.list(scan).await.ok();
        }
        let connected = self.connect().await;
        // The source is listed even while the destination is down, so that what vanishes meanwhile is known.
        let busy: HashSet<String> = self.under_way.values().map(|work| work.name.clone()).collect();
        let surveyed = self.site.survey(layout, scan, &busy, now).await;
        let (policy, survey) = match connected.and_then(|policy| Ok((policy, surveyed?))) {
            Ok(found) => found,
            Err(error) => {
                self.live_logs = None;
                self.enter(Condition::Failing(error.to_string()), pace);
                return is_worth_retrying(&error);
            }
        };
        self.take_note(&survey, pace, now);

        let problems = &survey.listing.problems;
        let named = survey.plan.units.iter().map(|unit| &unit.name).chain(problems.iter().map(|(path, _)| path));
        self.backlog.begin_cycle(&named.chain(&busy).map(String::as_str).collect());
        for (path, error) in problems {
            self.fail(path, error, pace, now);
        }
        let haste = match pace {
            Pace::Normal => Haste::None,
            _ if self.lanes.is_draining() => Haste::Drain,
            _ => Haste::Urgent,
        };
        // Only pacing depends on it, so no drain waits for the answer.
        let keeps_versions = pace == Pace::Normal && self.site.storage.keeps_versions().await;
        let idle = survey.plan.units.into_iter().filter(|unit| !busy.contains(&unit.name));
        self.start_units(idle, Policy { haste, keeps_versions, ..policy }, pace, now);
        problems.iter().any(|(_, error)| is_worth_retrying(error))
    }

    /// Keeps what the reports say about the source.
    fn take_note(&mut self, survey: &Survey, pace: Pace, now: SystemTime) {
        let Survey { listing, plan, .. } = survey;
        let condition = match survey {
            Survey { is_missing: true, .. } => Condition::Missing,
            Survey { is_empty: true, .. } => Condition::Empty,
            _ => Condition::Shipping,
        };
        self.enter(condition, pace);
        self.listed_at = now;

        let live_logs = plan.units.iter().filter(|unit| unit.jobs().any(|job| job.phase == Phase::Live));
        self.live_logs = listing.problems.is_empty().then(|| live_logs.count());
        if let Some(notice) = Health::unheld_notice(listing.unheld.len()).filter(|_| self.unheld_files == 0) {
            tracing::warn!("{notice}");
        }
        self.unheld_files = listing.unheld.len();
        let notices = [&plan.notices[..], &listing.notices].concat();
        for notice in notices.iter().filter(|notice| !self.notices.contains(notice)) {
            tracing::warn!("{notice}");
        }
        self.notices = notices;
    }

    fn start_units(&mut self, units: impl Iterator<Item = Unit>, policy: Policy, pace: Pace, now: SystemTime) {
        let mut due = Vec::new();
        for unit in units.filter(|unit| pace != Pace::Final || !self.finished.contains(&unit.name)) {
            let Some(len) = self.site.backlog_of(&unit) else {
                self.backlog.clear(&unit.name);
                continue;
            };
            match waiting_in(&unit, &self.site.records(), now).filter(|_| pace == Pace::Normal) {
                Some(paced) => self.backlog.pace(&unit.name, paced, now),
                None => due.push((len, unit)),
            }
        }
        due.sort_by_key(|(len, _)| *len);
        let is_listing_fresh = std::mem::take(&mut self.is_listing_fresh);
        for (len, unit) in due {
            self.backlog.queue(&unit.name, len, now);
            self.lanes.announce(len);
            let site = self.site.clone();
            let lanes = self.lanes.clone();
            let name = unit.name.clone();
            let is_live = self.site.is_live(&unit);
            let worker = self.workers.spawn(async move {
                let turn = lanes.turn(is_live).await;
                // Boxed only now, so that a long queue takes little memory.
                Box::pin(Worker { site, unit: unit.name, turn, policy, now, is_listing_fresh }.run(unit.tasks)).await
            });
            self.under_way.insert(worker.id(), UnderWay { name, pace });
        }
    }

    /// Takes in a unit's outcome. True if a drain should go over the unit again.
    pub(super) fn absorb(&mut self, joined: Result<(Id, Result<Option<Paced>, Error>), JoinError>) -> bool {
        let (id, outcome) =
            joined.unwrap_or_else(|panic| (panic.id(), Err(Error::new(ErrorKind::Refused, format!("BUG: {panic}")))));
        let Some(UnderWay { name, pace }) = self.under_way.remove(&id) else { return false };
        let now = SystemTime::now();
        match &outcome {
            Ok(None) => self.backlog.clear(&name),
            Ok(Some(paced)) => self.backlog.pace(&name, *paced, now),
            Err(error) => self.fail(&name, error, pace, now),
        }
        let is_finished = pace == Pace::Final && !outcome.as_ref().is_err_and(is_worth_retrying);
        if is_finished {
            self.finished.insert(name);
        }
        !is_finished
    }

    /// At the end the caller reports what is left, so nothing is logged twice.
    fn fail(&mut self, path: &str, error: &Error, pace: Pace, now: SystemTime) {
        if self.backlog.fail(path, error, now) {
            self.site.ledger.log(path, Action::Fail, 0, 0, &error.to_string());
            if pace != Pace::Final && self.backlog.may_warn() {
                tracing::warn!("{error}");
            }
        }
    }

    pub(super) fn enter(&mut self, condition: Condition, pace: Pace) {
        let is_news = std::mem::discriminant(&condition) != std::mem::discriminant(&self.condition);
        if is_news && pace != Pace::Final {
            let Route { origin, destination } = &self.route;
            match &condition {
                Condition::Shipping => tracing::info!("shipping {origin} to {destination}"),
                Condition::Empty => tracing::info!("waiting for files in {origin}"),
                Condition::Missing => tracing::info!("waiting for {origin} to appear"),
                Condition::Unlisted => {}
                Condition::Off => tracing::info!("shipping of {origin} is switched off"),
                Condition::Failing(cause) => tracing::warn!("{cause}"),
            }
        }
        self.condition = condition;
    }
}

fn is_worth_retrying(error: &Error) -> bool {
    !matches!(error.kind, ErrorKind::Denied | ErrorKind::Refused)
}
