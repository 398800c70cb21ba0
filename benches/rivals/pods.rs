//! Starting, waiting for and stopping pods.

use std::thread::sleep;
use std::time::{Duration, Instant};

use crate::measures::RELEASE;
use crate::stage::{PARTITIONS, Plan};
use crate::support::pod::{Client, Pod, Replica, released_binary};
use crate::support::process::{Process, Signal};
use crate::support::until;

/// The replica's pods will be this build, or the release.
pub fn of_build(plan: Plan, build: &str, mut replica: Replica) -> Replica {
    // The tiny run only checks answers, and is not worth building the release for.
    if build == RELEASE && !plan.tiny {
        replica.binary = released_binary();
    }
    replica
}

/// Looks often enough to time it. Returns false if the process ends first, or takes ten minutes.
pub fn becomes(process: &mut Process, mut is_ready: impl FnMut() -> bool) -> bool {
    let began = Instant::now();
    while !is_ready() {
        if process.exit_status().is_some() || began.elapsed().as_secs() > 600 {
            return false;
        }
        sleep((began.elapsed() / 100).clamp(Duration::from_millis(3), Duration::from_millis(30)));
    }
    true
}

pub fn becomes_ready(process: &mut Process, client: &Client) -> bool {
    becomes(process, || client.get("/readyz").status == 200)
}

/// Starts pods, and returns them with the seconds until the last was ready.
pub fn start(replica: &Replica, pods: usize) -> (Vec<Pod>, f64) {
    let began = Instant::now();
    let mut pods: Vec<_> = (0..pods).map(|_| replica.launch()).collect();
    for pod in &mut pods {
        assert!(becomes_ready(&mut pod.process, &pod.client));
    }
    (pods, began.elapsed().as_secs_f64())
}

/// So that they leave their group, and the next pod need not wait for that.
pub fn stop(pods: Vec<Pod>) {
    for mut pod in pods {
        pod.process.signal(Signal::SIGINT);
        pod.process.wait();
    }
}

pub fn wait_for_balance(pods: &[Pod]) {
    let shares = || pods.iter().map(|pod| pod.metric("assigned_partitions") as usize);
    until("the partitions are shared out", || {
        shares().sum::<usize>() == PARTITIONS && shares().all(|share| share <= PARTITIONS.div_ceil(pods.len()))
    });
}

pub fn megabytes(process: &Process) -> f64 {
    process.memory_bytes("VmRSS") as f64 / 1e6
}

/// Its resident bytes, once the allocator has had time to give back what starting up took.
pub fn resting_memory(plan: Plan, pod: &Pod) -> f64 {
    sleep(plan.beat * 4);
    pod.process.memory_bytes("VmRSS") as f64
}
