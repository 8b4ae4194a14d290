//! The manifest's `[config]` and `[secrets]` tables.

use super::Guest;
use crate::bindings::{config, secrets};

impl config::Host for Guest {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self.services.settings.config.get(&name).cloned())
    }
}

impl secrets::Host for Guest {
    fn get(&mut self, name: String) -> wasmtime::Result<Option<String>> {
        Ok(self.services.settings.secrets.get(&name).cloned())
    }
}
