//! Gives each name an id that no other name has.

use std::collections::HashMap;
use std::hash::Hash;

use series::HasUuid;

pub(super) struct Registry<N: HasUuid> {
    uuids: HashMap<N, N::Uuid>,
    owners: HashMap<N::Uuid, N>,
}

impl<N: HasUuid> Default for Registry<N> {
    fn default() -> Self {
        Self { uuids: HashMap::new(), owners: HashMap::new() }
    }
}

impl<N: HasUuid + Clone + Eq + Hash> Registry<N> {
    pub fn uuid(&self, name: &N) -> Option<N::Uuid> {
        self.uuids.get(name).copied()
    }

    /// Gives a new name the best free id, for now.
    pub fn claim(&mut self, name: &N) {
        if !self.uuids.contains_key(name)
            && let Some(free) = name.uuid_choices().find(|uuid| !self.owners.contains_key(uuid))
        {
            self.uuids.insert(name.clone(), free);
            self.owners.insert(free, name.clone());
        }
    }

    /// Takes in an id that is committed. A name that only claimed it gets another.
    pub fn settle(&mut self, name: &N, uuid: N::Uuid) {
        if let Some(claimed) = self.uuids.insert(name.clone(), uuid) {
            self.owners.remove(&claimed);
        }
        if let Some(displaced) = self.owners.insert(uuid, name.clone()) {
            self.uuids.remove(&displaced);
            self.claim(&displaced);
        }
    }
}
