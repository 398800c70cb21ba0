//! Faults in a seeded random order, under steady load. `scripts/chaos` runs it.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::harness::rig::{Fault, Rig};

/// Each fault, and how often it comes in one round.
const MIX: [(Fault, usize); 29] = [
    (Fault::PodKilled, 6),
    (Fault::PodRestarted, 3),
    (Fault::PodPaused, 4),
    (Fault::PodFrozenHoldingLocks, 1),
    (Fault::PodComesAndGoes, 3),
    (Fault::ActorPanics, 8),
    (Fault::FollowerKilled, 3),
    (Fault::UpstreamFrozen, 2),
    (Fault::BalancerMoves, 3),
    (Fault::ConnectionsCut, 3),
    (Fault::BackendKilled, 3),
    (Fault::PostgresCrashes, 3),
    (Fault::PostgresHangs, 2),
    (Fault::PostgresReadOnly, 2),
    (Fault::FailoverLosingCommits, 2),
    (Fault::RestoreInPlace, 1),
    (Fault::RestoreIntoNewCluster, 1),
    (Fault::SchemaDropped, 1),
    (Fault::TablesEmptied, 1),
    (Fault::KafkaKilled, 1),
    (Fault::BrokerHangs, 2),
    (Fault::LeaderKilled, 2),
    (Fault::LeaderCutOff, 2),
    (Fault::UncleanElection, 2),
    (Fault::PartitionReassigned, 2),
    (Fault::PartitionAdded, 1),
    (Fault::TransactionAborted, 2),
    (Fault::RecordsExpiredUnread, 1),
    (Fault::ProducerGarbled, 1),
];

#[test]
#[ignore = "takes long: scripts/chaos runs it"]
fn no_mix_of_faults_loses_an_event_or_breaks_a_promise() {
    let setting = |name| std::env::var(name).map_or(100, |text| text.parse::<u64>().unwrap());
    let (faults, seed) = (setting("CHAOS_FAULTS"), setting("CHAOS_SEED"));
    println!("{faults} faults, seed {seed}");
    let (mut rig, mut rng) = (Rig::with_cluster(seed).and_followers(), fastrand::Rng::with_seed(seed));
    let round = || {
        let mut round: Vec<_> = MIX.iter().flat_map(|&(fault, times)| vec![fault; times]).collect();
        rng.shuffle(&mut round);
        round
    };

    let mut recoveries = BTreeMap::<Fault, Vec<Duration>>::new();
    for (number, fault) in (1..=faults).zip(std::iter::repeat_with(round).flatten()) {
        let recovery = rig.survive(fault);
        println!("{number:>4} {fault:?}: recovered in {recovery:.1?}");
        recoveries.entry(fault).or_default().push(recovery);
    }
    let (events, answers) = rig.load.totals();
    let resumes = rig.load.resumes();
    assert!(resumes > 0);
    rig.finish();

    println!("\n| Fault | Times | Median recovery | Longest |\n| --- | --- | --- | --- |");
    for (fault, mut times) in recoveries {
        times.sort();
        let (median, longest) = (
            times[times.len() / 2].as_secs_f64(),
            times[times.len() - 1].as_secs_f64(),
        );
        println!("| {fault:?} | {} | {median:.1} s | {longest:.1} s |", times.len());
    }
    println!(
        "\n{faults} faults, {events} acknowledged events, {answers} answers checked, {resumes} resumes: nothing lost, no promise broken"
    );
}
