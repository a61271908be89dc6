//! The first step of a cycle: list the source, plan the work, and find out which files have vanished unshipped.

use std::collections::HashSet;
use std::time::SystemTime;

use archive::{Error, ErrorKind};

use crate::layout::{Layout, Plan};
use crate::losses::LostFile;
use crate::site::Site;
use crate::source::{FileId, Listing, Scan, changed_meanwhile};
use crate::unshipped::{FileKey, Hold, Pending, Sighting};

/// What a listing of the source has found.
pub(crate) struct Survey {
    /// The source does not exist.
    pub is_missing: bool,
    pub is_empty: bool,
    /// Its entries have moved to `plan`.
    pub listing: Listing,
    pub plan: Plan,
    vanished: Vec<(FileKey, Pending)>,
}

impl Site {
    /// `busy` names the units whose transfers are under way.
    pub async fn survey(
        &self,
        layout: Layout,
        scan: Scan,
        busy: &HashSet<String>,
        now: SystemTime,
    ) -> Result<Survey, Error> {
        let mut survey = self.survey_once(layout, scan, busy).await?;
        if !survey.vanished.is_empty() {
            // A listing that spans a rename may lack the file under both names, so a second one has to agree.
            let suspects: HashSet<FileKey> = survey.vanished.iter().map(|(file, _)| *file).collect();
            survey = self.survey_once(layout, scan, busy).await?;
            for (_, pending) in survey.vanished.extract_if(.., |(file, _)| !suspects.contains(file)) {
                survey.listing.problems.push((pending.path.clone(), changed_meanwhile(pending.path)));
            }
            self.count_losses(&mut survey, now).await;
        }
        self.save_unshipped();
        Ok(survey)
    }

    pub fn save_unshipped(&self) {
        let changes = self.unshipped().take_changes();
        self.ledger.update_unshipped(&changes);
    }

    /// Saves the exact state of the unshipped files, at the mirror's end.
    pub fn close_unshipped(&self) {
        self.unshipped().close(&self.records());
        self.save_unshipped();
    }

    async fn survey_once(&self, layout: Layout, scan: Scan, busy: &HashSet<String>) -> Result<Survey, Error> {
        let listed = match self.source.list(scan).await {
            Err(error) if error.kind == ErrorKind::NotFound => None,
            listed => Some(listed?),
        };
        let is_missing = listed.is_none();
        let mut listing = listed.unwrap_or_default();
        let is_empty = listing.is_of_an_empty_source();
        let entries = std::mem::take(&mut listing.entries);

        let mut unshipped = self.unshipped();
        let mut records = self.records();
        if !records.passed_over.is_empty() {
            let listed: HashSet<FileId> = entries.iter().map(|entry| entry.stamp.id).collect();
            records.passed_over.retain(|id, _| listed.contains(id));
        }
        let plan = layout.plan(entries, &records.keys());
        let mirrored_since = records.mirrored_since(Some(self.ledger.since()));
        let sighting = Sighting { listing: &listing, units: &plan.units, busy, mirrored_since };
        let vanished = unshipped.update(&sighting, &records);
        Ok(Survey { is_missing, is_empty, listing, plan, vanished })
    }

    async fn count_losses(&self, survey: &mut Survey, now: SystemTime) {
        let mut judged = Vec::new();
        let mut lost = Vec::new();
        for (file, pending) in std::mem::take(&mut survey.vanished) {
            if let Err(error) = self.look_up(&pending).await {
                // The next cycle asks again. Until then the file counts as behind.
                survey.listing.problems.push((pending.path, error));
                break;
            }
            let missing_len = pending.missing_len(&self.records());
            let was_unheld = pending.hold == Hold::Refused;
            if missing_len > 0 || was_unheld {
                lost.push(LostFile { path: pending.path, missing_len, was_unheld });
            }
            judged.push(file);
        }
        // The loss is saved before its files are forgotten, so that no crash can come between the two records.
        self.losses().add(lost, &self.ledger, now);
        let mut unshipped = self.unshipped();
        judged.into_iter().for_each(|file| unshipped.remove(file));
    }

    /// Asks the destination, since another shipper, or a write that landed unheard, may have saved the file.
    async fn look_up(&self, pending: &Pending) -> Result<(), Error> {
        for key in pending.keys() {
            self.doubt(key);
            self.record(key).await?;
        }
        Ok(())
    }
}
