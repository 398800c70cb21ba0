//! Certificates, secrets in files, and pods that cannot sign in.

use std::process::Command;

use tempfile::TempDir;

use crate::support::eventually;
use crate::support::pod::{Finished, Replica};

/// `ca.pem` signs `server.pem`, which is for `localhost` only. `other.pem` signs nothing.
pub fn certificates() -> TempDir {
    let folder = TempDir::new().unwrap();
    let script = "set -e; key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        openssl req -x509 $key -subj /CN=ca -keyout ca.key -out ca.pem
        openssl req -x509 $key -subj /CN=other -keyout other.key -out other.pem
        openssl req -x509 $key -subj /CN=localhost -addext subjectAltName=DNS:localhost -addext basicConstraints=CA:FALSE \
            -CA ca.pem -CAkey ca.key -keyout server.key -out server.pem
        cat server.key server.pem > keystore.pem";
    Finished::of(Command::new("sh").args(["-c", script]).current_dir(&folder), b"").success();
    folder
}

/// A file that is replaced whole, as Kubernetes does it.
pub struct SecretFile {
    path: String,
    _folder: TempDir,
}

impl SecretFile {
    pub fn holding(text: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let file = Self {
            path: folder.path().join("secret").display().to_string(),
            _folder: folder,
        };
        file.replace(text);
        file
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    pub fn replace(&self, text: &str) {
        let next = format!("{}.next", self.path);
        std::fs::write(&next, text).unwrap();
        std::fs::rename(next, &self.path).unwrap();
    }
}

/// The pod keeps trying, says why it fails, and shows no password.
#[track_caller]
pub fn assert_cannot_connect(replica: &Replica, cause: &str) {
    let pod = replica.launch();
    eventually(|| {
        Some(pod.process.output())
            .filter(|log| !log.contains(cause))
            .map_or(Ok(()), Err)
    });
    assert_eq!(pod.get("/readyz").status, 503);
    let shown = [
        pod.process.output(),
        pod.get("/status.json").text(),
        pod.get("/readyz").text(),
    ]
    .concat();
    assert!(!shown.contains("s3cr"), "{shown}");
}
