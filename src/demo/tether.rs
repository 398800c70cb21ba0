//! Cleans up after this process, however it ends.

use std::ffi::OsStr;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// A shell that waits for its input to close, which happens when this is dropped or the process
/// dies, and then runs a script.
pub struct Tether(Child);

impl Tether {
    /// The script gets `arguments` as `$1` and on.
    pub fn new(script: &str, arguments: &[&OsStr]) -> io::Result<Self> {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", &format!("read -r _; {script}"), "tether"])
            .args(arguments);
        // In a group of its own, so that Ctrl-C does not reach it.
        shell
            .process_group(0)
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn()
            .map(Self)
    }

    /// The shell's process group. A process that joins it gets the script's `kill 0`.
    pub fn group(&self) -> i32 {
        self.0.id().cast_signed()
    }
}

impl Drop for Tether {
    fn drop(&mut self) {
        _ = self.0.wait();
    }
}
