//! A value that is made again when its files change.

use std::sync::Arc;
use std::time::Instant;

use parking_lot::{Mutex, RwLock};

use super::{Files, WrongSetting};

type Make<T> = dyn Fn(&mut Files) -> Result<T, WrongSetting> + Send + Sync;

pub struct Renewed<T> {
    name: &'static str,
    make: Box<Make<T>>,
    /// With when it was made.
    current: RwLock<(Arc<T>, Instant)>,
    /// Those of the last try, whether that worked or not.
    files: Mutex<Files>,
}

impl<T> Renewed<T> {
    /// `name` says what it is, for the log. `make` must tell its argument of every file that it reads.
    pub fn new(
        name: &'static str,
        make: impl Fn(&mut Files) -> Result<T, WrongSetting> + Send + Sync + 'static,
    ) -> Result<Arc<Self>, WrongSetting> {
        let mut files = Files::default();
        let value = make(&mut files)?;
        Ok(Arc::new(Self {
            name,
            make: Box::new(make),
            current: RwLock::new((Arc::new(value), Instant::now())),
            files: Mutex::new(files),
        }))
    }

    pub fn get(&self) -> Arc<T> {
        self.current.read().0.clone()
    }

    /// When the current value was made. A connection from before then may have used an earlier one.
    pub fn since(&self) -> Instant {
        self.current.read().1
    }
}

/// Any [`Renewed`].
pub trait Renew: Send + Sync {
    fn name(&self) -> &'static str;

    /// Returns whether its files had changed. After an error it keeps its value, until they change again. Blocks.
    fn renew(&self) -> Result<bool, WrongSetting>;
}

impl<T: Send + Sync> Renew for Renewed<T> {
    fn name(&self) -> &'static str {
        self.name
    }

    fn renew(&self) -> Result<bool, WrongSetting> {
        let mut files = self.files.lock();
        if !files.have_changed() {
            return Ok(false);
        }
        files.begin_renewal();
        let value = (self.make)(&mut files)?;
        *self.current.write() = (Arc::new(value), Instant::now());
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_secret_follows_its_file_and_outlasts_its_absence_or_emptiness() {
        let path = std::env::temp_dir().join(format!("cart-replica-secret-{}", std::process::id()));
        std::fs::write(&path, "\u{feff} one \r\n").unwrap();
        let file = path.clone();
        let secret = Renewed::new("it", move |files| files.secret("a.b", None, Some(&file))).unwrap();
        let value = || secret.get().as_deref().unwrap().to_owned();
        assert_eq!((secret.renew().unwrap(), value()), (false, " one ".to_owned()));

        std::fs::remove_file(&path).unwrap();
        assert_eq!(secret.renew().unwrap_err().setting, "a.b_file");
        assert_eq!((secret.renew().unwrap(), value()), (false, " one ".to_owned()));

        std::fs::write(&path, "\n").unwrap();
        assert!(secret.renew().unwrap_err().fault.contains("empty"));

        std::fs::write(&path, "two").unwrap();
        assert_eq!((secret.renew().unwrap(), value()), (true, "two".to_owned()));
        std::fs::remove_file(&path).unwrap();
    }
}
