//! Reads the files that users write.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};

/// Reads UTF-8 text, and no further than the limit. Errors call the file `what`.
pub fn read_text(what: &str, path: &Path, max_mebibytes: u64) -> Result<String> {
    let (name, max_bytes) = (path.display(), max_mebibytes << 20);
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(max_bytes + 1).read_to_end(&mut bytes))
        .with_context(|| format!("cannot read {what} {name}"))?;
    ensure!(
        bytes.len() as u64 <= max_bytes,
        "{what} {name} is larger than the limit of {max_mebibytes} MiB"
    );
    String::from_utf8(bytes).map_err(|error| {
        let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
        let line = valid.split(|&byte| byte == b'\n').count();
        anyhow!("{what} {name} is not UTF-8 text at line {line}; save it as UTF-8")
    })
}
