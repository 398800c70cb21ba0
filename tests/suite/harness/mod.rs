//! What several test files share: shorthands, and the rig that faults are injected into.

pub mod browser;
pub mod followers;
mod kafka_faults;
pub mod load;
mod readers;
mod record;
pub mod rig;
pub mod secrets;
pub mod serializers;
pub mod sse;
pub mod stub;

use std::io::Write;
use std::net::TcpStream;

use cart_replica::event::{Event, Rules};
use cart_replica::postgres::{self, Access, Database, Tx, store};
use cart_replica::time::Time;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::runtime::Handle;

pub use crate::model::{cart, cart_at, deleted, posted, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::{Client, Finished, Replica, Reply};
use crate::support::postgres::Sql;
use crate::support::process::Process;
use crate::support::{block_on, port};

pub fn message(id: &str, version: i64, warehouse: &str) -> Message {
    Message::new(id, cart(id, version, warehouse))
}

/// The product's own way into the replica's schema.
pub fn database(replica: &Replica) -> Database {
    block_on(async { replica.config().database(Access::Pod, Handle::current()).unwrap() })
}

/// The same, once its schema has been made.
pub fn opened_database(replica: &Replica) -> Database {
    let database = database(replica);
    block_on(database.decoder()).unwrap();
    database
}

/// Writes an event to the store under the default rules, with no pod.
pub async fn write(tx: &Tx, event: Event) -> postgres::Result<()> {
    store::write(tx, &Rules::default(), news(vec![event])).await.map(drop)
}

pub fn news(events: Vec<Event>) -> store::News {
    store::News {
        events,
        ..store::News::default()
    }
}

/// A connection that has sent a request, and read nothing.
pub fn ask_and_stall(pod: &Client, path: &str) -> TcpStream {
    let mut socket = TcpStream::connect(("127.0.0.1", pod.port)).unwrap();
    socket.set_read_timeout(Some(seconds(90))).unwrap();
    write!(socket, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    socket
}

/// For this process, and the pods that it starts from now on.
pub fn allow_many_files() {
    let (_, hard) = getrlimit(Resource::RLIMIT_NOFILE).unwrap();
    setrlimit(Resource::RLIMIT_NOFILE, hard, hard).unwrap();
}

pub fn parse_time(text: &str) -> Time {
    Time(text.parse::<jiff::Timestamp>().unwrap().as_nanosecond() as i64)
}

pub fn as_of(reply: &Reply) -> Time {
    parse_time(reply.header("replica-as-of"))
}

#[track_caller]
pub fn assert_mentions(text: &str, words: &[&str]) {
    assert!(
        words.iter().all(|word| text.contains(word)),
        "{text:.2000} should mention {words:?}"
    );
}

/// The detail of the 503 that a read must get, once the pod has all that was acknowledged.
#[track_caller]
pub fn hole(pod: &Client, path: &str, cause: &str) -> String {
    let reply = pod.settled(path).having(503).unwrap();
    assert_eq!(reply.header("replica-incomplete"), cause, "{}", reply.text());
    assert_eq!(reply.json()["type"], "incomplete");
    reply.json()["detail"].as_str().unwrap().to_owned()
}

/// The exit code and the lines of `check`, for these events.
pub fn check(replica: &Replica, input: &[u8]) -> (i32, Vec<String>) {
    let Finished { code, stdout, .. } = Finished::of(&mut replica.command(&["check", "-"]), input);
    (code, stdout.lines().map(str::to_owned).collect())
}

/// One member of a JSON object, untouched.
pub fn member(object: &str, name: &str) -> String {
    serde_json::from_str::<std::collections::BTreeMap<String, &serde_json::value::RawValue>>(object).unwrap()[name]
        .get()
        .to_owned()
}

/// Serves with a wall clock that is off by `offset`, such as "+5h".
pub fn serve_with_wrong_clock(replica: &Replica, offset: &str) -> (Process, Client) {
    let mut folders = std::fs::read_dir("/usr/lib")
        .unwrap()
        .map(|folder| folder.unwrap().path());
    let library =
        folders.find_map(|folder| Some(folder.join("faketime/libfaketimeMT.so.1")).filter(|path| path.exists()));
    let client = Client::at(port());
    let mut command = replica.command(&["serve"]);
    command
        .env("CART_REPLICA_HTTP__LISTEN", format!("127.0.0.1:{}", client.port))
        .env("LD_PRELOAD", library.expect("libfaketime is missing"))
        .env("FAKETIME", offset)
        .env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    (Process::start(&mut command), client)
}

/// Has Postgres reject the rows of `carts` for which the condition holds.
pub fn reject_where(sql: &Sql, condition: &str) {
    sql.run(&format!(
        "CREATE FUNCTION reject() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'not this one'; END $$;
         CREATE TRIGGER reject BEFORE INSERT ON carts FOR EACH ROW WHEN ({condition}) EXECUTE FUNCTION reject()"
    ));
}
