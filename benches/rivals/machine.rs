//! Cores and CPU time, as Linux gives them.

use std::sync::LazyLock;

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::unistd::{Pid, gettid};

static ALL_CORES: LazyLock<CpuSet> = LazyLock::new(|| sched_getaffinity(Pid::this()).unwrap());

/// In read tests the server has one core, and the client another.
#[derive(Clone, Copy)]
pub enum Core {
    Server,
    Client,
}

fn only(core: Core) -> CpuSet {
    let (mut cores, mut one) = (
        (0..CpuSet::count()).filter(|&cpu| ALL_CORES.is_set(cpu).unwrap()),
        CpuSet::new(),
    );
    one.set(cores.nth(core as usize).expect("the benchmark needs two cores"))
        .unwrap();
    one
}

/// Runs `work`, and every thread and process that it starts, on one core.
pub fn on<T>(core: Core, work: impl FnOnce() -> T) -> T {
    let before = sched_getaffinity(gettid()).unwrap();
    sched_setaffinity(gettid(), &only(core)).unwrap();
    let result = work();
    sched_setaffinity(gettid(), &before).unwrap();
    result
}

/// Holds a running process and its children on one core until it is dropped.
pub struct Pinned(u32);

impl Pinned {
    pub fn new(pid: u32, core: Core) -> Self {
        move_family(pid, &only(core));
        Self(pid)
    }
}

impl Drop for Pinned {
    fn drop(&mut self) {
        move_family(self.0, &ALL_CORES);
    }
}

fn move_family(pid: u32, cores: &CpuSet) {
    for thread in family(pid)
        .flat_map(|(member, _)| std::fs::read_dir(format!("/proc/{member}/task")))
        .flatten()
        .flatten()
    {
        _ = sched_setaffinity(
            Pid::from_raw(thread.file_name().to_str().unwrap().parse().unwrap()),
            cores,
        );
    }
}

/// A process and its children, each with the CPU ticks of itself and of its dead children.
fn family(pid: u32) -> impl Iterator<Item = (u32, f64)> {
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(move |entry| {
        let (member, stat) = (
            entry.file_name().to_str()?.parse().ok()?,
            std::fs::read_to_string(entry.path().join("stat")).ok()?,
        );
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields[11..15].iter().map(|ticks| ticks.parse::<f64>().unwrap()).sum();
        (member == pid || fields[1].parse() == Ok(pid)).then_some((member, ticks))
    })
}

pub fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    family(pid).map(|(_, ticks)| ticks).sum::<f64>() / TICKS_PER_SECOND
}

pub fn describe() -> String {
    let field = |file, name: &str| {
        let text = std::fs::read_to_string(file).unwrap();
        text.lines()
            .find_map(|line| Some(line.strip_prefix(name)?.split_once(':')?.1.trim().to_owned()))
            .unwrap_or_default()
    };
    let gibibytes = field("/proc/meminfo", "MemTotal")
        .trim_end_matches(" kB")
        .parse::<f64>()
        .unwrap()
        / f64::from(1 << 20);
    format!(
        "{} cores of {}, {gibibytes:.0} GiB",
        std::thread::available_parallelism().unwrap(),
        field("/proc/cpuinfo", "model name")
    )
}
