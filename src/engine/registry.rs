use std::borrow::Borrow;
use std::hash::Hash;
use std::ops::Deref;
use std::sync::{Arc, Weak};

use foldhash::HashMap;
use parking_lot::Mutex;

type Table<K, V> = Mutex<HashMap<K, Weak<Registered<K, V>>>>;

/// A map whose entries last only while someone uses them, so that names once locked cost nothing.
pub(super) struct Registry<K: Hash + Eq, V>(Arc<Table<K, V>>);

pub(super) struct Registered<K: Hash + Eq, V> {
    key: K,
    value: V,
    table: Arc<Table<K, V>>,
}

impl<K: Hash + Eq + Clone, V: Default> Registry<K, V> {
    pub(super) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<Arc<Registered<K, V>>>
    where
        K: Borrow<Q>,
    {
        self.0.lock().get(key).and_then(Weak::upgrade)
    }

    pub(super) fn get_or_create(&self, key: K) -> Arc<Registered<K, V>> {
        let mut table = self.0.lock();
        let entry = table.entry(key.clone()).or_default();
        entry.upgrade().unwrap_or_else(|| {
            let created = Arc::new(Registered {
                key,
                value: V::default(),
                table: self.0.clone(),
            });
            *entry = Arc::downgrade(&created);
            created
        })
    }
}

impl<K: Hash + Eq, V> Default for Registry<K, V> {
    fn default() -> Self {
        Self(Arc::default())
    }
}

impl<K: Hash + Eq, V> Clone for Registry<K, V> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<K: Hash + Eq, V> Deref for Registered<K, V> {
    type Target = V;

    fn deref(&self) -> &V {
        &self.value
    }
}

impl<K: Hash + Eq, V> Drop for Registered<K, V> {
    fn drop(&mut self) {
        let mut table = self.table.lock();
        // A successor may already have taken the key.
        if table
            .get(&self.key)
            .is_some_and(|entry| entry.strong_count() == 0)
        {
            table.remove(&self.key);
        }
        if table.capacity() > 256.max(table.len() * 8) {
            table.shrink_to_fit();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_entry_and_its_room_last_only_while_it_is_used() {
        let registry = Registry::<u32, ()>::default();
        let mut entries: Vec<_> = (0..10_000).map(|key| registry.get_or_create(key)).collect();
        assert!(Arc::ptr_eq(&registry.get(&0).unwrap(), &entries[0]));
        entries.truncate(2_000);
        assert!(registry.0.lock().capacity() > 5_000, "it shrinks seldom");
        entries.truncate(1);
        assert!(registry.get(&1).is_none());
        let table = registry.0.lock();
        assert!(table.len() == 1 && table.capacity() <= 256);
    }
}
