//! The calls of Confluent's Schema Registry API that a pipeline needs.

mod connection;

use std::num::NonZeroU32;

use anyhow::anyhow;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::connection::Servers;
pub use self::connection::{Connection, Login, Trouble};
use crate::limits::MAX_REFERENCES;
use crate::{Format, Source};

const TYPES: [(Format, &str); 3] = [
    (Format::Avro, "AVRO"),
    (Format::Protobuf, "PROTOBUF"),
    (Format::JsonSchema, "JSON"),
];

pub struct Registry(Servers);

/// A reference, as the registry has it.
#[derive(Clone, Deserialize, Serialize)]
pub(crate) struct Link {
    pub name: String,
    pub subject: String,
    pub version: i32,
}

/// Where the registry has a schema.
#[derive(Clone, Copy, Deserialize)]
pub(crate) struct Entry {
    pub id: u32,
    pub version: i32,
}

/// A schema's text, as it is offered to the registry.
pub(crate) struct Offer(Value);

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Stored {
    id: Option<u32>,
    schema: String,
    /// None is Avro.
    schema_type: Option<String>,
    references: Option<Vec<Link>>,
}

impl Offer {
    pub fn new(format: Format, text: &str, references: &[Link]) -> Self {
        let (_, name) = (TYPES.iter().find(|(own, _)| *own == format)).expect("all are listed");
        Self(json!({"schemaType": name, "schema": text, "references": references}))
    }
}

impl Registry {
    pub fn new(connection: &Connection) -> anyhow::Result<Self> {
        Servers::new(connection).map(Self)
    }

    /// Asks something that every registry answers, to learn whether it does.
    pub(crate) async fn greet(&self) -> Result<(), Trouble> {
        match self.by_id(0).await {
            Err(away @ Trouble::Away(_)) => Err(away),
            _ => Ok(()),
        }
    }

    pub(crate) async fn by_id(&self, id: u32) -> Result<Source, Trouble> {
        // The API's ids are signed, and it would not take a larger one for an id at all.
        let id = i32::try_from(id).map_err(|_| Trouble::Unknown("no id is that large".into()))?;
        let path = ["schemas", "ids", &id.to_string()];
        self.complete(self.0.ask(&path, None, None).await?).await
    }

    /// With its id. No version is the latest.
    pub(crate) async fn by_subject(
        &self,
        subject: &str,
        version: Option<NonZeroU32>,
    ) -> Result<(u32, Source), Trouble> {
        let version = version.map_or("latest".into(), |version| version.to_string());
        let path = ["subjects", subject, "versions", &version];
        let stored: Stored = self.0.ask(&path, None, None).await?;
        let id = (stored.id).ok_or_else(|| anyhow!("the registry's answer has no id"))?;
        Ok((id, self.complete(stored).await?))
    }

    pub(crate) async fn look_up(&self, subject: &str, offer: &Offer) -> Result<Entry, Trouble> {
        self.0
            .ask(&["subjects", subject], None, Some(&offer.0))
            .await
    }

    pub(crate) async fn register(&self, subject: &str, offer: &Offer) -> Result<Entry, Trouble> {
        let path = ["subjects", subject, "versions"];
        self.0.ask::<Value>(&path, None, Some(&offer.0)).await?;
        // Older registries answer with the id alone. A follower may not have caught up yet.
        self.look_up(subject, offer)
            .await
            .map_err(|trouble| match trouble {
                Trouble::Unknown(_) => Trouble::Away(
                    "the schema registry does not yet have what was registered".into(),
                ),
                other => other,
            })
    }

    /// Fails if the registry would refuse the offer as the subject's next version.
    pub(crate) async fn try_out(&self, subject: &str, offer: &Offer) -> Result<(), Trouble> {
        let path = ["compatibility", "subjects", subject, "versions", "latest"];
        match self.0.ask::<Value>(&path, None, Some(&offer.0)).await {
            Ok(answer) if answer["is_compatible"] == false => {
                Err(anyhow!("it is not compatible with the subject's latest version").into())
            }
            Ok(_) | Err(Trouble::Unknown(_)) => Ok(()),
            Err(trouble) => Err(trouble),
        }
    }

    /// Fetches all that a schema refers to, depth first.
    async fn complete(&self, root: Stored) -> Result<Source, Trouble> {
        let name = root.schema_type.as_deref().unwrap_or("AVRO");
        let (format, _) = (TYPES.iter().find(|(_, own)| *own == name))
            .ok_or_else(|| anyhow!("its type, {name:.32}, is not supported"))?;
        let mut source = Source::new(*format, root.schema);
        // Each with the links that are still to be followed. The root has no name.
        let mut open = vec![(None, root.references.unwrap_or_default().into_iter())];
        let mut seen = Vec::new();
        while let Some((named, links)) = open.last_mut() {
            let Some(link) = links.next() else {
                source.references.extend(named.take());
                source.check_size()?;
                open.pop();
                continue;
            };
            if seen.contains(&link.name) {
                continue;
            }
            seen.push(link.name.clone());
            if seen.len() > MAX_REFERENCES {
                Err(anyhow!(
                    "it is over the limit of {MAX_REFERENCES} references"
                ))?;
            }
            let path = [
                "subjects",
                &link.subject,
                "versions",
                &link.version.to_string(),
            ];
            // Records outlive the deletion of a subject.
            let stored: Stored = (self.0.ask(&path, Some("deleted=true"), None).await)
                .map_err(|trouble| trouble.about(format!("its reference `{}`", link.name)))?;
            let links = stored.references.unwrap_or_default().into_iter();
            open.push((Some((link.name, stored.schema)), links));
        }
        Ok(source)
    }
}
