//! Leaves out the options that could nest without end.
//!
//! The compiler limits the nesting of messages, but recurses through an option's value as deep as
//! that goes. No option of such a shape bears on a record's bytes or its JSON.

use prost_reflect::prost::{DecodeError, Message};
use prost_reflect::prost_types::{FileDescriptorProto, UninterpretedOption};
use prost_reflect::{DynamicMessage, ReflectMessage, Value};

const MAX_LEVELS: usize = 32;

/// Returns nothing if the file has no such option.
pub fn without_deep(
    file: &FileDescriptorProto,
) -> Result<Option<FileDescriptorProto>, DecodeError> {
    let mut message = DynamicMessage::decode(file.descriptor(), &file.encode_to_vec()[..])?;
    let is_pruned = prune(&mut message);
    is_pruned.then(|| message.transcode_to()).transpose()
}

fn prune(message: &mut DynamicMessage) -> bool {
    let mut is_pruned = false;
    for (field, value) in message.fields_mut() {
        match (field.name(), value) {
            ("uninterpreted_option", Value::List(options)) => {
                let count = options.len();
                options.retain(|option| levels(option).is_some_and(|most| most <= MAX_LEVELS));
                is_pruned |= options.len() < count;
            }
            (_, Value::List(items)) => {
                for inner in items.iter_mut().filter_map(Value::as_message_mut) {
                    is_pruned |= prune(inner);
                }
            }
            (_, Value::Message(inner)) => is_pruned |= prune(inner),
            _ => {}
        }
    }
    is_pruned
}

/// At most: each bracket counts, even one that is closed again or lies in a string.
fn levels(option: &Value) -> Option<usize> {
    let option: UninterpretedOption = option.as_message()?.transcode_to().ok()?;
    Some(option.name.len() + option.aggregate_value().matches(['{', '<']).count())
}
