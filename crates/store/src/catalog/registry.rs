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
    /// A name's id. A new name gets the best free one, for now.
    pub fn claim(&mut self, name: &N) -> Option<N::Uuid> {
        if !self.uuids.contains_key(name) {
            let free = name.uuid_choices().find(|uuid| !self.owners.contains_key(uuid))?;
            self.uuids.insert(name.clone(), free);
            self.owners.insert(free, name.clone());
        }
        self.uuids.get(name).copied()
    }

    /// Takes in an id that is committed. A name that only claimed it is returned with another.
    pub fn settle(&mut self, name: &N, uuid: N::Uuid) -> Option<(N, N::Uuid)> {
        if let Some(claimed) = self.uuids.insert(name.clone(), uuid) {
            self.owners.remove(&claimed);
        }
        let displaced = self.owners.insert(uuid, name.clone())?;
        self.uuids.remove(&displaced);
        self.claim(&displaced).map(|uuid| (displaced, uuid))
    }
}
