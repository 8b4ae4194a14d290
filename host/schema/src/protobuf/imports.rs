//! Compiles a `.proto` text with its imports, none of which is read from disk.

use std::cell::Cell;

use anyhow::{Context, anyhow};
use base64::prelude::{BASE64_STANDARD, Engine};
use prost_reflect::prost::Message;
use prost_reflect::prost_types::FileDescriptorProto;
use prost_reflect::{DescriptorPool, FileDescriptor};
use protox::file::{ChainFileResolver, File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::options;
use super::size::{self, MAX_COMPILED_BYTES};
use crate::Source;

const ROOT: &str = "<schema>";
/// The compiler keeps a copy of a package's name up to each of its dots.
const MAX_PACKAGE_BYTES: usize = 1024;

/// Confluent's serializers register no reference for these, nor for `google/protobuf`. Kafka
/// Connect writes its decimals, dates and times with them.
const KNOWN: [(&str, &str); 7] = [
    (
        "confluent/meta.proto",
        "package confluent; import 'google/protobuf/descriptor.proto';
         message Meta { string doc = 1; map<string, string> params = 2; repeated string tags = 3; repeated Rule rules = 4; }
         message Rule { string name = 1; string doc = 2; string expr = 3; string sql = 4; }
         extend google.protobuf.FileOptions { Meta file_meta = 1088; }
         extend google.protobuf.MessageOptions { Meta message_meta = 1088; }
         extend google.protobuf.FieldOptions { Meta field_meta = 1088; }
         extend google.protobuf.EnumOptions { Meta enum_meta = 1088; }
         extend google.protobuf.EnumValueOptions { Meta enum_value_meta = 1088; }",
    ),
    (
        "confluent/type/decimal.proto",
        "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
    ),
    (
        "google/type/date.proto",
        "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
    ),
    (
        "google/type/decimal.proto",
        "package google.type; message Decimal { string value = 1; }",
    ),
    (
        "google/type/latlng.proto",
        "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
    ),
    (
        "google/type/money.proto",
        "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
    ),
    (
        "google/type/timeofday.proto",
        "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
    ),
];

struct Texts {
    source: Source,
    /// What the files that were opened will take.
    size: Cell<usize>,
}

pub fn compile(source: &Source) -> anyhow::Result<FileDescriptor> {
    let mut resolver = ChainFileResolver::new();
    resolver.add(Texts {
        source: source.clone(),
        size: Cell::new(0),
    });
    resolver.add(GoogleFileResolver::new());
    let mut compiler = Compiler::with_file_resolver(resolver);
    // The debug form has the line and the column.
    (compiler.open_file(ROOT)).map_err(|error| anyhow!("{:.500}", format!("{error:?}")))?;
    let mut pool = compiler.descriptor_pool();
    // A pool settles whether a field is packed before it interprets the options of a text.
    if source.text.contains("packed") || source.referred().any(|(_, text)| text.contains("packed"))
    {
        pool = DescriptorPool::decode(&pool.encode_to_vec()[..])?;
    }
    pool.get_file_by_name(ROOT)
        .context("it compiled to nothing")
}

/// Some serializers register a compiled file, in Base64, and some registries keep it so.
pub fn descriptor(text: &str) -> Option<FileDescriptorProto> {
    FileDescriptorProto::decode(&BASE64_STANDARD.decode(text).ok()?[..]).ok()
}

impl FileResolver for Texts {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        let mut own = self
            .source
            .referred()
            .chain([(ROOT, self.source.text.as_str())]);
        let Some((_, text)) = own.find(|(own, _)| *own == name) else {
            let known = KNOWN.iter().find(|(own, _)| *own == name);
            let (_, text) = known.ok_or_else(|| Error::file_not_found(name))?;
            return File::from_source(name, &format!("syntax = 'proto3'; {text}"));
        };
        let file = match descriptor(text) {
            Some(file) => File::from_file_descriptor_proto(FileDescriptorProto {
                name: Some(name.into()),
                ..file
            }),
            None => File::from_source(name, text)?,
        };
        let parsed = file.file_descriptor_proto();
        if parsed.package().len() > MAX_PACKAGE_BYTES {
            let why = format!("a package's name is over {MAX_PACKAGE_BYTES} bytes long");
            return Err(Error::new(why));
        }
        self.size.set(self.size.get() + size::of_file(parsed));
        if self.size.get() > MAX_COMPILED_BYTES {
            let most = MAX_COMPILED_BYTES >> 20;
            return Err(Error::new(format!(
                "compiled, it is over the limit of {most} MiB"
            )));
        }
        let pruned = options::without_deep(parsed).map_err(Error::new)?;
        Ok(pruned.map_or(file, File::from_file_descriptor_proto))
    }
}
