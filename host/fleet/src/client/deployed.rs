//! A tenant's pipeline as the brokers know it, for the commands that operate it.

use anyhow::Result;
use wasmill_kafka::Settings;
use wasmill_runtime::Manifest;

use crate::grants::properties;
use crate::records::Stored;
use crate::stored::Parsed;
use crate::{Client, Entry, TenantName, chunks};

/// A deployed component, which has not been fetched yet.
pub struct Download {
    settings: Settings,
    tenant: TenantName,
    stored: Stored,
}

impl Download {
    pub async fn fetch(&self) -> Result<Vec<u8>> {
        chunks::download(&self.settings, &self.tenant, &self.stored).await?
    }
}

impl Client {
    /// The manifest of the version that should run, and its component. `None` if there is no
    /// such version, as after a deletion.
    pub fn deployed(&self, pipeline: &str) -> Result<Option<(Manifest, Download)>> {
        let timeline = self.timeline(pipeline)?;
        let Some(release) = timeline.current().and_then(Entry::release) else {
            return Ok(None);
        };
        let manifest = self.adopt(Parsed::new(pipeline, &release.manifest)?.manifest);
        let component = Download {
            settings: self.settings.clone(),
            tenant: self.tenant.clone(),
            stored: release.component.clone(),
        };
        Ok(Some((manifest, component)))
    }

    /// Puts the manifest's names in the tenant's namespace, and gives it this client's login.
    pub fn adopt(&self, mut manifest: Manifest) -> Manifest {
        manifest.name = self.tenant.qualify(&manifest.name);
        manifest.input.group = (manifest.input.group).map(|group| self.tenant.qualify(&group));
        // Whoever could write the stored manifest must not choose this machine's files or login.
        (manifest.kafka.0).retain(|name, value| properties::check(name, value).is_ok());
        manifest.kafka.0.extend(self.settings.properties().clone());
        manifest
    }
}
