//! The rig's faults on Kafka's side.

use rdkafka::producer::Producer;

use super::cart;
use super::rig::Rig;
use crate::support::cluster::{BROKERS, Cluster, Placement, others};
use crate::support::kafka::{Message, PATIENCE};
use crate::support::process::Signal;
use crate::support::{eventually, until};

impl Rig {
    fn cluster(&self) -> &Cluster {
        self.cluster.as_ref().unwrap()
    }

    fn any_partition(&mut self) -> (i32, Placement) {
        let partition = self.rng.i32(0..self.partitions);
        let mut placements = self.cluster().placements(BROKERS[0], self.replica.topic());
        (partition, placements.swap_remove(partition as usize))
    }

    fn signal_pods(&self, signal: Signal) {
        self.pods.iter().for_each(|pod| pod.process.signal(signal));
    }

    fn wait_until_fenced(&self, brokers: &[i32]) {
        let alive = others(brokers);
        self.cluster().wait_until_listed(alive[0], &alive);
    }

    fn kill_brokers(&mut self, brokers: &[i32]) {
        let cluster = self.cluster.as_mut().unwrap();
        brokers.iter().for_each(|&number| cluster.broker_mut(number).kill());
    }

    /// For `survive` to call once the pods have recovered without them.
    pub(super) fn mend_cluster(&mut self) {
        let Some(cluster) = &mut self.cluster else { return };
        for number in BROKERS {
            cluster.reconnect(number);
            if !cluster.broker(number).is_running() {
                cluster.broker_mut(number).relaunch();
            }
        }
        cluster.wait_until_whole();
    }

    pub(super) fn kill_kafka(&mut self) {
        self.kill_brokers(&BROKERS);
        self.linger();
        self.mend_cluster();
    }

    pub(super) fn hang_broker(&mut self) {
        let leader = self.any_partition().1.leader;
        self.cluster().broker(leader).signal(Signal::SIGSTOP);
        (0..self.rng.u8(1..6)).for_each(|_| self.linger());
        self.cluster().broker(leader).signal(Signal::SIGCONT);
    }

    pub(super) fn kill_leader(&mut self) {
        let leader = self.any_partition().1.leader;
        self.kill_brokers(&[leader]);
    }

    /// The load's producer may still believe the deposed leader, so another writes to the new one.
    pub(super) fn cut_off_leader(&mut self) {
        let leader = self.any_partition().1.leader;
        self.load.pause_kafka();
        self.cluster().cut_off(leader);
        self.wait_until_fenced(&[leader]);
        let topic = self
            .replica
            .topic()
            .through(&self.cluster().address(&others(&[leader])));
        self.load.backfill(&topic);
    }

    /// A replica that has fallen behind becomes the leader, and outgrows what it lacks. Half of the
    /// time, it does so before any pod has looked.
    pub(super) fn elect_uncleanly(&mut self) {
        let Placement { leader, replicas, .. } = self.any_partition().1;
        let behind = replicas.into_iter().find(|&replica| replica != leader).unwrap();
        let pods_look_away = self.rng.bool();
        self.replica
            .topic()
            .configure(&[("unclean.leader.election.enable", "true")]);
        self.cluster().broker(behind).signal(Signal::SIGSTOP);
        self.wait_until_fenced(&[behind]);
        self.load.flow();
        // What Kafka loses before it is read would be a hole, or else beyond any replica's knowledge.
        self.load.pause_kafka();
        self.wait_until_fresh();

        let (cluster, topic) = (self.cluster(), self.replica.topic());
        cluster.broker(leader).signal(Signal::SIGSTOP);
        self.wait_until_fenced(&[behind, leader]);
        if pods_look_away {
            self.signal_pods(Signal::SIGSTOP);
        }
        cluster.broker(behind).signal(Signal::SIGCONT);
        self.wait_until_fenced(&[leader]);
        let reachable = topic.through(&cluster.address(&others(&[leader])));
        (0..3).for_each(|_| self.load.backfill(&reachable));
        self.signal_pods(Signal::SIGCONT);
        cluster.broker(leader).signal(Signal::SIGCONT);
        reachable.configure(&[]);
    }

    pub(super) fn reassign_partition(&mut self) {
        let (partition, Placement { leader, replicas, .. }) = self.any_partition();
        let mut wanted = others(&replicas);
        wanted.extend(replicas.into_iter().filter(|&replica| replica != leader));
        self.cluster().reassign(self.replica.topic(), partition, &wanted);
    }

    pub(super) fn add_partition(&mut self) {
        self.partitions += 1;
        self.replica.topic().grow(self.partitions);
        self.load.use_partition(self.partitions - 1);
    }

    pub(super) fn abort_transaction(&mut self) {
        let transaction = self.replica.topic().transaction();
        let never = Message::new("c0", cart("c0", i64::MAX, "w0")).on(self.rng.i32(0..self.partitions));
        self.replica.topic().publish_with(&transaction, [never]);
        self.linger();
        transaction.abort_transaction(PATIENCE).unwrap();
    }

    /// The checker needs no telling: the lost records were acknowledged, so no 200 may lack them.
    pub(super) fn expire_unread(&mut self) {
        self.load.pause_kafka();
        self.wait_until_fresh();
        // A pod that is frozen may have a fetch under way, but that brings only the first of these.
        self.signal_pods(Signal::SIGSTOP);
        self.load.expect_hole();
        (0..3).for_each(|_| self.load.backfill(self.replica.topic()));
        self.expire(&self.ends());
        self.signal_pods(Signal::SIGCONT);
        self.mend_hole("lost");
    }

    pub(super) fn garble_producer(&mut self) {
        self.load.pause_kafka();
        self.wait_until_fresh();
        self.load.expect_hole();
        self.load.garble(self.replica.topic());
        self.mend_hole("refused");
    }

    fn ends(&self) -> Vec<i64> {
        let end = |partition| self.replica.topic().watermarks(partition).1;
        (0..self.partitions).map(end).collect()
    }

    fn expire(&self, ends: &[i64]) {
        for (partition, &end) in (0..).zip(ends) {
            self.replica.topic().expire_before(partition, end);
        }
    }

    /// Does what the runbook says, once every pod has named the cause.
    fn mend_hole(&mut self, cause: &str) {
        for pod in &self.pods {
            let ask = || pod.get("/count/by-warehouse?max_staleness=0s");
            until("the pod has the hole", || ask().header("replica-incomplete") == cause);
        }
        self.linger();
        let ends = self.ends();
        self.load.backfill(self.replica.topic());
        self.pods
            .iter()
            .for_each(|pod| _ = pod.fresh("/count/by-warehouse?incomplete=allow"));
        // Or a schema that is dropped later would find the same hole again, and rightly.
        self.expire(&ends);
        for command in [&["holes", "accept"][..], &["dead-letters", "drop", "--all"]] {
            eventually(|| {
                Some(self.replica.run(command))
                    .filter(|run| run.code == 0)
                    .ok_or("it failed")
            });
        }
    }
}
