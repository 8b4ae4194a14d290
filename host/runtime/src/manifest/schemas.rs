//! The `[registry]` table, and what a manifest does with its `[schemas]`.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use schemars::JsonSchema;
use serde::Deserialize;
use wasmill_io::{read_text, tidy};
use wasmill_sandbox::Settings;
use wasmill_sandbox::codec::Codec;
use wasmill_schema::{Connection, Login, Rehearsal, Translator};

use super::{Manifest, Properties, Secret};
use crate::codec::{Registered, Rehearsed};

const MAX_FILE_MEBIBYTES: u64 = 2;

/// How the Schema Registry is reached.
#[derive(Clone, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Registry {
    /// Several servers of one registry have commas between them. The default, with its login, is
    /// `schema.registry.url` among the Kafka properties.
    pub url: Option<String>,
    /// For basic authentication, with `password`.
    pub user: Option<String>,
    pub password: Option<Secret>,
    /// A bearer token.
    pub token: Option<Secret>,
    /// A PEM file of certificate authorities to trust beside the system's.
    pub ca: Option<PathBuf>,
    /// A PEM file of the client's certificate and its key, for mutual TLS.
    pub identity: Option<PathBuf>,
}

/// Nothing of it: a URL may hold a password.
impl fmt::Debug for Registry {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Registry").finish_non_exhaustive()
    }
}

impl Registry {
    /// Makes relative paths relative to `folder`.
    pub fn rebase(&mut self, folder: &Path) {
        let secrets = self.password.iter_mut().chain(&mut self.token);
        let secrets = secrets.filter_map(|secret| match secret {
            Secret::File(path) => Some(path),
            Secret::Env(_) => None,
        });
        for path in secrets.chain(&mut self.ca).chain(&mut self.identity) {
            *path = folder.join(&path);
        }
    }

    pub fn urls<'a>(&'a self, kafka: &'a Properties) -> Option<&'a String> {
        self.url.as_ref().or(kafka.0.get("schema.registry.url"))
    }

    /// Reads the secrets and the files. Returns nothing if neither this nor `kafka` has a URL.
    pub fn client(&self, kafka: &Properties) -> Result<Option<wasmill_schema::Registry>> {
        let own = match (&self.user, &self.password, &self.token) {
            (None, None, None) => None,
            (Some(user), Some(password), None) => Some(Login::Basic {
                user: user.clone(),
                password: (password.resolve()).context("cannot read the registry's password")?,
            }),
            (None, None, Some(token)) => Some(Login::Bearer(
                (token.resolve()).context("cannot read the registry's token")?,
            )),
            _ => bail!("[registry] takes `user` with `password`, or else `token`"),
        };
        let Some(urls) = self.urls(kafka).cloned() else {
            return Ok(None);
        };
        self.check_tls_among(kafka)?;
        // A login among the properties goes only to the URL that is beside it.
        let login = own.or_else(|| login_among(kafka).filter(|_| self.url.is_none()));
        let read =
            |path: &PathBuf| read_text("the registry's PEM file", path, 1).map(|text| tidy(&text));
        let connection = Connection {
            urls,
            login,
            authorities: self.ca.as_ref().map(read).transpose()?,
            identity: self.identity.as_ref().map(read).transpose()?,
        };
        wasmill_schema::Registry::new(&connection).map(Some)
    }

    /// No TLS property is used, so each is refused unless a key of this table takes its place.
    fn check_tls_among(&self, kafka: &Properties) -> Result<()> {
        let theirs = kafka.0.get("schema.registry.url");
        if theirs.is_some() && theirs != self.urls(kafka) {
            return Ok(());
        }
        for (name, _) in kafka.0.iter().filter(|(_, value)| !value.is_empty()) {
            let Some(rest) = name.strip_prefix("schema.registry.ssl.") else {
                continue;
            };
            let is_replaced = match rest.split('.').next() {
                Some("ca" | "truststore") => self.ca.is_some(),
                Some("certificate" | "key" | "keystore") => self.identity.is_some(),
                _ => false,
            };
            ensure!(
                is_replaced,
                "the property `{name}` is not supported: give the registry's authorities as \
                 `[registry] ca` and the client's certificate and key as `identity`, both PEM \
                 files, and take out its other TLS properties"
            );
        }
        Ok(())
    }
}

/// Under the names that Confluent's clients have for it.
fn login_among(kafka: &Properties) -> Option<Login> {
    let get = |name: &str| {
        let prefixed = kafka.0.get(&format!("schema.registry.{name}"));
        prefixed.or(kafka.0.get(name)).map(String::as_str)
    };
    let basic = match get("basic.auth.credentials.source") {
        Some("SASL_INHERIT") => get("sasl.username").zip(get("sasl.password")),
        _ => get("basic.auth.user.info").map(|info| info.split_once(':').unwrap_or((info, ""))),
    };
    let basic = basic.map(|(user, password)| Login::Basic {
        user: user.into(),
        password: password.into(),
    });
    basic.or_else(|| get("bearer.auth.token").map(|token| Login::Bearer(token.into())))
}

impl Manifest {
    /// Reads them again, for a swap. A deployed manifest keeps those that came with it.
    pub fn read_schema_files(&mut self) -> Result<()> {
        let Some(folder) = self.schemas.folder.clone() else {
            return Ok(());
        };
        for path in self.schemas.paths() {
            let text = read_text("the schema file", &folder.join(&path), MAX_FILE_MEBIBYTES)?;
            self.schemas.files.insert(path, tidy(&text));
        }
        Ok(())
    }

    pub(super) fn validate_schemas(&self) -> Result<()> {
        for topic in self.schemas.topics.keys() {
            ensure!(
                self.output.topics.contains(topic) || self.subscription()?.includes(topic),
                "[schemas.topics] names `{topic}`, which the pipeline neither reads nor writes"
            );
        }
        self.schemas.validate(&self.output.topics)
    }

    /// Returns nothing if the pipeline has no schemas.
    pub fn translator(&self) -> Result<Option<Translator>> {
        if !self.schemas.is_used() {
            return Ok(None);
        }
        let registry = (self.registry.client(&self.kafka)?)
            .context("[schemas] needs a Schema Registry: set `url` under [registry]")?;
        Translator::new(&self.schemas, &self.output.topics, registry).map(Some)
    }

    pub(super) fn codec(&self) -> Result<Option<Arc<dyn Codec>>> {
        Ok((self.translator()?).map(|translator| Arc::new(Registered(Arc::new(translator))) as _))
    }

    /// As [`Manifest::handler_settings`], but with no registry: records are JSON on both sides, and
    /// are held against the manifest's schema files.
    pub fn rehearsal_settings(&self) -> Result<Settings> {
        let raw = Self {
            schemas: Default::default(),
            ..self.clone()
        };
        let mut settings = raw.handler_settings()?;
        if self.schemas.is_used() {
            let rehearsal = Rehearsal::new(&self.schemas, &self.output.topics)?;
            settings.codec = Some(Arc::new(Rehearsed(Arc::new(rehearsal))));
        }
        Ok(settings)
    }
}
