//! Cores and CPU time, as Linux gives them.

use std::ops::Range;
use std::process::Command;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use nix::sched::{CpuSet, sched_getaffinity, sched_setaffinity};
use nix::time::{ClockId, clock_getcpuclockid};
use nix::unistd::{Pid, gettid};

use crate::support::until;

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
    on_any_of(&only(core), work)
}

/// Runs `work`, and all that it starts, on whichever core is free.
pub fn anywhere<T>(work: impl FnOnce() -> T) -> T {
    on_any_of(&ALL_CORES, work)
}

fn on_any_of<T>(cores: &CpuSet, work: impl FnOnce() -> T) -> T {
    let before = sched_getaffinity(gettid()).unwrap();
    sched_setaffinity(gettid(), cores).unwrap();
    let result = work();
    sched_setaffinity(gettid(), &before).unwrap();
    result
}

/// Moves a process and its children to the client's core for good.
pub fn put_beside_client(pid: u32) {
    let threads = family(pid).flat_map(|(member, _)| std::fs::read_dir(format!("/proc/{member}/task")));
    for thread in threads.flatten().flatten() {
        let thread = thread.file_name().to_str().unwrap().parse().unwrap();
        _ = sched_setaffinity(Pid::from_raw(thread), &only(Core::Client));
    }
}

/// The same, to run there only while the client waits. Otherwise each of their bursts holds up the client, and
/// leaves the server with nothing to do.
pub fn put_behind_client(pid: u32) {
    put_beside_client(pid);
    let group_of = |member: &str| std::fs::read_to_string(format!("/proc/{member}/autogroup")).ok();
    for (member, _) in family(pid) {
        let member = &member.to_string();
        Command::new("chrt")
            .args(["--idle", "--all-tasks", "--pid", "0", member])
            .output()
            .unwrap();
        // Linux may share out time among sessions first, and each of Postgres's processes has its own.
        let needs_lowering = |group: String| Some(&group) != group_of("self").as_ref() && !group.ends_with("nice 19\n");
        until("its session is lowered", || {
            !group_of(member).is_some_and(needs_lowering)
                || std::fs::write(format!("/proc/{member}/autogroup"), "19").is_ok()
        });
    }
}

/// A process and its children, each with the CPU ticks of its own dead children.
fn family(pid: u32) -> impl Iterator<Item = (u32, f64)> {
    const PARENT: usize = 1;
    const CHILDREN_S_TICKS: Range<usize> = 13..15;
    std::fs::read_dir("/proc").unwrap().flatten().filter_map(move |entry| {
        let member = entry.file_name().to_str()?.parse().ok()?;
        let stat = std::fs::read_to_string(entry.path().join("stat")).ok()?;
        let fields: Vec<_> = stat.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields[CHILDREN_S_TICKS]
            .iter()
            .map(|ticks| ticks.parse::<f64>().unwrap());
        (member == pid || fields[PARENT].parse() == Ok(pid)).then(|| (member, ticks.sum()))
    })
}

/// Of a process and its children. The clocks of the living are exact, where their ticks would be too coarse.
pub fn cpu_seconds(pid: u32) -> f64 {
    const TICKS_PER_SECOND: f64 = 100.0;
    let own = |member: u32| {
        let time = clock_getcpuclockid(Pid::from_raw(member.cast_signed())).and_then(ClockId::now);
        time.map_or(0.0, |time| Duration::from(time).as_secs_f64())
    };
    family(pid)
        .map(|(member, dead)| own(member) + dead / TICKS_PER_SECOND)
        .sum()
}

/// How fast each of the totals grows while `work` runs, in a second.
pub fn rates<const N: usize>(totals: impl Fn() -> [f64; N], work: impl FnOnce()) -> [f64; N] {
    let began = Instant::now();
    let before = totals();
    work();
    let after = totals();
    std::array::from_fn(|nth| (after[nth] - before[nth]) / began.elapsed().as_secs_f64())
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
