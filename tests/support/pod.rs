//! A replica's settings, its pods as real processes, and a client for them.

use std::collections::BTreeMap;
use std::io::{Seek, Write};
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use cart_replica::config::Config;
use reqwest::blocking::RequestBuilder;
use reqwest::header::HeaderMap;
use serde_json::Value;
use tempfile::TempDir;

use super::kafka::{Topic, shared_brokers};
use super::postgres::{Sql, shared_url};
use super::process::Process;
use super::{eventually, port, unique_name, until};

pub const BINARY: &str = env!("CARGO_BIN_EXE_cart-replica");

/// Release 0.1.0, once `build_released` in scripts/lib.sh has built it.
pub fn released_binary() -> PathBuf {
    let path = Path::new(super::ROOT).join("target/released/bin/cart-replica");
    assert!(path.exists(), "{} has not been built", path.display());
    path
}

/// One of the programs in examples/, which `cargo test` builds beside the binary.
pub fn example(name: &str) -> Command {
    Command::new(Path::new(BINARY).with_file_name("examples").join(name))
}

pub struct Replica {
    pub schema: String,
    pub topic: Option<Arc<Topic>>,
    /// For processes started from now on.
    pub binary: PathBuf,
    /// The most memory that they may map for writing. Asking for more fails, which aborts a pod.
    pub memory_cap: Option<u64>,
    url: String,
    environment: BTreeMap<String, String>,
    folder: TempDir,
}

impl Replica {
    /// `settings` is TOML for all but the addresses of Postgres and Kafka.
    pub fn on(url: &str, topic: Option<Arc<Topic>>, settings: &str) -> Self {
        let (schema, folder) = (unique_name(), TempDir::new().unwrap());
        let mut replica = Self {
            schema: schema.clone(),
            topic: topic.clone(),
            binary: std::env::var_os("POD_BINARY").map_or(BINARY.into(), PathBuf::from),
            memory_cap: None,
            url: url.to_owned(),
            environment: BTreeMap::new(),
            folder,
        };
        replica
            .configure(settings)
            .set("POSTGRES__URL", url)
            .set("POSTGRES__SCHEMA", &schema);
        if let Some(topic) = topic {
            replica
                .set("KAFKA__BROKERS", &topic.brokers)
                .set("KAFKA__TOPIC", &topic.name);
        }
        replica
    }

    /// The settings of followers of these ports.
    pub fn following(ports: impl IntoIterator<Item = u16>, settings: &str) -> Self {
        let mut replica = Self::on("", None, settings);
        let urls = Vec::from_iter(ports.into_iter().map(|port| format!("http://127.0.0.1:{port}")));
        replica.environment.clear();
        replica.set("UPSTREAM__URL", &urls.join(","));
        replica
    }

    pub fn without_kafka(settings: &str) -> Self {
        Self::on(&shared_url(), None, settings)
    }

    pub fn with_kafka(partitions: i32, settings: &str) -> Self {
        Self::on(
            &shared_url(),
            Some(Topic::new(&shared_brokers(), partitions).into()),
            settings,
        )
    }

    /// Replaces the settings file, for processes started from now on.
    pub fn configure(&mut self, settings: &str) -> &mut Self {
        std::fs::write(self.folder.path().join("settings.toml"), settings).unwrap();
        self
    }

