//! A manifest as the control topic holds it: with nothing of the deployer's machine in it, and no
//! way to name anything on a host's.

use std::cell::RefCell;
use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::Deserialize;
use toml::{Table, Value};
use wasmill_kafka::Settings;
use wasmill_runtime::manifest::{self, Properties};
use wasmill_runtime::{Manifest, read_text};

use crate::grants::properties;

const MAX_BYTES: usize = 64 << 10;

/// A table or an `[allow]` key that manifests gain later is refused until it is listed here, and
/// so until someone has thought about what it would let a tenant do.
const TABLES: [&str; 11] = [
    "allow",
    "config",
    "input",
    "kafka",
    "limits",
    "output",
    "processing",
    "retry",
    "schemas",
    "secrets",
    "state",
];
const ALLOW_KEYS: [&str; 4] = ["dirs", "http", "http-rate", "state"];

/// What a deployer's manifest says of how to reach the cluster.
#[derive(Default, Deserialize)]
pub struct Login {
    /// The pipeline, if the file is a whole manifest.
    pub name: Option<String>,
    #[serde(default)]
    kafka: Properties,
}

impl Login {
    /// Reads no more than `name` and `[kafka]`, so the file needs no more.
    pub fn load(path: &Path) -> Result<Self> {
        let text = read_text("the manifest", path, 1)?;
        let tables = TABLES.into_iter().filter(|&table| table != "kafka");
        let ignored: Vec<_> = tables.chain(["component", "registry"]).collect();
        let mut login: Self = manifest::parse(&text, &ignored, |name| std::env::var(name).ok())
            .with_context(|| format!("the manifest {} is not valid", path.display()))?;
        let mut table = std::mem::take(&mut login.kafka);
        table.0.retain(|name, _| properties::is_login(name));
        (login.kafka).overlay(table, path.parent().unwrap_or(Path::new("")))?;
        Ok(login)
    }

    /// With `flags`, a `[kafka]` table from the command line, over the manifest's.
    pub fn settings(mut self, flags: Properties) -> Result<Settings> {
        self.kafka.overlay(flags, Path::new(""))?;
        let all = self.kafka.0.into_iter();
        Settings::new(all.filter(|(name, _)| properties::is_login(name)))
    }
}

/// A deployer's manifest, and the form of it that is stored.
pub struct Draft {
    pub manifest: Manifest,
    pub(crate) stored: String,
}

impl Draft {
    pub fn load(path: &Path) -> Result<Self> {
        let context = || format!("the manifest {} cannot be deployed", path.display());
        // Before loading, which would ask for a variable that may not be used at all.
        let table = read_text("the manifest", path, 1)?.parse::<Table>();
        let table = table.ok().map(strip).transpose().with_context(context)?;
        let manifest = Manifest::load_offline(path)?;
        let stored = table.map(|table| with_schema_files(table, &manifest).to_string());
        let stored = stored.with_context(context)?;
        read_table(&stored).with_context(context)?;
        Ok(Self { manifest, stored })
    }
}

/// Comments go too, as anything may be in them.
fn strip(mut table: Table) -> Result<Table> {
    table.remove("name");
    table.remove("component");
    table.remove("registry");
    if let Some(Value::Table(kafka)) = table.remove("kafka") {
        let all = Properties::try_from(kafka).map_err(|error| anyhow!(error))?;
        let tuning = (all.0.into_iter()).filter(|(name, _)| !properties::is_login(name));
        let tuning = tuning.map(|(name, value)| (name, Value::String(value)));
        table.insert("kafka".into(), Value::Table(tuning.collect()));
    }
    if let Some(Value::Table(secrets)) = table.remove("secrets") {
        let names: Vec<String> = secrets.keys().cloned().collect();
        table.insert("secrets".into(), names.into());
    }
    if let Some(Value::Table(allow)) = table.get_mut("allow") {
        allow.remove("http-ca");
    }
    read_table(&table.to_string()).map(|_| table)
}

fn with_schema_files(mut table: Table, manifest: &Manifest) -> Table {
    let files = manifest.schemas.files.iter();
    let files = files.map(|(path, text)| (path.clone(), manifest::escape(text).into()));
    if let Some(Value::Table(schemas)) = table.get_mut("schemas") {
        schemas.insert("files".into(), Value::Table(files.collect()));
    }
    table
}

fn read_table(stored: &str) -> Result<Table> {
    ensure!(
        stored.len() <= MAX_BYTES,
        "it is over the limit of {} KiB for a stored manifest, with its schema files",
        MAX_BYTES >> 10
    );
    let variable = RefCell::new(None);
    let table = manifest::parse(stored, &[], |name| {
        variable.replace(Some(name.to_owned()));
        None
    });
    match variable.into_inner() {
        None => table,
        Some(name) => bail!(
            "it uses the variable {name}, and no variable is stored or read on a host: write the value out, or make it a secret"
        ),
    }
}

/// A stored manifest that is well formed. It is not yet known to be within any grants.
pub struct Parsed {
    pub manifest: Manifest,
    pub secrets: Vec<String>,
    /// Those that are written out, each as `[table] key`.
    pub keys: BTreeSet<String>,
}

impl Parsed {
    pub fn new(name: &str, stored: &str) -> Result<Self> {
        let mut table = read_table(stored).context("the stored manifest is not valid")?;
        let mut keys = BTreeSet::new();
        for (section, value) in &table {
            ensure!(
                TABLES.contains(&section.as_str()),
                "a deployed manifest cannot set `{section}`"
            );
            for key in value.as_table().into_iter().flat_map(Table::keys) {
                ensure!(
                    section != "allow" || ALLOW_KEYS.contains(&key.as_str()),
                    "a deployed manifest cannot set [allow] {key}"
                );
                keys.insert(format!("[{section}] {key}"));
            }
        }
        let secrets = table.remove("secrets").map(Value::try_into).transpose();
        let secrets = secrets.map_err(|_| {
            anyhow!("a stored manifest only names its secrets, and the operator supplies them")
        })?;
        table.insert("name".into(), name.into());
        table.insert("component".into(), "".into());
        let manifest = table.try_into().map_err(|error: toml::de::Error| {
            let error = error.to_string().trim().replace('\n', " ");
            anyhow!("the stored manifest is not valid: {error}")
        })?;
        Ok(Self {
            manifest,
            secrets: secrets.unwrap_or_default(),
            keys,
        })
    }
}
