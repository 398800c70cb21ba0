//! Followers. `faults.rs` has them under load.

use cart_replica::metrics::FOLLOWER_ACTORS;
use cart_replica::time::Time;

use crate::harness::{as_of, assert_mentions, cart, hole, message, seconds, serve_with_wrong_clock, with};
use crate::support::kafka::Message;
use crate::support::pod::{Pod, Replica, Reply};
use crate::support::process::Signal;
use crate::support::proxy::Proxy;
use crate::support::{eventually, port, postgres, until, until_eq};

fn loads(follower: &Pod) -> f64 {
    follower.metric("refreshes_total{kind=\"full\"}")
}

#[test]
fn a_follower_of_a_follower_gives_the_pod_s_bytes_its_own_writes_and_its_holes() {
    let rules = "http.list_name = 'baskets'
        cache.window = '1h'
        events = { keep = ['items'], sum = ['total'] }
        indexes = { warehouse = 'warehouse_id', sku = ['warehouse_id', 'items.sku'] }";
    let replica = Replica::with_kafka(1, rules);
    let pod = replica.pod();
    let state = |id: usize| {
        with(
            cart(&id.to_string(), 1, "w1"),
            &format!(r#""total":{id}.50,"items":[{{"sku":{}}}]"#, id % 7),
        )
    };
    pod.post(Vec::from_iter((0..3000).map(state)).join("\n"));
    let first = Replica::following([pod.port], "").pod();
    let second = Replica::following([first.port], "").pod();

    for version in 1..=5 {
        replica.topic().publish([message("c1", version, "w2")]);
        let acknowledged = Time::system();
        let reply = second
            .get("/get/by-id?cart_id=c1&max_staleness=0s")
            .having(200)
            .unwrap();
        assert!(reply.json()["version"] == version && as_of(&reply) >= acknowledged);
    }
    for path in [
        "/get/by-warehouse?warehouse_id=w1",
        "/get/by-warehouse?warehouse_id=w1&total.gt=7&limit=9&fields=total",
        "/count/by-sku?warehouse_id=w1",
        "/get/by-id?cart_id=none",
        "/count/by-warehouse?within=61m",
        "/count/by-warehouse?phone.eq=1",
    ] {
        let [theirs, ours] = [&pod, &second].map(|server| server.fresh(path));
        assert!(
            ours.text() == theirs.text() && ours.header("etag") == theirs.header("etag"),
            "{path}"
        );
    }
    assert_mentions(
        &second.try_post(cart("c2", 1, "w1")).having(405).unwrap().text(),
        &["follower"],
    );
    assert!(second.get("/openapi.json").json()["paths"].get("/events").is_none());
    until("it audits itself", || second.metric("audited_carts_total") >= 3000.0);
    assert_eq!(
        (second.metric("audit_differences_total"), pod.metric("followers")),
        (0.0, 1.0)
    );

    replica.topic().publish((0..100).map(|_| Message::new("c1", "{}")));
    assert_mentions(&hole(&second, "/count/by-warehouse", "refused"), &["100"]);
    replica.run(&["holes", "accept"]).success();
    second.fresh("/count/by-warehouse");
}

#[test]
fn a_follower_moves_on_from_an_upstream_that_is_killed_frozen_or_cut_off_and_never_loads_again() {
    let replica = Replica::without_kafka("");
    let pods: [_; 4] = replica.pods();
    let follower = Replica::following(pods.iter().map(|pod| pod.port), "").pod();
    let mut left: Vec<&Pod> = pods.iter().collect();
    for version in 1..=3 {
        let upstream = eventually(|| left.iter().position(|pod| pod.metric("followers") == 1.0).ok_or("none"));
        let upstream = left.remove(upstream);
        match version {
            1 => upstream.process.signal(Signal::SIGKILL),
            2 => upstream.process.signal(Signal::SIGSTOP),
            _ => drop(upstream.hang("refresher")),
        }
        left[0].post(cart("c1", version, "w1"));
        assert_eq!(follower.carts_in("w1"), [format!("c1@{version}")]);
    }
    assert_eq!(loads(&follower), 1.0);
}

#[test]
fn a_follower_starts_before_its_upstream_and_while_postgres_is_down_and_then_follows_it_back_in_time() {
    let server = postgres::start("");
    let replica = Replica::on(&server.url(), None, "cache.max_staleness = '2s'");
    let pod_port = port();
    let following = Replica::following([pod_port], "");
    let early = following.launch();
    eventually(|| early.get("/healthz").having(200));
    assert_eq!(early.get("/count/by-anything").status, 503);
    eventually(|| {
        Some(early.get("/readyz").text())
            .filter(|text| text.contains("cannot be reached"))
            .ok_or("not yet")
    });
    let pod = replica.launch_on(pod_port);
    pod.wait_until_ready();
    pod.post(cart("c1", 1, "w1"));
    early.wait_until_ready();
    assert_eq!(early.carts_in("w1"), ["c1@1"]);
    assert!(early.process.output().contains(r#"working again actor="follower""#));

    replica.sql().run("DELETE FROM carts");
    server.run("pg_ctl", &["stop", "--mode=fast"]).unwrap();
    eventually(|| early.get("/count/by-warehouse").having(503));
    let late = following.pod();
    assert_mentions(
        &late.get("/count/by-warehouse").having(503).unwrap().text(),
        &["stale", "Upstream"],
    );
    assert_eq!(late.get("/count/by-warehouse?max_staleness=1h").status, 200);
    server.start().unwrap();
    assert!(early.carts_in("w1").is_empty() && late.carts_in("w1").is_empty());
}

#[test]
fn silence_is_stale_and_what_lay_in_a_buffer_is_as_old_as_it_is() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let proxy = Proxy::to(pod.port);
    let follower = Replica::following([proxy.port], "cache.max_staleness = '1s'").pod();
    follower.process.signal(Signal::SIGSTOP);
    let stopped = (Time::system(), proxy.bytes());
    until("frames wait for it", || proxy.bytes() > stopped.1 + 100);
    proxy.go_silent_after(0);
    until("they are old", || Time::system().since(stopped.0) > seconds(3));
    follower.process.signal(Signal::SIGCONT);
    for _ in 0..50 {
        assert_eq!(follower.get("/count/by-warehouse").status, 503);
    }
    proxy.speak_again();
    follower.fresh("/count/by-warehouse");
    assert_eq!(loads(&follower), 1.0);
}

#[test]
fn a_follower_takes_new_rules_from_its_upstream_with_no_restart() {
    let mut replica = Replica::without_kafka("");
    let old = replica.pod();
    old.post(with(cart("c1", 1, "w1"), r#""user":"u1""#));
    let balancer = Proxy::to(old.port);
    let follower = Replica::following([balancer.port], "").pod();
    assert_eq!(follower.carts_in("w1"), ["c1@1"]);
    assert_eq!(follower.get("/count/by-user").status, 404);

    let new = replica
        .configure("indexes = { user = 'user', warehouse = 'warehouse_id' }")
        .pod();
    balancer.move_to(new.port);
    let count = eventually(|| follower.get("/count/by-user?user=u1").having(200));
    assert_eq!(count.json()["count"], 1);
    new.post(cart("c2", 1, "w1"));
    assert_eq!(follower.carts_in("w1"), ["c1@1", "c2@1"]);
}

#[test]
fn a_follower_needs_a_read_token_survives_its_actors_panics_and_stops_cleanly() {
    let replica = Replica::without_kafka("auth = { read = ['reader'], write = ['writer'] }");
    let pod = replica.pod();
    assert_eq!([pod.get("/follow").status, pod.get("/follow/clock").status], [401; 2]);
    let wrong = Replica::following([pod.port], "upstream.token = 'writer'");
    let refused = wrong.launch();
    eventually(|| {
        Some(refused.get("/readyz").text())
            .filter(|text| text.contains("upstream.token"))
            .ok_or("not yet")
    });

    let mut follower = Replica::following([pod.port], "upstream.token = 'reader'").pod();
    for (version, actor) in (1..).zip(FOLLOWER_ACTORS) {
        follower.sabotage(actor, "once");
        until_eq(
            || follower.metric(&format!("actor_restarts_total{{actor=\"{actor}\"}}")),
            1.0,
        );
        let post = pod
            .request("POST", "/events")
            .bearer_auth("writer")
            .header("content-type", "application/json");
        Reply::to(post.body(cart("c1", version, "w1"))).having(202).unwrap();
        assert_eq!(follower.carts_in("w1"), [format!("c1@{version}")]);
    }
    follower.process.signal(Signal::SIGTERM);
    assert!(follower.process.wait().success());
}

#[test]
fn a_follower_s_own_clock_does_not_matter() {
    let replica = Replica::without_kafka("cache.window = '1h'");
    let pod = replica.pod();
    pod.post(cart("c1", 1, "w1"));
    for offset in ["+5h", "-5h"] {
        let following = Replica::following([pod.port], "");
        let (_follower, client) = serve_with_wrong_clock(&following, offset);
        assert_eq!(client.carts_in("w1"), ["c1@1"]);
    }
}

#[test]
fn settings_that_are_for_a_pod_are_refused_beside_an_upstream() {
    for setting in [
        "postgres.url = 'postgres://db'",
        "indexes.a = 'a'",
        "cache.window = '1h'",
        "upstream.token = ''",
    ] {
        let checked = Replica::following([1], setting).run(&["check"]);
        assert_eq!(checked.code, 2);
        assert_mentions(&checked.stderr, &[setting.split('.').next().unwrap()]);
    }
    assert_mentions(&Replica::following([1], "").run(&["check"]).success(), &["follower"]);
    assert_mentions(
        &Replica::following([1], "").run(&["export"]).stderr,
        &["a pod's settings"],
    );
}