    /// Sets `CART_REPLICA_{name}` for processes started from now on.
    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.environment
            .insert(format!("CART_REPLICA_{name}"), value.to_owned());
        self
    }

    pub fn unset(&mut self, name: &str) -> &mut Self {
        self.environment.remove(&format!("CART_REPLICA_{name}"));
        self
    }

    pub fn topic(&self) -> &Topic {
        self.topic.as_ref().unwrap()
    }

    pub fn config(&self) -> Config {
        Config::parse(
            &std::fs::read_to_string(self.folder.path().join("settings.toml")).unwrap(),
            self.environment.clone(),
        )
        .unwrap()
    }

    /// A session in the replica's schema.
    pub fn sql(&self) -> Sql {
        let sql = Sql::connect(&self.url);
        sql.run(&format!("SET search_path = {}", self.schema));
        sql
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        if let Some(cap) = self.memory_cap {
            command = Command::new("prlimit");
            command.arg(format!("--data={cap}")).arg(&self.binary);
        }
        command
            .args(arguments)
            .arg("--config")
            .arg(self.folder.path().join("settings.toml"))
            .envs(&self.environment);
        command
    }

    pub fn run(&self, arguments: &[&str]) -> Finished {
        Finished::of(&mut self.command(arguments), b"")
    }

    pub fn dead_letters(&self) -> Vec<Value> {
        self.run(&["dead-letters", "list"]).lines()
    }

    pub fn launch_on(&self, port: u16) -> Pod {
        self.launch_with(port, TempDir::new().unwrap())
    }

    /// A pod in which this actor hangs from the start.
    pub fn launch_hanging(&self, actor: &str) -> Pod {
        let sabotage = TempDir::new().unwrap();
        std::fs::write(sabotage.path().join(actor).with_extension("hang"), "").unwrap();
        self.launch_with(port(), sabotage)
    }

    fn launch_with(&self, port: u16, sabotage: TempDir) -> Pod {
        let mut command = self.command(&["serve"]);
        command
            .env("CART_REPLICA_HTTP__LISTEN", format!("127.0.0.1:{port}"))
            .env("CART_REPLICA_SABOTAGE", sabotage.path());
        Pod {
            process: Process::start(&mut command),
            client: Client::at(port),
            sabotage,
        }
    }

    /// A pod that may not be listening yet.
    pub fn launch(&self) -> Pod {
        self.launch_on(port())
    }

    /// Pods that start together, and are ready.
    pub fn pods<const N: usize>(&self) -> [Pod; N] {
        let pods = std::array::from_fn(|_| self.launch());
        pods.iter().for_each(|pod: &Pod| pod.wait_until_ready());
        pods
    }

    pub fn pod(&self) -> Pod {
        let [pod] = self.pods();
        pod
    }
}

impl Drop for Replica {
    fn drop(&mut self) {
        _ = Sql::try_connect(&self.url)
            .and_then(|sql| sql.try_run(&format!("SET lock_timeout = '1s'; DROP SCHEMA {} CASCADE", self.schema)));
    }
}

/// A command that has run to its end.
#[derive(Debug)]
pub struct Finished {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Finished {
    pub fn of(command: &mut Command, input: &[u8]) -> Self {
        let mut stdin = tempfile::tempfile().unwrap();
        stdin.write_all(input).and_then(|()| stdin.rewind()).unwrap();
        let output = command
            .stdin(stdin)
            .output()
            .unwrap_or_else(|error| panic!("cannot run {command:?}: {error}"));
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self {
            code: output.status.code().unwrap_or(-1),
            stdout: text(output.stdout),
            stderr: text(output.stderr),
        }
    }

    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!(self.code, 0, "{}{}", self.stdout, self.stderr);
        self.stdout
    }

    #[track_caller]
    pub fn json(self) -> Value {
        serde_json::from_str(&self.success()).unwrap()
    }

    #[track_caller]
    pub fn lines(self) -> Vec<Value> {
        self.success()
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }
}

pub struct Pod {
    pub process: Process,
    pub client: Client,
    sabotage: TempDir,
}

impl Deref for Pod {
    type Target = Client;

    fn deref(&self) -> &Client {
        &self.client
    }
}

impl Pod {
    /// The file that makes an actor panic `once`, panic `always`, or `hang`.
    pub fn sabotage(&self, actor: &str, how: &str) -> PathBuf {
        let file = self.sabotage.path().join(actor).with_extension(how);
        std::fs::write(&file, "").unwrap();
        file
    }

    /// Returns once the actor hangs, with the file to remove for it to go on.
    pub fn hang(&self, actor: &str) -> PathBuf {
        let file = self.sabotage(actor, "hang");
        until("the actor hangs", || file.metadata().unwrap().len() > 0);
        file
    }
}

