//! PostgreSQL servers, and SQL from outside the product.

use std::io::Write;
use std::sync::LazyLock;

use cart_replica::demo::PrivatePostgres;
use tokio_postgres::{Client, NoTls, SimpleQueryMessage};

use super::{block_on, port};

/// The server for tests that leave it intact. Each has its own schema.
pub fn shared_url() -> String {
    static SERVER: LazyLock<PrivatePostgres> = LazyLock::new(|| start("max_connections = 300"));
    std::env::var("POSTGRES_URL").unwrap_or_else(|_| SERVER.url())
}

pub fn start(settings: &str) -> PrivatePostgres {
    let server = PrivatePostgres::create(port()).unwrap();
    configure(&server, settings);
    server.start().unwrap();
    server
}

/// A copy of a running server's files, on another port. It has not been started.
pub fn base_backup(original: &PrivatePostgres) -> PrivatePostgres {
    let mut copy = PrivatePostgres::create(port()).unwrap();
    copy.password = original.password.clone();
    std::fs::remove_dir_all(copy.folder().join("data")).unwrap();
    let arguments = [
        "--pgdata=data",
        "--checkpoint=fast",
        "--no-sync",
        "--dbname",
        &original.url(),
    ];
    copy.run("pg_basebackup", &arguments).unwrap();
    copy
}

pub fn configure(server: &PrivatePostgres, settings: &str) {
    let file = std::fs::File::options()
        .append(true)
        .open(server.folder().join("data/postgresql.conf"));
    writeln!(file.unwrap(), "{settings}").unwrap();
}

/// For reaching the server through whatever listens on `port`.
pub fn url_on(server: &PrivatePostgres, port: u16) -> String {
    server
        .url()
        .replace(&format!(":{}/", server.port), &format!(":{port}/"))
}

pub async fn client(url: &str) -> Result<Client, tokio_postgres::Error> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

pub struct Sql(Client);

impl Sql {
    pub fn try_connect(url: &str) -> Result<Self, tokio_postgres::Error> {
        block_on(client(url)).map(Self)
    }

    pub fn connect(url: &str) -> Self {
        super::eventually(|| Self::try_connect(url))
    }

    /// The first column of each row.
    pub fn try_run(&self, sql: &str) -> Result<Vec<String>, tokio_postgres::Error> {
        let first = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row.get(0).unwrap_or("").to_owned()),
            _ => None,
        };
        Ok(block_on(self.0.simple_query(sql))?
            .into_iter()
            .filter_map(first)
            .collect())
    }

    #[track_caller]
    pub fn run(&self, sql: &str) -> Vec<String> {
        self.try_run(sql).unwrap()
    }

    #[track_caller]
    pub fn number(&self, sql: &str) -> i64 {
        self.run(sql)[0].parse().unwrap()
    }
}
