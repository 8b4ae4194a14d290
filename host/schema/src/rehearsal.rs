//! Schemas with no registry, for a handler's tests: records are JSON on both sides.
//!
//! Where the manifest has a file, the JSON is encoded and decoded again. So a handler is given, and
//! is held to, exactly what it would be in a pipeline.

use anyhow::{Context, Result};

use crate::layout::Layout;
use crate::wire::unframe;
use crate::{Decoder, Encoder, Misfit, Part, Schema, Schemas};

pub struct Rehearsal {
    layout: Layout,
    /// For each that the layout wants.
    files: Vec<Option<(Encoder, Decoder)>>,
}

impl Rehearsal {
    pub fn new(schemas: &Schemas, output_topics: &[String]) -> Result<Self> {
        let layout = Layout::new(schemas, output_topics)?;
        let mut files = Vec::new();
        let schemas_of_files =
            layout.compile(|own| own.file.as_ref().or(own.test_file.as_ref()))?;
        for (wanted, file) in layout.wanted.iter().zip(schemas_of_files) {
            let choice = &wanted.choice;
            let open = |schema: Schema| {
                let encoder = schema.encoder(choice.message.as_deref());
                let encoder = encoder.with_context(|| wanted.key.clone())?;
                anyhow::Ok((encoder, schema.decoder(&schema, schemas.longs)?))
            };
            files.push(file.map(open).transpose()?);
        }
        Ok(Self { layout, files })
    }

    /// Appends what the handler sees of an input. That may also be in the wire format, with any id.
    pub fn decode(&self, topic: &str, part: Part, bytes: &[u8], out: &mut Vec<u8>) -> Result<()> {
        let place = self.layout.input(topic)[part as usize];
        match (place.and_then(|at| self.files[at].as_ref()), unframe(bytes)) {
            (Some((_, decoder)), Ok((_, rest))) => decoder.decode(rest, out)?,
            (Some(file), Err(_)) => there_and_back(file, bytes, out)?,
            (None, _) => out.extend_from_slice(bytes),
        }
        Ok(())
    }

    /// Replaces an output by what a reader of the topic would see.
    pub fn encode(&self, topic: usize, part: Part, json: &mut Vec<u8>) -> Result<()> {
        let place = self.layout.output(topic, part);
        if let Some(file) = place.and_then(|at| self.files[at].as_ref()) {
            there_and_back(file, &std::mem::take(json), json)?;
        }
        Ok(())
    }
}

fn there_and_back(
    (encoder, decoder): &(Encoder, Decoder),
    json: &[u8],
    out: &mut Vec<u8>,
) -> Result<(), Misfit> {
    let mut bytes = Vec::new();
    encoder.encode(json, &mut bytes)?;
    decoder.decode(&bytes, out)
}
