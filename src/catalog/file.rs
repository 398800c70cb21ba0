//! The file that `events.schema` names.

use std::path::Path;

use crate::event::{ProtoFile, Schema};

pub(super) fn parse(path: &Path, bytes: &[u8], message: Option<&str>) -> Result<Schema, String> {
    let text = encoding_rs::UTF_8.decode(bytes).0;
    let extension = path.extension().unwrap_or_default().to_ascii_lowercase();
    let files = match extension.to_str() {
        Some("avsc" | "json") if message.is_some() => {
            return Err("it is an Avro schema, and `events.message` is for Protobuf".to_owned());
        }
        Some("avsc" | "json") => return Schema::avro(&text, &[]),
        Some("proto") => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            vec![(name.into_owned(), ProtoFile::Text(text.into_owned()))]
        }
        _ => ProtoFile::set(bytes).map_err(|fault| format!("it is no .avsc, .proto or descriptor set: {fault}"))?,
    };
    // An import's path starts at the root of the project, which is the file's folder or one above it.
    let path = std::path::absolute(path).map_err(|error| error.to_string())?;
    let imports = move |name: &str| {
        let bytes = path
            .ancestors()
            .skip(1)
            .find_map(|root| std::fs::read(root.join(name)).ok())?;
        Some(ProtoFile::Text(encoding_rs::UTF_8.decode(&bytes).0.into_owned()))
    };
    Schema::protobuf_message(files, imports, message)
}
