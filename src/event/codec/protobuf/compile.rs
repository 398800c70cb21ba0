//! From `.proto` files and descriptors to the descriptors of their messages.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use prost::Message;
use prost_reflect::FileDescriptor;
use prost_reflect::prost_types::{FileDescriptorProto, FileDescriptorSet};
use protox::file::{File, FileResolver, GoogleFileResolver};
use protox::{Compiler, Error};

use super::known;

#[derive(Clone)]
pub enum ProtoFile {
    Text(String),
    Compiled(Box<FileDescriptorProto>),
}

impl ProtoFile {
    /// A registry may give a schema as it was registered: as text, or as a descriptor in base64.
    pub fn registered(schema: &str) -> Self {
        let bytes = BASE64_STANDARD.decode(schema.trim()).ok();
        match bytes.and_then(|bytes| FileDescriptorProto::decode(&bytes[..]).ok()) {
            Some(descriptor) => Self::Compiled(descriptor.into()),
            None => Self::Text(schema.to_owned()),
        }
    }

    /// The files of a descriptor set, with their names.
    pub fn set(bytes: &[u8]) -> Result<Vec<(String, Self)>, String> {
        let set = FileDescriptorSet::decode(bytes).map_err(|error| error.to_string())?;
        let named = |file: FileDescriptorProto| (file.name().to_owned(), Self::Compiled(file.into()));
        Ok(set.file.into_iter().map(named).collect())
    }
}

struct Resolver<F>(F);

impl<F: Fn(&str) -> Option<ProtoFile>> FileResolver for Resolver<F> {
    fn open_file(&self, name: &str) -> Result<File, Error> {
        // The compiler needs its own copy of Google's files, whatever else has one.
        if let Ok(file) = GoogleFileResolver::new().open_file(name) {
            return Ok(file);
        }
        match self.0(name).or_else(|| known::source(name).map(ProtoFile::Text)) {
            Some(ProtoFile::Text(source)) => File::from_source(name, &source),
            Some(ProtoFile::Compiled(descriptor)) => Ok(File::from(FileDescriptorProto {
                name: Some(name.to_owned()),
                ..*descriptor
            })),
            None => Err(Error::file_not_found(name)),
        }
    }
}

/// The descriptors of `files`, in their order.
pub(super) fn compile(
    files: Vec<(String, ProtoFile)>,
    imports: impl Fn(&str) -> Option<ProtoFile> + 'static,
) -> Result<Vec<FileDescriptor>, String> {
    let names: Vec<String> = files.iter().map(|(name, _)| name.clone()).collect();
    let find = move |name: &str| {
        let given = files.iter().find(|(each, _)| each == name);
        given.map(|(_, file)| file.clone()).or_else(|| imports(name))
    };
    let mut compiler = Compiler::with_file_resolver(Resolver(find));
    // Only in this form does an error give its file and line.
    compiler.open_files(&names).map_err(|error| format!("{error:?}"))?;
    let pool = compiler.descriptor_pool();
    Ok(names.iter().filter_map(|name| pool.get_file_by_name(name)).collect())
}
