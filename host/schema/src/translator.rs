//! One handler's schemas: fetched before a run of records, and used in it with no lock.

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};

use crate::binding::{Binder, Bound, off_thread};
use crate::cache::{Cache, Found, Key};
use crate::layout::{Layout, Places};
use crate::limits::MAX_TOTAL_BYTES;
use crate::wire::{frame, unframe};
use crate::{Part, Registry, Schema, Schemas, Trouble};

/// How long a failure answers for the registry, so that waiting runs do not each ask in turn.
const RESPITE: Duration = Duration::from_secs(1);
/// A session ends before a record that would need more.
const MAX_SCHEMAS_PER_SESSION: usize = 32;

pub struct Translator {
    layout: Layout,
    /// This and `bound` have an item for each that the layout wants.
    files: Vec<Option<Schema>>,
    bound: OnceLock<Vec<Bound>>,
    registry: Registry,
    cache: Mutex<Cache>,
    /// Held while the registry is asked. It keeps the last failure, and when that was.
    asking: tokio::sync::Mutex<Option<(Instant, Trouble)>>,
}

/// All that translating some records of one topic takes.
pub struct Session {
    translator: Arc<Translator>,
    inputs: Places,
    decoders: Vec<(Key, Found)>,
    scratch: Vec<u8>,
}

impl Translator {
    /// Compiles the manifest's files, and asks the registry nothing.
    pub fn new(schemas: &Schemas, output_topics: &[String], registry: Registry) -> Result<Self> {
        let layout = Layout::new(schemas, output_topics)?;
        let files = layout.compile(|choice| choice.file.as_ref())?;
        for (wanted, file) in layout.wanted.iter().zip(&files) {
            if let (Some(file), Some(_)) = (file, &wanted.subject) {
                (file.encoder(wanted.choice.message.as_deref()))
                    .with_context(|| wanted.key.clone())?;
            }
        }
        Ok(Self {
            layout,
            files,
            bound: OnceLock::new(),
            registry,
            cache: Mutex::default(),
            asking: Default::default(),
        })
    }

    /// Finds the schemas that the manifest names. It registers nothing: the first session does.
    pub async fn check(&self) -> Result<(), Trouble> {
        self.registry.greet().await?;
        self.bind(false).await
    }

    /// Readies a session for records of `topic`. Returns how many of the first it serves, or why
    /// it can serve none.
    pub async fn open<R>(
        self: &Arc<Self>,
        topic: &str,
        records: &[R],
        key_and_value: fn(&R) -> [Option<&[u8]>; 2],
    ) -> Result<(Session, usize), Trouble> {
        if self.bound.get().is_none() {
            Box::pin(self.in_turn(self.bind(true))).await?;
        }
        let mut session = Session {
            translator: self.clone(),
            inputs: self.layout.input(topic),
            decoders: Vec::new(),
            scratch: Vec::new(),
        };
        let mut served = 0;
        for record in records {
            for (place, bytes) in session.inputs.into_iter().zip(key_and_value(record)) {
                let framed = place.and(bytes).and_then(|bytes| unframe(bytes).ok());
                let Some(key) = place.zip(framed.map(|(id, _)| id)) else {
                    continue;
                };
                if session.find(key).is_some() {
                    continue;
                }
                if served > 0 && session.is_full() {
                    return Ok((session, served));
                }
                let cached = self.cache().get(key, Instant::now());
                let found = match cached {
                    Some(found) => found,
                    // Those before it need not wait for the registry.
                    None if served > 0 => return Ok((session, served)),
                    None => Box::pin(self.in_turn(self.fetch(key))).await?,
                };
                session.decoders.push((key, found));
            }
            served += 1;
        }
        Ok((session, served))
    }

    async fn in_turn<T>(
        &self,
        ask: impl Future<Output = Result<T, Trouble>>,
    ) -> Result<T, Trouble> {
        let mut last = self.asking.lock().await;
        if let Some((_, trouble)) = last.as_ref().filter(|(at, _)| at.elapsed() < RESPITE) {
            return Err(trouble.clone());
        }
        let answer = ask.await;
        *last = (answer.as_ref().err()).map(|trouble| (Instant::now(), trouble.clone()));
        answer
    }

