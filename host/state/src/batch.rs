//! Changelog records on their way to disk, packed so that millions fit in memory.

#[derive(Default)]
pub struct Batch {
    bytes: Vec<u8>,
    places: Vec<Place>,
}

struct Place {
    start: u32,
    key: u32,
    /// [`TOMBSTONE`], or the length of the entry.
    entry: u32,
}

const TOMBSTONE: u32 = u32::MAX;

impl Batch {
    pub fn push(&mut self, key: &[u8], entry: Option<&[u8]>) {
        let narrow = |length: usize| u32::try_from(length).expect("a batch is saved below 4 GiB");
        self.places.push(Place {
            start: narrow(self.bytes.len()),
            key: narrow(key.len()),
            entry: entry.map_or(TOMBSTONE, |entry| narrow(entry.len())),
        });
        self.bytes.extend_from_slice(key);
        self.bytes.extend_from_slice(entry.unwrap_or_default());
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(&self.places[..])
    }

    /// The last record of each key, in order of key, so that each page on disk is visited once.
    pub fn latest(&mut self) -> impl Iterator<Item = (&[u8], Option<&[u8]>)> {
        let bytes = &self.bytes;
        let key = |place: &Place| &bytes[place.start as usize..][..place.key as usize];
        // Stable, so that a key's records stay in order.
        self.places.sort_by(|a, b| key(a).cmp(key(b)));
        let keys = self.places.chunk_by(move |a, b| key(a) == key(b));
        keys.filter_map(<[_]>::last).map(move |place| {
            let entry = || &bytes[(place.start + place.key) as usize..][..place.entry as usize];
            (key(place), (place.entry != TOMBSTONE).then(entry))
        })
    }
}
