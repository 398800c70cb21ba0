//! Protobuf. `protox` compiles schemas and `prost-reflect` reads the bytes, and this says what they are in JSON.

mod compile;
mod known;
mod write;

#[cfg(test)]
mod tests;

use prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use prost_reflect::{DynamicMessage, Kind, MessageDescriptor};

pub use self::compile::ProtoFile;
use self::compile::compile;
use self::write::Writer;
use super::framing::{Framed, zigzag};
use super::output::Output;
use crate::event::limits::{MAX_DEPTH, MAX_VALUES};

/// A registry gives names only to the files that are imported.
const UNNAMED: &str = "registered.proto";

pub(super) struct Protobuf {
    /// The outermost ones of a file, or the only one that the records have.
    messages: Vec<MessageDescriptor>,
}

impl Protobuf {
    pub fn of_file(file: ProtoFile, imports: impl Fn(&str) -> Option<ProtoFile> + 'static) -> Result<Self, String> {
        let files = compile(vec![(UNNAMED.to_owned(), file)], imports)?;
        let messages = files.iter().flat_map(|file| file.messages()).collect();
        Ok(Self { messages })
    }

    pub fn of_message(
        files: Vec<(String, ProtoFile)>,
        imports: impl Fn(&str) -> Option<ProtoFile> + 'static,
        name: Option<&str>,
    ) -> Result<Self, String> {
        const MAX_LISTED: usize = 20;
        let files = compile(files, imports)?;
        let own_files = files.iter().filter(|file| !file.name().starts_with("google/"));
        let outermost: Vec<MessageDescriptor> = own_files.flat_map(|file| file.messages()).collect();
        let message = match (name, files.first()) {
            (Some(name), Some(file)) => file.parent_pool().get_message_by_name(name),
            _ => outermost.first().filter(|_| outermost.len() == 1).cloned(),
        };
        let names: Vec<&str> = outermost
            .iter()
            .take(MAX_LISTED)
            .map(MessageDescriptor::full_name)
            .collect();
        let fault = || {
            format!(
                "`events.message` must be the full name of one of its messages: {}",
                names.join(", ")
            )
        };
        let messages = vec![message.ok_or_else(fault)?];
        Ok(Self { messages })
    }

    pub fn read_bare(&self, bytes: &[u8]) -> Result<String, String> {
        read(self.messages.first().ok_or("its schema has no message")?, bytes)
    }

    pub fn read_framed(&self, framed: &Framed) -> Result<String, String> {
        let mut body = framed.body;
        let message = match framed.rest_of_header {
            Some([]) => self.messages.first().cloned(),
            Some(mut indexes) => self.message_at(&mut indexes),
            None => self.message_at(&mut body),
        };
        read(&message.ok_or("its indexes name no message of the schema")?, body)
    }

    /// A count, and then the message's place at each level. A count of 0 stands for the first message.
    fn message_at(&self, indexes: &mut &[u8]) -> Option<MessageDescriptor> {
        let mut next = || usize::try_from(zigzag(indexes)?).ok();
        let levels = next()?;
        let mut message = self.messages.get(if levels == 0 { 0 } else { next()? })?.clone();
        for _ in 1..levels {
            let place = next()?;
            // Some serializers count the entries of maps among the nested messages, and some do not.
            let counted = message
                .child_messages()
                .nth(place)
                .filter(|child| !child.is_map_entry());
            let child = counted.or_else(|| {
                message
                    .child_messages()
                    .filter(|child| !child.is_map_entry())
                    .nth(place)
            });
            message = child?;
        }
        Some(message)
    }
}

fn read(descriptor: &MessageDescriptor, bytes: &[u8]) -> Result<String, String> {
    // Each value takes at least a byte.
    if bytes.len() > MAX_VALUES && count_values(descriptor, bytes, 0) > MAX_VALUES {
        return Err(format!("it has more than the limit of {MAX_VALUES} values"));
    }
    let message = DynamicMessage::decode(descriptor.clone(), bytes).map_err(|error| error.to_string())?;
    let mut out = Output::new();
    Writer::new(descriptor, &mut out).message(&message)?;
    out.finish()
}

/// At least as many as decoding would hold in memory. What cannot be followed counts by its bytes.
fn count_values(descriptor: &MessageDescriptor, mut bytes: &[u8], depth: usize) -> usize {
    let mut values = 0;
    while !bytes.is_empty() {
        match count_field(descriptor, &mut bytes, depth) {
            Some(in_field) => values += in_field,
            None => return values + bytes.len(),
        }
    }
    values
}

fn count_field(descriptor: &MessageDescriptor, bytes: &mut &[u8], depth: usize) -> Option<usize> {
    let (number, wire_type) = decode_key(bytes).ok()?;
    if wire_type == WireType::StartGroup || depth > MAX_DEPTH {
        return None;
    }
    if wire_type != WireType::LengthDelimited {
        return skip_field(wire_type, number, bytes, DecodeContext::default())
            .ok()
            .map(|()| 1);
    }
    let length = decode_varint(bytes).ok()?.try_into().ok()?;
    let content = bytes.split_off(..length)?;
    let field = descriptor.get_field(number).map(|field| field.kind());
    Some(match field.or_else(|| Some(descriptor.get_extension(number)?.kind())) {
        Some(Kind::Message(inner)) => 1 + count_values(&inner, content, depth + 1),
        Some(Kind::String | Kind::Bytes) | None => 1,
        Some(_packed) => content.len(),
    })
}
