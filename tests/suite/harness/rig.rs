//! Three pods under load, on servers that can be broken, and the faults that break them.

use std::sync::Arc;
use std::thread::sleep;
use std::time::{Duration, Instant};

use cart_replica::demo::PrivatePostgres;
use cart_replica::metrics::ACTORS;
use fastrand::Rng;

use super::followers::Followers;
use super::load::Load;
use super::seconds;
use crate::support::cluster::{BROKERS, Cluster};
use crate::support::kafka::{Topic, shared_brokers};
use crate::support::pod::{Pod, Replica};
use crate::support::postgres::{self, Sql};
use crate::support::process::{Signal, send};
use crate::support::proxy::Proxy;
use crate::support::{eventually, until};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Fault {
    PodKilled,
    PodRestarted,
    PodPaused,
    PodFrozenHoldingLocks,
    PodComesAndGoes,
    ActorPanics,
    FollowerKilled,
    UpstreamFrozen,
    BalancerMoves,
    ConnectionsCut,
    BackendKilled,
    PostgresCrashes,
    PostgresHangs,
    PostgresReadOnly,
    FailoverLosingCommits,
    RestoreInPlace,
    RestoreIntoNewCluster,
    SchemaDropped,
    TablesEmptied,
    KafkaKilled,
    BrokerHangs,
    LeaderKilled,
    LeaderCutOff,
    UncleanElection,
    PartitionReassigned,
    PartitionAdded,
    TransactionAborted,
    RecordsExpiredUnread,
    ProducerGarbled,
}

pub struct Rig {
    pub load: Load,
    pub pods: Vec<Pod>,
    pub replica: Replica,
    followers: Option<Followers>,
    proxy: Proxy,
    postgres: PrivatePostgres,
    pub(super) cluster: Option<Cluster>,
    pub(super) partitions: i32,
    pub(super) rng: Rng,
}

impl Rig {
    pub fn new(seed: u64) -> Self {
        Self::start(None, seed)
    }

    pub fn with_cluster(seed: u64) -> Self {
        Self::start(Some(Cluster::start()), seed)
    }

    pub fn and_followers(mut self) -> Self {
        let (followers, mirror) = Followers::of(&self.pods);
        let clients = followers.running.iter().map(|follower| follower.client.clone());
        self.load.add_followers(clients.collect(), mirror);
        self.followers = Some(followers);
        self
    }

    fn start(cluster: Option<Cluster>, seed: u64) -> Self {
        let (postgres, partitions) = (postgres::start("max_connections = 200"), 4);
        let topic = Arc::new(Topic::new(
            &cluster
                .as_ref()
                .map_or_else(shared_brokers, |cluster| cluster.address(&BROKERS)),
            partitions,
        ));
        let proxy = Proxy::to(postgres.port);
        let url = proxy.url_for(&postgres);
        let replica = Replica::on(&url, Some(topic.clone()), "");
        let pods = Vec::from(replica.pods::<3>());
        let load = Load::start(
            topic,
            partitions,
            pods.iter().map(|pod| pod.client.clone()).collect(),
            seed,
        );
        let rig = Self {
            load,
            pods,
            replica,
            followers: None,
            proxy,
            postgres,
            cluster,
            partitions,
            rng: Rng::with_seed(seed),
        };
        until("every pod reads", || {
            rig.pods.iter().all(|pod| pod.metric("assigned_partitions") > 0.0)
        });
        rig
    }

    /// Injects the fault and ends it, but leaves a lost leader away. Returns how long it then takes until every pod reads its own writes again.
    pub fn survive(&mut self, fault: Fault) -> Duration {
        self.load.flow();
        self.inject(fault);
        let ended = Instant::now();
        self.wait_until_fresh();
        let recovery = ended.elapsed();
        self.load.expect_no_hole();
        self.mend_cluster();
        self.load.resume_kafka();
        self.load.end_rewind();
        self.load.assert_unbroken();
        for pod in self
            .pods
            .iter()
            .chain(self.followers.iter().flat_map(|followers| &followers.running))
        {
            pod.get("/healthz").having(200).unwrap();
            assert_eq!(pod.metric("audit_differences_total"), 0.0);
        }
        recovery
    }

    pub(super) fn wait_until_fresh(&self) {
        self.load.wait_until_fresh();
    }

    pub fn finish(mut self) {
        self.load.flow();
        self.load.finish();
        assert_eq!(self.replica.dead_letters(), [(); 0].map(|()| serde_json::Value::Null));
    }

