//! Gives each name an id that no other name has, or has ever had.
//!
//! A name prefers the id that AMS would give it, which is a hash and may collide. An id is provisional until it is
//! committed. If another collector commits it for another name first, the name here is *displaced* to its next choice.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use series::HasUuid;

pub(super) struct UuidRegistry<N: HasUuid> {
    uuids: HashMap<N, Assignment<N::Uuid>>,
    owners: HashMap<N::Uuid, N>,
    /// The ids of retired names, each with a hash of its name. The hash takes about a thirtieth of the memory that
    /// the name took, and is enough to give the id back to that name and to no other.
    retired: HashMap<N::Uuid, u64>,
}

#[derive(Clone, Copy)]
struct Assignment<U> {
    uuid: U,
    is_committed: bool,
}

impl<N: HasUuid> Default for UuidRegistry<N> {
    fn default() -> Self {
        Self { uuids: HashMap::new(), owners: HashMap::new(), retired: HashMap::new() }
    }
}

impl<N: HasUuid + Clone + Eq + Hash> UuidRegistry<N> {
    /// Returns the id of `name`. A new name provisionally gets the first of its choices that is free.
    pub fn assign(&mut self, name: &N) -> Option<N::Uuid> {
        if !self.uuids.contains_key(name) {
            let is_free = |uuid: &N::Uuid| {
                !self.owners.contains_key(uuid) && self.retired.get(uuid).is_none_or(|owner| *owner == hash(name))
            };
            let uuid = name.uuid_choices().find(is_free)?;
            self.uuids.insert(name.clone(), Assignment { uuid, is_committed: false });
            self.owners.insert(uuid, name.clone());
        }
        self.uuids.get(name).map(|assignment| assignment.uuid)
    }

    /// Records that `uuid` is committed for `name`. Returns the name that this displaces, with its new id.
    pub fn load_committed(&mut self, name: &N, uuid: N::Uuid) -> Option<(N, N::Uuid)> {
        self.release(name);
        self.uuids.insert(name.clone(), Assignment { uuid, is_committed: true });
        let displaced = self.owners.insert(uuid, name.clone())?;
        self.uuids.remove(&displaced);
        self.assign(&displaced).map(|uuid| (displaced, uuid))
    }

    /// Reserves `uuid` for the retired `name`. Returns the name that this displaces, with its new id.
    pub fn load_retired(&mut self, name: &N, uuid: N::Uuid) -> Option<(N, N::Uuid)> {
        self.retired.insert(uuid, hash(name));
        let owner = self.owners.get(&uuid).filter(|owner| *owner != name)?;
        if self.uuids.get(owner)?.is_committed {
            return None;
        }
        let displaced = owner.clone();
        self.release(&displaced);
        self.assign(&displaced).map(|uuid| (displaced, uuid))
    }

    pub fn is_retired(&self, uuid: N::Uuid) -> bool {
        self.retired.contains_key(&uuid)
    }

    /// Forgets a name. Its id becomes free, unless it is reserved as retired.
    pub fn release(&mut self, name: &N) {
        if let Some(assignment) = self.uuids.remove(name) {
            self.owners.remove(&assignment.uuid);
        }
    }
}

fn hash(name: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}
