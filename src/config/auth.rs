//! `[auth]`, checked: who may read, and who may write.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::sections::{self, Role};
use crate::secrets::{Files, Renewed, WrongSetting};
use crate::web;

const WHAT_A_TOKEN_IS: &str = "a token must be visible ASCII with no space, and not empty";

/// One role's.
pub type Tokens = Arc<Renewed<Vec<String>>>;

#[derive(Clone)]
pub struct Auth {
    pub read: Tokens,
    pub write: Tokens,
    open: BTreeSet<Role>,
    is_local: bool,
}

impl Auth {
    pub(super) fn new(written: sections::Auth) -> Result<Self, WrongSetting> {
        // A file that has been emptied locks its role out, and never opens the pod.
        let has_files = written.read_file.is_some() || written.write_file.is_some();
        Ok(Self {
            is_local: written.read.is_empty() && written.write.is_empty() && written.open.is_empty() && !has_files,
            read: tokens("auth.read", written.read, written.read_file)?,
            write: tokens("auth.write", written.write, written.write_file)?,
            open: written.open,
        })
    }

    /// With nothing set, the pod serves its own machine only.
    pub fn is_local(&self) -> bool {
        self.is_local
    }

    pub fn needs_token(&self, role: Role) -> bool {
        !self.is_local && !self.open.contains(&role)
    }
}

fn tokens(setting: &'static str, listed: Vec<String>, file: Option<PathBuf>) -> Result<Tokens, WrongSetting> {
    Renewed::new(setting, move |files| {
        if let Some(path) = file.as_deref().filter(|_| files.is_renewal()) {
            return Ok(usable_tokens(setting, path, files));
        }
        let first_listed = listed.first().map(String::as_str);
        let tokens = match files.secret(setting, first_listed, file.as_deref())? {
            Some(text) if file.is_some() => tokens_in(&text),
            _ => listed.clone(),
        };
        match tokens.iter().all(|token| web::is_token(token)) {
            true => Ok(tokens),
            false => Err(WrongSetting::new(setting, WHAT_A_TOKEN_IS)),
        }
    })
}

/// Whatever is wrong with a changed file, a token that is no longer in it must stop working.
fn usable_tokens(setting: &str, path: &Path, files: &mut Files) -> Vec<String> {
    let text = files.read(path).unwrap_or_else(|error| {
        tracing::error!("`{setting}_file` cannot be read, so none of its tokens works: {error}");
        String::new()
    });
    let (usable, others): (Vec<String>, _) = tokens_in(&text).into_iter().partition(|token| web::is_token(token));
    if !others.is_empty() {
        tracing::error!(
            lines = others.len(),
            "`{setting}_file` has lines that are passed over: {WHAT_A_TOKEN_IS}"
        );
    }
    usable
}

/// They stand on lines of their own, or have commas between them. A line that starts with `#` has none.
fn tokens_in(text: &str) -> Vec<String> {
    let lines = text.lines().filter(|line| !line.trim_start().starts_with('#'));
    let tokens = lines.flat_map(|line| line.split(',')).map(str::trim);
    tokens.filter(|token| !token.is_empty()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_that_is_commented_out_is_none() {
        assert_eq!(
            tokens_in("one\r\n\n #old, older\n two, three \n"),
            ["one", "two", "three"]
        );
    }
}
