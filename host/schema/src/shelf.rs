//! The schemas that a manifest names: each is compiled once, and their total is bounded.

use anyhow::{Result, ensure};

use crate::Schema;
use crate::limits::MAX_TOTAL_BYTES;

pub struct Shelf<K>(Vec<(K, Schema)>);

impl<K: PartialEq> Shelf<K> {
    pub fn new() -> Self {
        Self(Vec::new())
    }

    pub fn get(&self, key: &K) -> Option<Schema> {
        let (_, schema) = self.0.iter().find(|(own, _)| own == key)?;
        Some(schema.clone())
    }

    pub fn put(&mut self, key: K, schema: Schema) -> Result<Schema> {
        let others: usize = self.0.iter().map(|(_, own)| own.size).sum();
        ensure!(
            others + schema.size <= MAX_TOTAL_BYTES,
            "compiled, the manifest's schemas are over the limit of {} MiB in all",
            MAX_TOTAL_BYTES >> 20
        );
        self.0.push((key, schema.clone()));
        Ok(schema)
    }
}
