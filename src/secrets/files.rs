//! The files that something was made from.

use std::path::{Path, PathBuf};

use xxhash_rust::xxh3::xxh3_128;

use super::WrongSetting;

/// A file, and a hash of what it held if it could be read.
type Seen = (PathBuf, Option<u128>);

#[derive(Default)]
pub struct Files {
    seen: Vec<Seen>,
    /// Those of the first making. `None` during it.
    at_start: Option<Vec<Seen>>,
}

fn digest(path: &Path) -> Option<u128> {
    std::fs::read(path).ok().map(|bytes| xxh3_128(&bytes))
}

impl Files {
    /// Call it before the file is read. A change in between is then noticed later.
    pub fn note<'a>(&mut self, path: &'a Path) -> &'a Path {
        self.seen.push((path.to_owned(), digest(path)));
        path
    }

    pub fn is_renewal(&self) -> bool {
        self.at_start.is_some()
    }

    /// Without what an editor adds: a byte order mark, and line breaks at the end.
    pub fn read(&mut self, path: &Path) -> std::io::Result<String> {
        let text = std::fs::read_to_string(self.note(path))?;
        Ok(text
            .trim_start_matches('\u{feff}')
            .trim_end_matches(['\r', '\n'])
            .to_owned())
    }

    /// The same for a file that `setting` names. One that has become empty is taken for a write that failed.
    pub fn text(&mut self, setting: &str, path: &Path) -> Result<String, WrongSetting> {
        let wrong = |fault: String| WrongSetting::new(setting, format!("cannot read {}: {fault}", path.display()));
        let text = self.read(path).map_err(|error| wrong(error.to_string()))?;
        let has_changed = |at_start: &Vec<Seen>| !at_start.contains(&(path.to_owned(), digest(path)));
        if text.is_empty() && self.at_start.as_ref().is_some_and(has_changed) {
            return Err(wrong("it has become empty".to_owned()));
        }
        Ok(text)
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
        self.seen.iter().any(|(path, known)| digest(path) != *known)
    }

    pub(super) fn begin_renewal(&mut self) {
        let seen = std::mem::take(&mut self.seen);
        self.at_start.get_or_insert(seen);
    }
}
