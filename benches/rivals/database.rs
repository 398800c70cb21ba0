//! A Postgres server, and what it spends.

use cart_replica::demo::PrivatePostgres;

use crate::machine::cpu_seconds;
use crate::support::postgres::{self, Sql};

pub struct Database(pub PrivatePostgres);

impl Database {
    /// `fsync` and `synchronous_commit` stay on.
    pub fn start() -> Self {
        Self(postgres::start(
            "shared_buffers = 1GB\nmax_wal_size = 16GB\nmax_connections = 200",
        ))
    }

    pub fn url(&self) -> String {
        self.0.url()
    }

    pub fn sql(&self) -> Sql {
        Sql::connect(&self.url())
    }

    pub fn postmaster(&self) -> u32 {
        let lock_file = std::fs::read_to_string(self.0.folder().join("data/postmaster.pid")).unwrap();
        lock_file.lines().next().unwrap().parse().unwrap()
    }

    /// In seconds, of all its processes.
    pub fn cpu(&self) -> f64 {
        cpu_seconds(self.postmaster())
    }

    /// So that no run pays for the writes of the one before.
    pub fn settle(&self) {
        self.sql().run("CHECKPOINT");
    }
}
