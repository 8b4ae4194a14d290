//! Finds the schemas that a manifest names, and the ids that its outputs are written with.

use std::collections::HashMap;

use tokio::task::spawn_blocking;

use crate::layout::{Layout, Wanted};
use crate::registry::{Entry, Link, Offer};
use crate::shelf::Shelf;
use crate::{Encoder, Format, Reference, Registry, Schema, Trouble};

pub enum Bound {
    /// With the reader's schema, if there is one.
    Reads(Option<Schema>),
    Writes(u32, Encoder),
}

pub struct Binder<'a> {
    pub layout: &'a Layout,
    pub registry: &'a Registry,
    /// If not, what is to be registered is only tried out.
    pub may_register: bool,
}

impl Binder<'_> {
    /// `files` has the compiled `file` of each that is wanted. Returns nothing if one is yet to be
    /// registered.
    pub async fn bind_all(&self, files: &[Option<Schema>]) -> Result<Option<Vec<Bound>>, Trouble> {
        let (mut all, mut shelf) = (Vec::new(), Shelf::new());
        for (wanted, file) in self.layout.wanted.iter().zip(files) {
            let bound = self.bind(wanted, file.clone(), &mut shelf).await;
            all.push(bound.map_err(|trouble| trouble.about(&wanted.key))?);
        }
        Ok(all.into_iter().collect())
    }

    async fn bind(
        &self,
        wanted: &Wanted,
        file: Option<Schema>,
        shelf: &mut Shelf<u32>,
    ) -> Result<Option<Bound>, Trouble> {
        let choice = &wanted.choice;
        let Some(subject) = wanted.subject.as_ref().or(choice.subject.as_ref()) else {
            return Ok(Some(Bound::Reads(file)));
        };
        let find = async {
            let Some((path, schema)) = choice.file.as_ref().zip(file) else {
                let (id, source) = self.registry.by_subject(subject, choice.version).await?;
                self.layout.schemas.admit(choice, source.format)?;
                let schema = match shelf.get(&id) {
                    Some(schema) => schema,
                    None => shelf.put(id, off_thread(move || source.compile()).await?)?,
                };
                return Ok(Some((id, schema)));
            };
            let root = Reference {
                name: path.clone(),
                file: path.clone(),
                subject: Some(subject.clone()),
                references: choice.references.clone(),
            };
            let entry = self.enter(root, schema.format(), choice.register).await?;
            Ok::<_, Trouble>(entry.map(|entry| (entry.id, schema)))
        };
        let about = |trouble: Trouble| trouble.about(format!("the subject `{subject}`"));
        Ok(match (find.await.map_err(about)?, &wanted.subject) {
            (Some((id, schema)), Some(_)) => Some(Bound::Writes(
                id,
                schema.encoder(choice.message.as_deref())?,
            )),
            (found, _) => found.map(|(_, schema)| Bound::Reads(Some(schema))),
        })
    }

    /// Looks a file up, after the files that it refers to.
    async fn enter(
        &self,
        root: Reference,
        format: Format,
        register: bool,
    ) -> Result<Option<Entry>, Trouble> {
        let (root, mut entries) = ([root], HashMap::<&str, Entry>::new());
        for file in Reference::flatten(&root) {
            let link = |own: &Reference| Link {
                name: own.name.clone(),
                subject: own.subject().into(),
                version: entries[own.name.as_str()].version,
            };
            let links: Vec<Link> = file.references.iter().map(link).collect();
            let offer = Offer::new(format, self.layout.schemas.text(&file.file)?, &links);
            let (subject, path) = (file.subject(), &file.file);
            let entry = match self.registry.look_up(subject, &offer).await {
                Err(Trouble::Unknown(_)) if !register => Err(Trouble::Unknown(format!(
                    "it is no version of `{subject}`; register it, or set `register = true`"
                ))),
                Err(Trouble::Unknown(_)) if self.may_register => {
                    self.registry.register(subject, &offer).await.map(Some)
                }
                Err(Trouble::Unknown(_)) => {
                    (self.registry.try_out(subject, &offer).await).map(|()| None)
                }
                found => found.map(Some),
            };
            let about = |trouble: Trouble| trouble.about(format!("the schema file {path}"));
            let Some(entry) = entry.map_err(about)? else {
                return Ok(None);
            };
            entries.insert(&file.name, entry);
        }
        Ok(entries.remove(root[0].name.as_str()))
    }
}

/// A large schema takes long to compile, and calls are waiting for the executor's threads.
pub async fn off_thread<T: Send + 'static>(
    compile: impl FnOnce() -> anyhow::Result<T> + Send + 'static,
) -> anyhow::Result<T> {
    spawn_blocking(compile).await?
}
