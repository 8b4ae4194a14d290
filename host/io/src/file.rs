//! Reads the files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};

pub(crate) const BYTE_ORDER_MARK: &str = "\u{feff}";

/// Reads no further than the limit. Errors call the file `what`.
pub fn read_bytes(what: &str, path: &Path, max_mebibytes: u64) -> Result<Vec<u8>> {
    let (name, max_bytes) = (path.display(), max_mebibytes << 20);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {what} {name}"))?;
    ensure!(
        bytes.len() as u64 <= max_bytes,
        "{what} {name} is larger than the limit of {max_mebibytes} MiB"
    );
    Ok(bytes)
}

/// As [`read_bytes`], for UTF-8 text.
pub fn read_text(what: &str, path: &Path, max_mebibytes: u64) -> Result<String> {
    let (name, bytes) = (path.display(), read_bytes(what, path, max_mebibytes)?);
    // UTF-16 without its mark can pass for UTF-8, but for its zero bytes.
    let valid = bytes.utf8_chunks().next().map_or("", |chunk| chunk.valid());
    let valid = valid.split('\0').next().unwrap_or_default();
    ensure!(
        valid.len() == bytes.len(),
        "{what} {name} is not UTF-8 text at line {}; save it as UTF-8",
        valid.split('\n').count()
    );
    Ok(valid.to_owned())
}

/// The same text whichever editor saved it: with no byte-order mark, and no CRLF.
pub fn tidy(text: &str) -> String {
    (text.trim_start_matches(BYTE_ORDER_MARK)).replace("\r\n", "\n")
}
