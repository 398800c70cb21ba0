//! The files that something was made from.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::WrongSetting;

/// Each with a hash of what it held, or `None` if it could not be read.
#[derive(Default)]
pub struct Files(Vec<(PathBuf, Option<u128>)>);

fn digest(path: &Path) -> Option<u128> {
    std::fs::read(path).ok().map(|bytes| xxh3_128(&bytes))
}

impl Files {
    /// Call it before the file is read. A change in between is then noticed later.
    pub fn note<'a>(&mut self, path: &'a Path) -> &'a Path {
        self.0.push((path.to_owned(), digest(path)));
        path
    }

    /// Without what an editor adds: a byte order mark, and line breaks at the end. `setting` is the one that names it.
    pub fn text(&mut self, setting: &str, path: &Path) -> Result<String, WrongSetting> {
        let unreadable = |error| WrongSetting::new(setting, format!("cannot read {}: {error}", path.display()));
        let text = std::fs::read_to_string(self.note(path)).map_err(unreadable)?;
        Ok(text
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n'])
            .to_owned())
    }

    /// The value of `setting`, which is given in place or as the `file` of `setting_file`.
    pub fn secret(
        &mut self,
        setting: &str,
        given: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Option<String>, WrongSetting> {
        let Some(path) = file else {
            return Ok(given.map(str::to_owned));
        };
        let file_setting = format!("{setting}_file");
        if given.is_some() {
            return Err(WrongSetting::new(
                file_setting,
                format!("give it or `{setting}`, and not both"),
            ));
        }
        self.text(&file_setting, path).map(Some)
    }

    pub(super) fn have_changed(&self) -> bool {
        self.0.iter().any(|(path, known)| digest(path) != *known)
    }
}