    /// How long a fault lasts.
    pub(super) fn linger(&mut self) {
        sleep(Duration::from_millis(self.rng.u64(300..2500)));
    }

    fn relaunch(&mut self, victim: usize) {
        self.pods[victim].process.wait();
        self.pods[victim] = self.replica.launch_on(self.pods[victim].port);
    }

    fn admin(&self) -> Sql {
        Sql::connect(&self.postgres.url())
    }

    fn inject(&mut self, fault: Fault) {
        let victim = self.rng.usize(..self.pods.len());
        let schema = self.replica.schema.clone();
        match fault {
            Fault::PodKilled => {
                sleep(Duration::from_millis(self.rng.u64(..100)));
                self.pods[victim].process.signal(Signal::SIGKILL);
                self.relaunch(victim);
            }
            Fault::PodRestarted => {
                self.pods[victim].process.signal(Signal::SIGTERM);
                assert!(self.pods[victim].process.wait().success());
                self.relaunch(victim);
            }
            Fault::PodPaused => {
                self.pods[victim].process.signal(Signal::SIGSTOP);
                self.linger();
                self.pods[victim].process.signal(Signal::SIGCONT);
            }
            Fault::PodFrozenHoldingLocks => self.freeze_holding_locks(victim),
            Fault::PodComesAndGoes => {
                let mut guest = self.replica.pod();
                until("the guest reads", || guest.metric("assigned_partitions") > 0.0);
                guest.process.signal(Signal::SIGINT);
                assert!(guest.process.wait().success());
            }
            Fault::ActorPanics => {
                let actor = ACTORS[self.rng.usize(..ACTORS.len())];
                self.panic(victim, actor);
            }
            Fault::FollowerKilled => {
                self.followers.as_ref().unwrap().running[victim]
                    .process
                    .signal(Signal::SIGKILL);
                self.linger();
                let Followers { running, settings, .. } = self.followers.as_mut().unwrap();
                running[victim].process.wait();
                running[victim] = settings[victim].launch_on(running[victim].port);
            }
            Fault::UpstreamFrozen => {
                let all = self.pods.iter().chain(&self.followers.as_ref().unwrap().running);
                let upstreams = Vec::from_iter(all.filter(|server| server.metric("followers") > 0.0));
                let upstream = &self.rng.choice(upstreams).unwrap().process;
                upstream.signal(Signal::SIGSTOP);
                sleep(seconds(5));
                upstream.signal(Signal::SIGCONT);
            }
            Fault::BalancerMoves => self
                .followers
                .as_ref()
                .unwrap()
                .balancer
                .move_to(self.pods[victim].port),
            Fault::ConnectionsCut => {
                self.admin().run(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = 'cart-replica'",
                );
            }
            Fault::BackendKilled => {
                // The server recovers as from a crash, but keeps its start time.
                let admin = self.admin();
                send(admin.number("SELECT pg_backend_pid()") as u32, Signal::SIGKILL);
                until("the pods have lost their sessions", || {
                    Sql::try_connect(&self.postgres.url()).is_err() || admin.try_run("SELECT").is_err()
                });
            }
            Fault::PostgresCrashes => {
                self.postgres.run("pg_ctl", &["stop", "--mode=immediate"]).unwrap();
                self.linger();
                self.postgres.start().unwrap();
            }
            Fault::PostgresHangs => {
                self.proxy.go_silent_after(self.rng.i64(..20_000).max(0));
                self.linger();
                self.proxy.speak_again();
            }
            Fault::PostgresReadOnly => {
                let admin = self.admin();
                admin.run("SET default_transaction_read_only = off");
                for state in ["on", "off"] {
                    admin.run(&format!("ALTER SYSTEM SET default_transaction_read_only = {state}"));
                    admin.run("SELECT pg_reload_conf()");
                    if state == "on" {
                        self.linger();
                    }
                }
            }
            Fault::FailoverLosingCommits => {
                let standby = postgres::base_backup(&self.postgres);
                std::fs::write(standby.folder().join("data/standby.signal"), "").unwrap();
                standby.start().unwrap();
                // The pods meet it as a standby first.
                self.switch_to(standby);
                self.postgres.run("pg_ctl", &["promote", "--wait"]).unwrap();
            }
            Fault::RestoreInPlace => {
                let dump = self.dump();
                self.load.flow();
                self.load.begin_rewind();
                // Dropping may deadlock with the pods, and an operator would then try again.
                eventually(|| {
                    self.postgres.run(
                        "pg_restore",
                        &[
                            "--clean",
                            "--if-exists",
                            "--exit-on-error",
                            "--dbname",
                            &self.postgres.url(),
                            &dump,
                        ],
                    )
                });
            }
            Fault::RestoreIntoNewCluster => {
                let (dump, mut cluster) = (self.dump(), postgres::start("max_connections = 200"));
                Sql::connect(&cluster.url()).run(&format!("ALTER USER postgres PASSWORD '{}'", self.postgres.password));
                cluster.password = self.postgres.password.clone();
                cluster
                    .run("pg_restore", &["--exit-on-error", "--dbname", &cluster.url(), &dump])
                    .unwrap();
                self.switch_to(cluster);
            }
            Fault::SchemaDropped => {
                self.load.begin_rewind();
                eventually(|| self.admin().try_run(&format!("DROP SCHEMA {schema} CASCADE")));
            }
            Fault::TablesEmptied => {
                self.load.begin_rewind();
                let tables = self.admin().run(&format!(
                    "SELECT schemaname || '.' || tablename FROM pg_tables WHERE schemaname = '{schema}'"
                ));
                eventually(|| {
                    self.admin()
                        .try_run(&format!("TRUNCATE {} RESTART IDENTITY", tables.join(", ")))
                });
            }
            Fault::KafkaKilled => self.kill_kafka(),
            Fault::BrokerHangs => self.hang_broker(),
            Fault::LeaderKilled => self.kill_leader(),
            Fault::LeaderCutOff => self.cut_off_leader(),
            Fault::UncleanElection => self.elect_uncleanly(),
            Fault::PartitionReassigned => self.reassign_partition(),
            Fault::PartitionAdded => self.add_partition(),
            Fault::TransactionAborted => self.abort_transaction(),
            Fault::RecordsExpiredUnread => self.expire_unread(),
            Fault::ProducerGarbled => self.garble_producer(),
        }
    }

