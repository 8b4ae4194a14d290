//! Estimates the memory that a file takes once it is compiled.
//!
//! Each thing that it declares keeps copies of its full name, so its text is no bound.

use prost_reflect::prost_types::{DescriptorProto, EnumDescriptorProto, FileDescriptorProto};

/// Of a schema, with all that it refers to.
pub const MAX_COMPILED_BYTES: usize = 16 << 20;

pub fn of_file(file: &FileDescriptorProto) -> usize {
    let scope = file.package().len();
    let services = file.service.iter().map(|service| {
        let methods = service.method.iter().map(|own| own.name());
        of_name(scope, service.name()) + of_names(scope + service.name().len(), methods)
    });
    services.sum::<usize>()
        + of_names(scope, file.extension.iter().map(|own| own.name()))
        + of_types(scope, &file.message_type, &file.enum_type)
}

fn of_types(scope: usize, messages: &[DescriptorProto], enums: &[EnumDescriptorProto]) -> usize {
    let messages = messages.iter().map(|message| {
        let within = scope + 1 + message.name().len();
        let fields = message.field.iter().chain(&message.extension);
        of_name(scope, message.name())
            + of_names(within, fields.map(|own| own.name()))
            + of_names(within, message.oneof_decl.iter().map(|own| own.name()))
            + of_types(within, &message.nested_type, &message.enum_type)
    });
    let enums = enums.iter().map(|of| {
        of_name(scope, of.name()) + of_names(scope, of.value.iter().map(|own| own.name()))
    });
    messages.chain(enums).sum()
}

fn of_names<'a>(scope: usize, names: impl Iterator<Item = &'a str>) -> usize {
    names.map(|name| of_name(scope, name)).sum()
}

/// Its descriptors, and its full name in them, in the pool's index and in a field's type.
fn of_name(scope: usize, name: &str) -> usize {
    512 + 4 * (scope + name.len())
}
