//! The three example services around a replica. `scripts/story` runs this for a person to watch.

use std::sync::Arc;

use actix_web::{App, HttpResponse, HttpServer, web};
use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::support::kafka::{Broker, Topic};
use crate::support::pod::{Client, Replica, Reply, example};
use crate::support::postgres::{self, Sql};
use crate::support::process::{Process, Signal};
use crate::support::{ROOT, eventually, port, until, until_eq};

fn say(words: &str) {
    println!("\n{words}");
    if let Ok(pause) = std::env::var("STORY_PAUSE") {
        std::thread::sleep(humantime::parse_duration(&pause).unwrap());
    }
}

/// Returns its URL, and what has been posted to it.
fn webhook() -> (String, Arc<Mutex<Vec<Value>>>) {
    let (listener, received) = (
        std::net::TcpListener::bind("127.0.0.1:0").unwrap(),
        Arc::new(Mutex::new(Vec::new())),
    );
    let (url, inbox) = (
        format!("http://{}/", listener.local_addr().unwrap()),
        web::Data::from(received.clone()),
    );
    let receive = async |inbox: web::Data<Mutex<Vec<Value>>>, body: web::Json<Value>| {
        inbox.lock().push(body.0);
        HttpResponse::Ok().finish()
    };
    std::thread::spawn(move || {
        let server = HttpServer::new(move || App::new().app_data(inbox.clone()).default_service(web::to(receive)));
        actix::System::new().block_on(async { server.workers(1).disable_signals().listen(listener)?.run().await })
    });
    (url, received)
}

#[test]
fn a_crowd_raises_the_price_and_when_it_falls_each_waiting_shopper_is_told_once() {
    let (server, mut broker) = (postgres::start(""), Broker::start(port(), &[]));
    let topic = Arc::new(Topic::new(&broker.address(), 3));
    let settings = std::fs::read_to_string(format!("{ROOT}/examples/replica.toml")).unwrap();
    let replica = Replica::on(&server.url(), Some(topic.clone()), &settings);
    let mut pod = replica.pod();
    let (cart, surge, (hook, received)) = (Client::at(port()), Client::at(port()), webhook());
    let listen = |service: &Client| format!("--listen=127.0.0.1:{}", service.port);
    let start_cart = || {
        let arguments = [&listen(&cart), "--brokers", &topic.brokers, "--topic", &topic.name];
        let process = Process::start(example("cart").args(arguments).env("POSTGRES_URL", server.url()));
        eventually(|| cart.get("/carts/none").having(404));
        process
    };
    let mut cart_process = start_cart();
    let (replica_url, surge_url) = (
        format!("--replica={}", pod.url("")),
        format!("--surge={}", surge.url("")),
    );
    let arguments = [
        &listen(&surge),
        &replica_url,
        "--couriers=riverside=2",
        "--every=100ms",
        "--max-staleness=3s",
    ];
    let _surge = Process::start(example("surge").args(arguments));
    let printing = Process::start(example("order-help").args([&replica_url, &surge_url]));
    let _posting = Process::start(example("order-help").args([&replica_url, &surge_url, "--webhook", &hook]));

    let prices = || eventually(|| surge.get("/prices").having(200)).json();
    let demand = || ["carts", "price_cents"].map(|part| prices()["warehouses"]["riverside"][part].as_u64().unwrap());
    let expect = |carts: u64, cents: u64| {
        until_eq(demand, [carts, cents]);
        println!("  surge: {carts} carts, and delivery costs {cents} cents");
    };
    let shop = |name: &str, seen: u64| {
        let items = json!([{"sku": "rye-bread", "quantity": 2, "price_cents": 249}]);
        let contents = json!({"user_id": name, "warehouse_id": "riverside", "delivery_cents": seen, "items": items});
        Reply::to(cart.request("PUT", &format!("/carts/{name}")).json(&contents))
            .having(200)
            .unwrap();
    };
    let check_out = |name: &String| {
        _ = Reply::to(cart.request("POST", &format!("/carts/{name}/checkout")))
            .having(200)
            .unwrap();
    };
    let told = || {
        let printed = printing
            .output()
            .lines()
            .filter_map(|line| serde_json::from_str(line).ok())
            .collect();
        [printed, received.lock().clone()].map(|notifications: Vec<Value>| {
            let mut told: Vec<_> = notifications
                .iter()
                .map(|told| {
                    format!(
                        "{} {}>{}",
                        told["user_id"].as_str().unwrap(),
                        told["was_cents"],
                        told["now_cents"]
                    )
                })
                .collect();
            told.sort();
            told.join(", ")
        })
    };

    say(&format!(
        "The riverside warehouse has two couriers and no shoppers. Watch it at {}",
        pod.url("/")
    ));
    expect(0, 199);
    say("A crowd of ten fills its carts, and the price rises.");
    let crowd: Vec<_> = (0..10).map(|number| format!("crowd-{number}")).collect();
    crowd.iter().for_each(|name| shop(name, 199));
    expect(10, 349);
    say("Two more shoppers see that price, and wait.");
    ["waiting-1", "waiting-2"].into_iter().for_each(|name| shop(name, 349));
    expect(12, 349);

    say("Kafka stops. The replica goes stale and says so, and surge holds its price.");
    broker.kill();
    until_eq(|| prices()["stale"].clone(), true);
    expect(12, 349);
    say("A third shopper waits. cart commits the change, and is killed before it can publish it.");
    shop("waiting-3", 349);
    cart_process.signal(Signal::SIGKILL);
    cart_process.wait();
    assert_eq!(
        Sql::connect(&server.url()).run("SELECT cart_id FROM cart.outbox"),
        ["waiting-3"]
    );
    say("Both come back, and nothing is lost.");
    broker.relaunch();
    broker.wait_until_listening();
    let _cart_process = start_cart();
    expect(13, 349);

    say("Six of the crowd check out. Seven carts would not have raised the price, but are too many to lower it.");
    crowd[..6].iter().for_each(check_out);
    expect(7, 349);
    assert_eq!(told(), ["", ""]);
    say("The rest check out. The price falls, and order-help tells those who waited.");
    crowd[6..].iter().for_each(check_out);
    expect(3, 199);
    let waiting = "waiting-1 349>199, waiting-2 349>199, waiting-3 349>199";
    until_eq(told, [waiting; 2]);
    println!("  order-help: {waiting}");

    say("The replica's pod is replaced. order-help gets a new snapshot, and tells only a newcomer with an old quote.");
    pod.process.signal(Signal::SIGKILL);
    pod.process.wait();
    pod = replica.launch_on(pod.port);
    shop("waiting-4", 499);
    until("the newcomer is told", || {
        told().iter().all(|told| told.contains("waiting-4"))
    });
    assert_eq!(told(), [(); 2].map(|()| format!("{waiting}, waiting-4 499>199")));
    assert_eq!(
        pod.fresh("/count/by-warehouse?warehouse_id=riverside").json()["sum"]["total_cents"],
        4 * 498
    );
    println!("  order-help: waiting-4 499>199");
}
