//! Certificates, and pods that cannot sign in.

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
