//! Gives each name an id that no other name has, or has ever had.

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hash, Hasher};

use series::HasUuid;

pub(super) struct Registry<N: HasUuid> {
    uuids: HashMap<N, Claim<N::Uuid>>,
    owners: HashMap<N::Uuid, N>,
    /// The ids of names that were retired, each with a hash of its name. That takes about a thirtieth of the memory
    /// that the name took, and is enough to give the id back to it and to no other.
    retired: HashMap<N::Uuid, u64>,
}

#[derive(Clone, Copy)]
struct Claim<U> {
    uuid: U,
    is_committed: bool,
}

impl<N: HasUuid> Default for Registry<N> {
    fn default() -> Self {
        Self { uuids: HashMap::new(), owners: HashMap::new(), retired: HashMap::new() }
    }
}

impl<N: HasUuid + Clone + Eq + Hash> Registry<N> {
    /// A name's id. A new name gets the best free one, for now.
    pub fn claim(&mut self, name: &N) -> Option<N::Uuid> {
        if !self.uuids.contains_key(name) {
            let is_free = |uuid: &N::Uuid| {
                !self.owners.contains_key(uuid) && self.retired.get(uuid).is_none_or(|owner| *owner == hash(name))
            };
            let uuid = name.uuid_choices().find(is_free)?;
            self.uuids.insert(name.clone(), Claim { uuid, is_committed: false });
            self.owners.insert(uuid, name.clone());
        }
        self.uuids.get(name).map(|claim| claim.uuid)
    }

    /// Takes in an id that is committed. A name that only claimed it is returned with another.
    pub fn settle(&mut self, name: &N, uuid: N::Uuid) -> Option<(N, N::Uuid)> {
        self.release(name);
        self.uuids.insert(name.clone(), Claim { uuid, is_committed: true });
        let displaced = self.owners.insert(uuid, name.clone())?;
        self.uuids.remove(&displaced);
        self.claim(&displaced).map(|uuid| (displaced, uuid))
    }

    /// Keeps an id for a name that is retired. Another name that only claimed it is returned with another.
    pub fn reserve(&mut self, name: &N, uuid: N::Uuid) -> Option<(N, N::Uuid)> {
        self.retired.insert(uuid, hash(name));
        let is_displaced =
            |owner: &&N| *owner != name && self.uuids.get(*owner).is_some_and(|claim| !claim.is_committed);
        let displaced = self.owners.get(&uuid).filter(is_displaced)?.clone();
        self.release(&displaced);
        self.claim(&displaced).map(|uuid| (displaced, uuid))
    }

    pub fn is_reserved(&self, uuid: N::Uuid) -> bool {
        self.retired.contains_key(&uuid)
    }

    /// Forgets a name. Its id stays taken only if it was [reserved](Self::reserve).
    pub fn release(&mut self, name: &N) {
        if let Some(claim) = self.uuids.remove(name) {
            self.owners.remove(&claim.uuid);
        }
    }
}

fn hash(name: &impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    name.hash(&mut hasher);
    hasher.finish()
}
