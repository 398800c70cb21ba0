//! Cores and CPU time, as Linux gives them.

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::Pid;

/// In read tests the server has one core, and the client another.
#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Client,
}

/// Holds a process's main thread on one core until it is dropped. Its new children stay there.
pub struct Pinned(Pid, CpuSet);

impl Pinned {
    pub fn new(pid: u32, core: Core) -> Self {
        let (pid, mut one) = (Pid::from_raw(pid.cast_signed()), CpuSet::new());
        let before = sched_getaffinity(pid).unwrap();
        let mut allowed = (0..CpuSet::count()).filter(|&cpu| before.is_set(cpu).unwrap());
        one.set(allowed.nth(core as usize).expect("the benchmark needs two cores")).unwrap();
        sched_setaffinity(pid, &one).unwrap();
        Self(pid, before)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        _ = sched_setaffinity(self.0, &self.1);
    }
}

/// Runs `work`, and every process that it starts, on one core.
pub fn on<T>(core: Core, work: impl FnOnce() -> T) -> T {
    let _pinned = Pinned::new(0, core);
    work()
}

/// The CPU time of a process and its children, living and dead.
pub fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let ticks = |entry: std::fs::DirEntry| {
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let related = [entry.file_name().to_str()?, fields[1]].contains(&pid.to_string().as_str());
        related.then(|| fields[11..15].iter().map(|ticks| ticks.parse::<f64>().unwrap()).sum::<f64>())
    };
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(ticks).sum::<f64>() / TICKS_PER_SECOND
}

pub fn describe() -> String {
    let field = |file, name: &str| {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
            .unwrap_or_default()
    };
    let gibibytes =
        field("/proc/meminfo", "MemTotal").trim_end_matches(" kB").parse::<f64>().unwrap() / f64::from(1 << 20);
    format!(
        "{} cores of {}, {gibibytes:.0} GiB",
        std::thread::available_parallelism().unwrap(),
        field("/proc/cpuinfo", "model name")
    )
}
