//! A child process that cannot outlive the test, and whose output is shown if the test fails.

use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus, Stdio};

use cart_replica::demo::Tether;
pub use nix::sys::signal::Signal;
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::eventually;

pub struct Process {
    child: Child,
    output: NamedTempFile,
    tether: Option<Tether>,
}

impl Process {
    pub fn start(command: &mut Command) -> Self {
        let output = NamedTempFile::new().unwrap();
        let tether = Tether::new(r#"rm -f "$1"; kill -KILL 0"#, &[output.path().as_os_str()]).unwrap();
        let file = || output.as_file().try_clone().unwrap();
        let child = command
            .process_group(tether.group())
            .stdin(Stdio::null())
            .stdout(file())
            .stderr(file())
            .spawn();
        Self {
            child: child.unwrap_or_else(|error| panic!("cannot run {command:?}: {error}")),
            output,
            tether: Some(tether),
        }
    }

    pub fn pid(&self) -> u32 {
        self.child.id()
    }

    pub fn signal(&self, signal: Signal) {
        send(self.pid(), signal);
    }

    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.child.try_wait().unwrap()
    }

    pub fn wait(&mut self) -> ExitStatus {
        eventually(|| self.exit_status().ok_or("the process has not exited"))
    }

    /// Standard output and standard error so far.
    pub fn output(&self) -> String {
        String::from_utf8_lossy(&std::fs::read(self.output.path()).unwrap()).into_owned()
    }

    /// Has `VmHWM` start again from the present size, which it returns.
    pub fn reset_peak_memory(&self) -> u64 {
        std::fs::write(format!("/proc/{}/clear_refs", self.pid()), "5").unwrap();
        self.memory_bytes("VmRSS")
    }

    /// A size from `/proc/PID/status`, such as `VmRSS` or its peak, `VmHWM`.
    pub fn memory_bytes(&self, field: &str) -> u64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let line = status.lines().find(|line| line.starts_with(field)).unwrap();
        line.split_whitespace().nth(1).unwrap().parse::<u64>().unwrap() << 10
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let output = self.output();
            let lines: Vec<_> = output.lines().collect();
            eprintln!(
                "--- process {} ---\n{}",
                self.pid(),
                lines[lines.len().saturating_sub(30)..].join("\n")
            );
        }
        self.tether = None;
        _ = self.child.wait();
    }
}

pub fn send(pid: u32, signal: Signal) {
    nix::sys::signal::kill(Pid::from_raw(pid.cast_signed()), signal).unwrap();
}
