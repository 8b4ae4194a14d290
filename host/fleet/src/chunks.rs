//! A component in the control topic: pieces that any broker takes, keyed by its digest.

use std::collections::{BTreeMap, VecDeque};

use anyhow::{Result, anyhow, ensure};
use wasmill_kafka::{Appended, Appender, Feed, Settings};
use wasmill_sandbox::digest;

use crate::TenantName;
use crate::records::{self, Control, Stored, Upload};

const CHUNK_BYTES: usize = 512 << 10;
const CHUNKS_IN_FLIGHT: usize = 8;

pub fn keys(digest: &str, size: u64) -> impl Iterator<Item = String> {
    (0..size.div_ceil(CHUNK_BYTES as u64)).map(move |index| format!("chunk/{digest}/{index}"))
}

/// Returns once the broker has every chunk.
pub async fn upload(appender: &Appender, tenant: &TenantName, bytes: &[u8]) -> Result<Stored> {
    let (digest, size) = (digest(bytes), bytes.len() as u64);
    let upload = Control::Upload(Upload {
        digest: digest.clone(),
        size,
    });
    let announcement = records::encode(&upload);
    let announced = appender.append(&tenant.control(), &upload.key(), Some(&announcement));
    announced.offset().await?;

    let (mut in_flight, mut offsets) = (VecDeque::<Appended>::new(), Vec::new());
    for (key, chunk) in keys(&digest, size).zip(bytes.chunks(CHUNK_BYTES)) {
        in_flight.push_back(appender.append(&tenant.chunks(), &key, Some(chunk)));
        if in_flight.len() == CHUNKS_IN_FLIGHT
            && let Some(oldest) = in_flight.pop_front()
        {
            offsets.push(oldest.offset().await?);
        }
    }
    for appended in in_flight {
        offsets.push(appended.offset().await?);
    }
    Ok(Stored {
        digest,
        size,
        offset: offsets.into_iter().min().unwrap_or_default(),
    })
}

/// The outer error is that the broker gave no answer; the inner, that what it holds is not the
/// component.
pub async fn download(
    settings: &Settings,
    tenant: &TenantName,
    stored: &Stored,
) -> Result<Result<Vec<u8>>> {
    let mut feed = Feed::open(settings, tenant.chunks(), stored.offset)?;
    let mut assembly = Assembly::new(stored);
    while !assembly.missing.is_empty()
        && let Some(record) = feed.next_stored().await?
    {
        if let Some((key, chunk)) = record.key().zip(record.value()) {
            assembly.offer(key, chunk);
        }
    }
    let digest = stored.digest.clone();
    Ok(tokio::task::spawn_blocking(move || assembly.finish(&digest)).await?)
}

/// Takes chunks in any order: compaction may leave some of one upload and the rest of a later one.
struct Assembly {
    bytes: Vec<u8>,
    missing: BTreeMap<Vec<u8>, usize>,
}

impl Assembly {
    fn new(stored: &Stored) -> Self {
        let keys = keys(&stored.digest, stored.size).map(String::into_bytes);
        Self {
            bytes: vec![0; stored.size as usize],
            missing: keys.zip(0..).collect(),
        }
    }

    fn offer(&mut self, key: &[u8], chunk: &[u8]) {
        if let Some(&index) = self.missing.get(key)
            && let Some(place) = self.bytes.chunks_mut(CHUNK_BYTES).nth(index)
            && place.len() == chunk.len()
        {
            place.copy_from_slice(chunk);
            self.missing.remove(key);
        }
    }

    fn finish(self, expected: &str) -> Result<Vec<u8>> {
        if let Some(index) = self.missing.values().min() {
            return Err(anyhow!(
                "the stored component is incomplete: chunk {index} is missing; deploy it again"
            ));
        }
        ensure!(
            digest(&self.bytes) == expected,
            "the stored component is corrupt: it does not have the digest {expected}; deploy it again"
        );
        Ok(self.bytes)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn chunks_join_in_any_order_and_any_damage_is_found() {
        let mut random = fastrand::Rng::with_seed(6);
        for size in [1, CHUNK_BYTES - 1, CHUNK_BYTES, 2 * CHUNK_BYTES + 1] {
            let mut bytes = vec![0; size];
            random.fill(&mut bytes);
            let stored = Stored {
                digest: digest(&bytes),
                size: size as u64,
                offset: 0,
            };
            let pieces = bytes.chunks(CHUNK_BYTES).map(Vec::from);
            let mut chunks: Vec<_> = keys(&stored.digest, stored.size).zip(pieces).collect();
            random.shuffle(&mut chunks);
            let join = |chunks: &[(String, Vec<u8>)]| {
                let mut assembly = Assembly::new(&stored);
                assembly.offer(b"chunk/of/another", &chunks[0].1);
                for (key, chunk) in chunks {
                    assembly.offer(key.as_bytes(), chunk);
                }
                assembly.finish(&stored.digest).map_err(|e| e.to_string())
            };
            assert!(join(&chunks).unwrap() == bytes);
            chunks[0].1[0] ^= 1;
            assert!(join(&chunks).unwrap_err().contains("corrupt"));
            chunks[0].1.pop();
            assert!(join(&chunks).unwrap_err().contains("incomplete"));
        }
    }
}