    async fn bind(&self, may_register: bool) -> Result<(), Trouble> {
        let binder = Binder {
            layout: &self.layout,
            registry: &self.registry,
            may_register,
        };
        if self.bound.get().is_none()
            && let Some(bound) = binder.bind_all(&self.files).await?
        {
            _ = self.bound.set(bound);
        }
        Ok(())
    }

    async fn fetch(&self, key @ (place, id): Key) -> Result<Found, Trouble> {
        if let Some(found) = self.cache().get(key, Instant::now()) {
            return Ok(found);
        }
        let (schemas, choice) = (&self.layout.schemas, &self.layout.wanted[place].choice);
        let (longs, reader) = match self.bound.get().map(|bound| &bound[place]) {
            Some(Bound::Reads(reader)) => (schemas.longs, reader.clone()),
            _ => unreachable!("a session is opened once all is bound, and fetches for inputs"),
        };
        let compile = async {
            let source = self.registry.by_id(id).await?;
            schemas.admit(choice, source.format)?;
            let compile = move || {
                let writer = source.compile()?;
                let decoder = writer.decoder(reader.as_ref().unwrap_or(&writer), longs)?;
                Ok((decoder.size, Arc::new(decoder)))
            };
            Ok(off_thread(compile).await?)
        };
        let (found, bytes) = match compile.await {
            Ok((bytes, decoder)) => (Ok(decoder), bytes),
            Err(away @ Trouble::Away(_)) => return Err(away),
            Err(trouble) => (Err(format!("{:.1000}", trouble.to_string()).into()), 0),
        };
        self.cache().put(key, found.clone(), bytes, Instant::now());
        Ok(found)
    }

    fn cache(&self) -> MutexGuard<'_, Cache> {
        self.cache.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Session {
    /// Appends what the handler sees of a key or a value of a record that this session serves.
    pub fn decode(&self, part: Part, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let Some(place) = self.inputs[part as usize] else {
            out.extend_from_slice(bytes);
            return Ok(());
        };
        let (id, rest) = unframe(bytes)?;
        match self.find((place, id)).expect("the session serves it") {
            Ok(decoder) => (decoder.decode(rest, out)).with_context(|| format!("schema {id}")),
            Err(why) => Err(anyhow!("schema {id}: {why}")),
        }
    }

    /// Replaces what the handler gave for an output topic by what is to be written there.
    pub fn encode(&mut self, topic: usize, part: Part, json: &mut Vec<u8>) -> Result<()> {
        let Translator { layout, bound, .. } = &*self.translator;
        let bound = layout.output(topic, part).zip(bound.get());
        let Some(Bound::Writes(id, encoder)) = bound.map(|(place, bound)| &bound[place]) else {
            return Ok(());
        };
        self.scratch.clear();
        frame(*id, &mut self.scratch);
        (encoder.encode(json, &mut self.scratch)).with_context(|| format!("schema {id}"))?;
        // Its room is used again, unless there is far more than the output will be charged for.
        json.clear();
        if json.capacity() > 2 * self.scratch.len() + 64 {
            *json = Vec::new();
        }
        json.extend_from_slice(&self.scratch);
        Ok(())
    }

    /// Its decoders outlive their places in the cache.
    fn is_full(&self) -> bool {
        let decoders = self.decoders.iter().flat_map(|(_, found)| found);
        self.decoders.len() == MAX_SCHEMAS_PER_SESSION
            || decoders.map(|decoder| decoder.size).sum::<usize>() >= MAX_TOTAL_BYTES
    }

    #[inline]
    fn find(&self, key: Key) -> Option<&Found> {
        let mut decoders = self.decoders.iter();
        decoders
            .find(|(own, _)| *own == key)
            .map(|(_, found)| found)
    }
}