    pub fn panic(&mut self, victim: usize, actor: &str) {
        let (pod, series) = (&self.pods[victim], format!("actor_restarts_total{{actor=\"{actor}\"}}"));
        let before = pod.metric(&series);
        pod.sabotage(actor, "once");
        until("the actor restarts", || pod.metric(&series) > before);
    }

    /// Holds the victim's writer up just before it appends to the feed, freezes the pod there, and
    /// wakes it only when the others have got past its locks, its leases and its partitions.
    fn freeze_holding_locks(&mut self, victim: usize) {
        let (sql, pod) = (self.replica.sql(), &self.pods[victim]);
        let blocked = "SELECT count(DISTINCT pid) FROM pg_locks WHERE relation = 'feed'::regclass AND NOT granted";
        let others = || self.pods.iter().filter(|other| other.port != pod.port);
        eventually(|| {
            // With the other writers paused, whoever waits for the feed is the victim.
            let pauses: Vec<_> = others().map(|other| other.hang("writer")).collect();
            sql.run("BEGIN; LOCK feed IN SHARE MODE");
            let caught = (0..40).any(|_| sql.run("SELECT pg_sleep(0.05)").len() == 1 && sql.number(blocked) == 1);
            if caught {
                pod.process.signal(Signal::SIGSTOP);
            }
            sql.run("COMMIT");
            pauses
                .into_iter()
                .for_each(|pause| std::fs::remove_file(pause).unwrap());
            caught.then_some(()).ok_or("the victim did not write")
        });
        let frozen = Instant::now();
        others().for_each(|other| _ = other.fresh("/count/by-warehouse"));
        sleep(seconds(10).saturating_sub(frozen.elapsed()));
        pod.process.signal(Signal::SIGCONT);
    }

    /// Returns its path, which is beside the cluster and readable by the user of any other.
    fn dump(&self) -> String {
        let path = self.postgres.folder().join("dump").to_str().unwrap().to_owned();
        let schema = &self.replica.schema;
        self.postgres
            .run(
                "pg_dump",
                &[
                    "--format=custom",
                    "--schema",
                    schema,
                    "--file",
                    &path,
                    &self.postgres.url(),
                ],
            )
            .unwrap();
        path
    }

    /// Lets the old server take more commits first, which the new one then lacks.
    fn switch_to(&mut self, server: PrivatePostgres) {
        self.load.flow();
        self.load.begin_rewind();
        self.postgres.run("pg_ctl", &["stop", "--mode=immediate"]).unwrap();
        self.proxy.lead_to(server.port);
        self.postgres = server;
    }
}
