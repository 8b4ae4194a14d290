//! State with no changelog and no disk, for trying a handler out.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use wasmill_record::{Named, State, Values};

/// One partition's state. Its clock stands still until it is advanced. Clones share it.
#[derive(Clone, Debug, Default)]
pub struct MemoryState(Arc<Mutex<Contents>>);

#[derive(Debug, Default)]
struct Contents {
    keys: BTreeMap<Vec<u8>, Values>,
    bytes: u64,
    advanced_ms: u64,
    follows_host_clock: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StateEntry {
    pub key: Vec<u8>,
    pub name: String,
    pub value: Vec<u8>,
    /// What is left of its time to live.
    pub ttl: Option<Duration>,
}

/// A [`MemoryState`] for each topic, on the host's clock.
#[derive(Clone, Default)]
pub struct StateStub(Arc<Mutex<BTreeMap<Arc<str>, MemoryState>>>);

impl MemoryState {
    /// For [`Run::state`](crate::Run::state).
    pub fn share(&self) -> Arc<dyn State> {
        Arc::new(self.clone())
    }

    pub fn set(&self, key: &[u8], name: &str, value: &[u8], ttl: Option<Duration>) {
        let expires_ms = ttl.map(|ttl| self.now_ms().saturating_add(millis(ttl)));
        let mut contents = lock(&self.0);
        let values = contents.get(key).with(Named {
            name,
            value,
            expires_ms,
        });
        contents.put(key, values);
    }

    pub fn advance(&self, by: Duration) {
        let advanced_ms = &mut lock(&self.0).advanced_ms;
        *advanced_ms = advanced_ms.saturating_add(millis(by));
    }

    /// Every value that has not expired, by key and name.
    pub fn entries(&self) -> Vec<StateEntry> {
        let now = self.now_ms();
        let mut entries = Vec::new();
        for (key, values) in &lock(&self.0).keys {
            entries.extend(values.unexpired(|| now).iter().map(|named| StateEntry {
                key: key.clone(),
                name: named.name.into(),
                value: named.value.into(),
                ttl: named.expires_ms.map(|at| Duration::from_millis(at - now)),
            }));
        }
        entries
    }
}

impl State for MemoryState {
    fn read(&self, key: &[u8]) -> Result<Values, String> {
        Ok(lock(&self.0).get(key))
    }

    fn write(&self, _: i64, key: &[u8], values: Values, _: i64) {
        lock(&self.0).put(key, values);
    }

    fn total_bytes(&self) -> u64 {
        lock(&self.0).bytes
    }

    fn now_ms(&self) -> u64 {
        let contents = lock(&self.0);
        // Not 0, which as an expiry means never.
        let start = (contents.follows_host_clock).then(wasmill_record::now_ms);
        start.unwrap_or(1).saturating_add(contents.advanced_ms)
    }
}

impl Contents {
    fn get(&self, key: &[u8]) -> Values {
        self.keys.get(key).cloned().unwrap_or_default()
    }

    fn put(&mut self, key: &[u8], values: Values) {
        self.bytes += values.size_with(key);
        let old = match values.is_empty() {
            true => self.keys.remove(key),
            false => self.keys.insert(key.into(), values),
        };
        self.bytes -= old.map_or(0, |old| old.size_with(key));
    }
}

impl StateStub {
    pub(crate) fn of(&self, topic: &Arc<str>) -> Arc<dyn State> {
        let fresh = || {
            MemoryState(Arc::new(Mutex::new(Contents {
                follows_host_clock: true,
                ..Contents::default()
            })))
        };
        let mut topics = lock(&self.0);
        topics.entry(topic.clone()).or_insert_with(fresh).share()
    }
}

fn millis(duration: Duration) -> u64 {
    duration.as_millis().try_into().unwrap_or(u64::MAX)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().expect("nothing panics under these locks")
}
