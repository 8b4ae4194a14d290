//! The writers' schemas that a pipeline has met, within a bound.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crate::Decoder;
use crate::limits::MAX_TOTAL_BYTES;

const MAX_ENTRIES: usize = 1000;
/// An id that is unknown now may be imported later.
const REFUSAL_LASTS: Duration = Duration::from_secs(10);

/// A place in the layout, and a schema's id.
pub type Key = (usize, u32);

/// A decoder, or why there is none.
pub type Found = Result<Arc<Decoder>, Arc<str>>;

#[derive(Default)]
pub struct Cache {
    entries: HashMap<Key, Entry>,
    bytes: usize,
}

struct Entry {
    found: Found,
    bytes: usize,
    /// A decoder's last use, or when a refusal was made.
    at: Instant,
}

impl Cache {
    pub fn get(&mut self, key: Key, now: Instant) -> Option<Found> {
        let entry = self.entries.get_mut(&key)?;
        if entry.found.is_ok() {
            entry.at = now;
        }
        (now < entry.at + REFUSAL_LASTS).then(|| entry.found.clone())
    }

    /// Refusals make room first, so that garbage with ever new ids pushes no schema out.
    pub fn put(&mut self, key: Key, found: Found, bytes: usize, at: Instant) {
        self.remove(key);
        while (self.entries.len() >= MAX_ENTRIES || self.bytes + bytes > MAX_TOTAL_BYTES)
            && let Some((&oldest, _)) =
                (self.entries.iter()).min_by_key(|(_, entry)| (entry.found.is_ok(), entry.at))
        {
            self.remove(oldest);
        }
        self.bytes += bytes;
        self.entries.insert(key, Entry { found, bytes, at });
    }

    fn remove(&mut self, key: Key) {
        self.bytes -= self.entries.remove(&key).map_or(0, |entry| entry.bytes);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Format, Longs, Source};

    fn decoder() -> Found {
        let schema = Source::new(Format::Avro, r#""int""#).compile().unwrap();
        Ok(Arc::new(schema.decoder(&schema, Longs::Strings).unwrap()))
    }

    #[test]
    fn the_least_recently_used_schema_makes_room() {
        let (mut cache, start) = (Cache::default(), Instant::now());
        let at = |second| start + Duration::from_secs(second);
        cache.put((0, 1), decoder(), MAX_TOTAL_BYTES / 2, at(0));
        cache.put((0, 2), decoder(), MAX_TOTAL_BYTES / 2, at(1));
        cache.get((0, 1), at(2));
        cache.put((0, 3), decoder(), 1, at(3));
        let kept = [1, 2, 3].map(|id| cache.get((0, id), at(100)).is_some());
        assert_eq!(kept, [true, false, true]);
    }

    #[test]
    fn unknown_ids_push_no_schema_out_and_are_asked_for_again_later() {
        let (mut cache, now) = (Cache::default(), Instant::now());
        cache.put((0, 0), decoder(), 1, now);
        for id in 1..=2000 {
            cache.put(
                (0, id),
                Err("unknown".into()),
                0,
                now + Duration::from_secs(1),
            );
        }
        assert_eq!(cache.entries.len(), MAX_ENTRIES);
        assert!(cache.get((0, 0), now).is_some() && cache.get((0, 2000), now).is_some());
        assert!(cache.get((0, 2000), now + 2 * REFUSAL_LASTS).is_none());
    }
}
