//! A tenant's pipeline as the brokers know it, for the commands that operate it.

use anyhow::Result;
use wasmill_runtime::Manifest;

use crate::stored::Parsed;
use crate::{Client, Entry};

impl Client {
    /// The manifest of the version that should run, and its component's digest. `None` if there is
    /// no such version, as after a deletion.
    pub fn deployed(&self, pipeline: &str) -> Result<Option<(Manifest, String)>> {
        let timeline = self.timeline(pipeline)?;
        let Some(release) = timeline.current().and_then(Entry::release) else {
            return Ok(None);
        };
        let manifest = self.adopt(Parsed::new(pipeline, &release.manifest)?.manifest);
        Ok(Some((manifest, release.component.digest.clone())))
    }

    /// Puts the manifest's names in the tenant's namespace, and gives it this client's login.
    pub fn adopt(&self, mut manifest: Manifest) -> Manifest {
        manifest.name = self.tenant.qualify(&manifest.name);
        manifest.input.group = (manifest.input.group).map(|group| self.tenant.qualify(&group));
        manifest.kafka.0.extend(self.settings.properties().clone());
        manifest
    }
}