#[derive(Clone)]
pub struct Client {
    pub port: u16,
    http: reqwest::blocking::Client,
}

/// Its status is 0 if no answer came.
#[derive(Debug, Default)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn to(request: RequestBuilder) -> Self {
        let reply = request.send().and_then(|response| {
            Ok(Self {
                status: response.status().as_u16(),
                headers: response.headers().clone(),
                body: response.bytes()?.into(),
            })
        });
        reply.unwrap_or_else(|error| Self {
            body: format!("{error:?}").into(),
            ..Self::default()
        })
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.body).unwrap_or_else(|_| panic!("{} {}", self.status, self.text()))
    }

    pub fn header(&self, name: &str) -> &str {
        self.headers.get(name).map_or("", |value| value.to_str().unwrap())
    }

    pub fn having(self, status: u16) -> Result<Self, String> {
        if self.status == status {
            Ok(self)
        } else {
            Err(format!("{} {}", self.status, self.text()))
        }
    }
}

impl Client {
    pub fn at(port: u16) -> Self {
        static HTTP: LazyLock<reqwest::blocking::Client> = LazyLock::new(|| {
            reqwest::blocking::Client::builder()
                .no_proxy()
                .timeout(Duration::from_secs(60))
                .build()
                .unwrap()
        });
        Self {
            port,
            http: HTTP.clone(),
        }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://127.0.0.1:{}{path}", self.port)
    }

    pub fn request(&self, method: &str, path: &str) -> RequestBuilder {
        self.http.request(method.parse().unwrap(), self.url(path))
    }

    pub fn get(&self, path: &str) -> Reply {
        Reply::to(self.request("GET", path))
    }

    pub fn try_post(&self, events: impl Into<Vec<u8>>) -> Reply {
        Reply::to(
            self.request("POST", "/events")
                .header("content-type", "application/x-ndjson")
                .body(events.into()),
        )
    }

    #[track_caller]
    pub fn post(&self, events: impl Into<Vec<u8>>) {
        self.try_post(events).having(202).unwrap();
    }

    /// The first answer that reflects everything acknowledged before this call.
    #[track_caller]
    pub fn fresh(&self, path: &str) -> Reply {
        self.first_at_0s(path, |reply| reply.status != 503)
    }

    /// The same, or a 503 for a hole.
    #[track_caller]
    pub fn settled(&self, path: &str) -> Reply {
        self.first_at_0s(path, |reply| {
            reply.status != 503 || reply.json()["type"] == "incomplete"
        })
    }

    #[track_caller]
    fn first_at_0s(&self, path: &str, will_do: impl Fn(&Reply) -> bool) -> Reply {
        let path = format!("{path}{}max_staleness=0s", if path.contains('?') { '&' } else { '?' });
        eventually(|| match self.get(&path) {
            reply if reply.status != 0 && will_do(&reply) => Ok(reply),
            reply => Err(format!("{} {}", reply.text(), self.get("/status.json").text())),
        })
    }

    /// The ids of a warehouse's carts, each with its version: `c1@7`.
    #[track_caller]
    pub fn carts_in(&self, warehouse: &str) -> Vec<String> {
        let answer = self
            .fresh(&format!("/get/by-warehouse?warehouse_id={warehouse}"))
            .json();
        answer["carts"]
            .as_array()
            .unwrap()
            .iter()
            .map(|cart| format!("{}@{}", cart["cart_id"].as_str().unwrap(), cart["version"]))
            .collect()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        eventually(|| self.get("/readyz").having(200));
    }

    /// `series` is written as in the exposition, without the prefix.
    #[track_caller]
    pub fn metric(&self, series: &str) -> f64 {
        let (text, start) = (
            eventually(|| self.get("/metrics").having(200)).text(),
            format!("cart_replica_{series} "),
        );
        text.lines()
            .find_map(|line| line.strip_prefix(&start))
            .unwrap_or_else(|| panic!("no {series}"))
            .parse()
            .unwrap()
    }
}
