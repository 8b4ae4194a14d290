//! Removes old versions and unused components from a control topic. Every host does so, as a
//! second tombstone does no harm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use tokio::task::JoinSet;
use wasmill_core::Offset;

use super::link::Link;
use crate::config::Upkeep;
use crate::records::{Control, Upload};
use crate::{Catalog, chunks};

#[derive(Default)]
pub struct Sweeper {
    /// When each upload was first seen to be unused. Uploading it again starts the wait anew.
    unused_since: BTreeMap<Offset, Instant>,
    sweeping: JoinSet<()>,
}

impl Sweeper {
    pub fn sweep(&mut self, catalog: &Catalog, upkeep: Upkeep, link: &Arc<Link>) {
        let garbage = catalog.garbage(upkeep.keep);
        let (known, now) = (std::mem::take(&mut self.unused_since), Instant::now());
        let mut uploads = Vec::new();
        for (offset, upload) in garbage.unused {
            let since = known.get(&offset).copied().unwrap_or(now);
            self.unused_since.insert(offset, since);
            uploads.extend((now - since >= upkeep.keep_unused).then_some(upload));
        }
        self.sweeping.try_join_next();
        if self.sweeping.is_empty() && !(garbage.keys.is_empty() && uploads.is_empty()) {
            let link = link.clone();
            self.sweeping.spawn(async move {
                if let Err(error) = remove(&link, garbage.keys, uploads).await {
                    let tenant = link.tenant.as_str();
                    tracing::warn!(tenant, "cannot remove old versions yet: {error:#}");
                }
            });
        }
    }
}

/// One record at a time, so that a failure never leaves a later step done without an earlier.
async fn remove(link: &Link, keys: Vec<String>, uploads: Vec<Upload>) -> Result<()> {
    let (control, chunks) = (link.tenant.control(), link.tenant.chunks());
    for key in keys {
        link.appender.append(&control, &key, None).offset().await?;
    }
    for upload in uploads {
        for key in chunks::keys(&upload.digest, upload.size) {
            link.appender.append(&chunks, &key, None).offset().await?;
        }
        let key = Control::Upload(upload).key();
        link.appender.append(&control, &key, None).offset().await?;
    }
    Ok(())
}
