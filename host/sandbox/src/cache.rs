//! Compiled components on disk.
//!
//! An entry is native code, so the folder must be the user's alone, and each entry ends with a
//! checksum of its digest and its code, which is verified before it is loaded.

use std::fs::{self, DirBuilder, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::ensure;
use wasmtime::component::Component;

/// The CRC-32 of any bytes followed by their own CRC-32.
const CRC_RESIDUE: u32 = 0x2144_df1c;

/// Part of each entry's name, so that a build with another layout misses it.
const LAYOUT: u8 = 1;

pub struct Cache {
    dir: PathBuf,
    /// Beyond this, the entries that were used longest ago are removed.
    max_bytes: u64,
    engine: wasmtime::Engine,
}

impl Cache {
    pub fn open(root: &Path, max_bytes: u64, engine: &wasmtime::Engine) -> anyhow::Result<Self> {
        let dir = root.join("compiled");
        DirBuilder::new().recursive(true).mode(0o700).create(&dir)?;
        let found = fs::metadata(&dir)?;
        ensure!(
            found.uid() == rustix::process::geteuid().as_raw() && found.mode() & 0o022 == 0,
            "other users can write to {}",
            dir.display()
        );
        let engine = engine.clone();
        Ok(Self {
            dir,
            max_bytes,
            engine,
        })
    }

    fn path(&self, hash: &str) -> PathBuf {
        // Should this hasher change, entries are missed, not misused: wasmtime checks them again.
        let mut engine = DefaultHasher::new();
        (LAYOUT, self.engine.precompile_compatibility_hash()).hash(&mut engine);
        (self.dir).join(format!("{hash}-{:016x}.cwasm", engine.finish()))
    }

    /// Returns nothing if the entry is missing or damaged.
    #[expect(unsafe_code, reason = "loads native code")]
    pub fn get(&self, hash: &str) -> Option<Component> {
        let path = self.path(hash);
        let file = File::open(&path).ok()?;
        if checksum(hash, &file).ok()? != CRC_RESIDUE {
            tracing::warn!(path = %path.display(), "compile cache entry is damaged; compiling again");
            return None;
        }
        _ = file.set_modified(SystemTime::now());
        // SAFETY: only this user can write to the folder, and the checksum shows that the entry is
        // what `put` wrote. Entries are replaced by renaming, so the mapped file never changes.
        unsafe { Component::deserialize_file(&self.engine, &path) }.ok()
    }

    pub fn put(&self, hash: &str, code: &[u8]) -> anyhow::Result<()> {
        self.make_room(code.len() as u64)?;
        let mut file = tempfile::NamedTempFile::new_in(&self.dir)?;
        file.write_all(code)?;
        file.write_all(&checksum(hash, code)?.to_le_bytes())?;
        file.persist(self.path(hash))?;
        Ok(())
    }

    fn make_room(&self, mut bytes: u64) -> io::Result<()> {
        let mut entries: Vec<_> = fs::read_dir(&self.dir)?
            .filter_map(|entry| {
                let path = entry.ok()?.path();
                let found = path.metadata().ok()?;
                Some((found.modified().ok()?, found.len(), path))
            })
            .collect();
        entries.sort_unstable();
        for (_, size, path) in entries.into_iter().rev() {
            bytes += size;
            if bytes > self.max_bytes {
                // Another process may have been quicker.
                _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

fn checksum(hash: &str, code: impl Read) -> io::Result<u32> {
    let mut crc = crc32fast::Hasher::new();
    crc.update(hash.as_bytes());
    let mut reader = BufReader::with_capacity(256 << 10, code);
    loop {
        let chunk = reader.fill_buf()?;
        if chunk.is_empty() {
            return Ok(crc.finalize());
        }
        crc.update(chunk);
        let read = chunk.len();
        reader.consume(read);
    }
}
