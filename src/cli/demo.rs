//! `demo`: a private Postgres, an in-process broker, simulated shoppers and a pod.

use std::future::pending;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use super::logging::start_logging;
use crate::config::Config;
use crate::demo::{PrivatePostgres, Shoppers};
use crate::kafka::LocalBroker;
use crate::pod;
use crate::pod::follower::Following;
use crate::runtime::{self, Signals};
use crate::time::Time;

const TICK: Duration = Duration::from_millis(50);

pub async fn run(listen: SocketAddr, follower: Option<SocketAddr>) -> anyhow::Result<()> {
    let signals = Signals::catch()?;
    eprintln!("Starting a private Postgres, a Kafka broker and some shoppers…");
    let postgres = PrivatePostgres::create(TcpListener::bind("127.0.0.1:0")?.local_addr()?.port())?;
    postgres.start()?;
    let broker = LocalBroker::start("carts", 4)?;
    let settings = format!(
        r#"http.listen = "{listen}"
           auth.open = [{}]
           postgres.url = "{}"
           kafka = {{ brokers = "{}", start = "earliest" }}
           events = {{ keep = ["user_id", "status", "items.title"], sum = ["total", "items.quantity"], filter.status = ["active"] }}
           indexes = {{ warehouse = "warehouse_id", sku = ["warehouse_id", "items.sku"] }}
           log.level = "warn""#,
        open_roles(listen),
        postgres.url(),
        broker.address(),
    );
    let config = Config::parse(&settings, [])?;
    start_logging(&config.log);

    let mut shoppers = Shoppers::default();
    shoppers
        .arrive(Time::system())
        .try_for_each(|(id, event)| broker.publish(&id, &event))?;
    runtime::keep_releasing_memory();
    let pod = pod::start(config)?;
    let follower = follower.map(|listen| follower_of(pod.address, listen)).transpose()?;
    let follower_address = follower.as_ref().map(|follower| follower.address);
    let follow = async {
        match follower {
            // It ends with the pod.
            Some(follower) => follower.run(pending()).await,
            None => pending().await,
        }
    };
    let readiness = pod.readiness.clone();
    let address = pod.address;
    let shop = async {
        let mut announced = false;
        loop {
            shoppers
                .act(Time::system(), TICK)
                .into_iter()
                .try_for_each(|(id, event)| broker.publish(&id, &event))?;
            if readiness.is_ready() && !announced {
                announced = true;
                announce(address, follower_address);
            }
            tokio::time::sleep(TICK).await;
        }
    };
    tokio::select! {
           stopped = pod.run(signals) => stopped,
           failed = shop => failed,
    failed = follow => failed,
       }
}

/// Anyone may read on an address that is not loopback.
fn open_roles(listen: SocketAddr) -> &'static str {
    if listen.ip().is_loopback() { "" } else { r#""read""# }
}

fn follower_of(pod: SocketAddr, listen: SocketAddr) -> anyhow::Result<Following> {
    let open = open_roles(listen);
    let settings = format!("http.listen = '{listen}'\nauth.open = [{open}]\nupstream.url = 'http://{pod}'");
    let config = Config::parse(&settings, [])?;
    let link = config.upstream.clone().expect("the settings have one").link;
    Following::listen(config, link)
}

fn announce(address: SocketAddr, follower: Option<SocketAddr>) {
    if let Some(follower) = follower {
        println!("\nA follower gives the same answers at http://{follower}/, and never asks Postgres or Kafka.");
    }
    println!(
        "
Open http://{address}/ to watch it work, or ask it yourself:

  curl 'http://{address}/get/by-warehouse?warehouse_id=riverside'
  curl 'http://{address}/count/by-warehouse'
  curl 'http://{address}/count/by-sku?warehouse_id=riverside&items_sku=milk'
  curl 'http://{address}/count/by-warehouse?total.gt=10&idle=5s'
  curl -N 'http://{address}/watch/by-warehouse?warehouse_id=riverside'

Ctrl-C stops everything."
    );
}
