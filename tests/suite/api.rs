//! The shape of answers, their headers, and errors.

use std::io::Read;

use cart_replica::time::Time;

use crate::harness::{as_of, assert_mentions, cart, cart_at, seconds, with};
use crate::support::pod::{Replica, Reply};

const W1: &str = "/get/by-warehouse?warehouse_id=w1";

#[test]
fn counts_and_sums_come_for_one_warehouse_or_all_and_within_narrows_them() {
    let replica = Replica::without_kafka("events.sum = ['total']");
    let pod = replica.pod();
    let state = |id, warehouse, minutes: u64, total| {
        with(
            cart_at(id, 1, warehouse, Time::system() - seconds(60 * minutes)),
            &format!(r#""total":{total}"#),
        )
    };
    let nowhere = cart("e", 1, "w1").replace(r#""w1""#, "null");
    pod.post(
        [
            state("b", "w1", 0, "12.50"),
            state("a", "w1", 30, "\"18.9\""),
            state("c", "W2", 30, "1"),
            cart("d", 1, "w1"),
            nowhere,
        ]
        .join("\n"),
    );

    assert_eq!(pod.carts_in("w1"), ["a@1", "b@1", "d@1"]);
    let w1 = r#"{"warehouse_id":"w1","count":3,"sum":{"total":31.40}}"#;
    assert_eq!(pod.get("/count/by-warehouse?warehouse_id=w1").text(), w1);
    assert_eq!(
        pod.get("/count/by-warehouse").text(),
        format!(r#"{{"groups":[{{"warehouse_id":"W2","count":1,"sum":{{"total":1}}}},{w1}]}}"#)
    );
    assert_eq!(
        pod.get("/count/by-warehouse?within=15m").text(),
        r#"{"groups":[{"warehouse_id":"w1","count":2,"sum":{"total":12.50}}]}"#
    );
    assert_eq!(pod.get(&format!("{W1}&within=15m")).json()["count"], 2);
    assert_eq!(
        ["a&within=15m", "a&within=2h", "e"].map(|query| pod.get(&format!("/get/by-id?cart_id={query}")).status),
        [404, 200, 200]
    );
    assert_eq!(
        pod.get("/get/by-warehouse?warehouse_id=%22").text(),
        r#"{"warehouse_id":"\"","count":0,"carts":[]}"#
    );
    assert_eq!(
        pod.get("/count/by-warehouse?warehouse_id=w9").text(),
        r#"{"warehouse_id":"w9","count":0,"sum":{"total":0}}"#
    );
}

#[test]
fn pods_agree_on_etags_and_an_unchanged_answer_is_a_304() {
    let replica = Replica::without_kafka("");
    let first = replica.pod();
    for (id, version) in [("c2", 1), ("c1", 1), ("c2", 2)] {
        first.post(cart(id, version, "w1"));
    }
    first.fresh(W1);
    let second = replica.pod();
    for (round, path) in (0..).zip([W1, "/count/by-warehouse", "/get/by-id?cart_id=c1"]) {
        let etag = first.fresh(path).header("etag").to_owned();
        assert_eq!(second.fresh(path).header("etag"), etag);
        let conditional = || {
            Reply::to(
                second
                    .request("GET", path)
                    .header("if-none-match", format!("\"other\", {etag}")),
            )
        };
        let unchanged = conditional().having(304).unwrap();
        assert!(unchanged.body.is_empty() && unchanged.header("etag") == etag && as_of(&unchanged) <= Time::system());

        first.post([cart("c1", 2 + round, "w1"), cart(&format!("new{round}"), 1, "w1")].join("\n"));
        second.fresh(path);
        conditional().having(200).unwrap();
    }
}

#[test]
fn answers_come_in_the_encoding_that_the_client_prefers() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    pod.post(Vec::from_iter((0..3000).map(|id| cart(&id.to_string(), 1, "w1"))).join("\n"));
    let offers = [
        ("gzip", "gzip"),
        ("zstd", "zstd"),
        ("gzip;q=1, zstd;q=0.5", "gzip"),
        ("br", ""),
        ("gzip;q=0", ""),
        ("gzip, deflate, br, zstd", "zstd"),
    ];
    for (path, (offer, chosen)) in [W1, "/count/by-warehouse", "/get/by-id?cart_id=1"]
        .into_iter()
        .flat_map(|path| offers.map(|offer| (path, offer)))
    {
        let (plain, reply) = (
            pod.fresh(path),
            Reply::to(pod.request("GET", path).header("accept-encoding", offer)),
        );
        assert_eq!(
            [
                reply.header("content-encoding"),
                reply.header("vary"),
                reply.header("etag")
            ],
            [chosen, "accept-encoding", plain.header("etag")]
        );
        let mut body = Vec::new();
        match chosen {
            "gzip" => {
                _ = flate2::read::GzDecoder::new(&reply.body[..])
                    .read_to_end(&mut body)
                    .unwrap();
            }
            "zstd" => body = zstd::decode_all(&reply.body[..]).unwrap(),
            _ => body = reply.body,
        }
        assert_eq!(body, plain.body);
    }
    assert_eq!(pod.metric(r#"answer_cache_requests_total{result="miss"}"#), 2.0);
}

#[test]
fn errors_are_problems_that_name_their_cause() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let cases = [
        ("GET", "/get/by-warehouse", 400, "`warehouse_id` is missing"),
        ("GET", "/get/by-warehouse?warehouse_id=", 400, "`warehouse_id` is empty"),
        (
            "GET",
            "/count/by-warehouse?warehouse_id",
            400,
            "`warehouse_id` is empty",
        ),
        ("GET", "/count/by-warehouse?warehouse=w1", 400, "`warehouse` is unknown"),
        ("GET", "/count/by-warehouse?warehouse_id=a&warehouse_id=b", 400, "twice"),
        ("GET", "/count/by-warehouse?warehouse_id=%ff", 400, "UTF-8"),
        (
            "GET",
            "/count/by-warehouse?within=3h",
            400,
            "wider than the cache's window of 2h",
        ),
        ("GET", "/count/by-warehouse?within=15", 400, "`within`"),
        ("GET", "/count/by-warehouse?max_staleness=", 400, "`max_staleness`"),
        (
            "GET",
            "/readyz?max_staleness=18446744073709551615s+1000ms",
            400,
            "`max_staleness`",
        ),
        ("GET", "/watch/by-warehouse?limit=1", 400, "`limit` is unknown"),
        ("GET", "/get/by-id?cart_id=c1", 404, "id"),
        ("GET", "/get/by-zone", 404, "route"),
        ("GET", "/events", 405, "POST"),
        ("DELETE", "/get/by-id?cart_id=c1", 405, "GET"),
        ("POST", "/events", 415, "application/json"),
    ];
    for (method, path, status, cause) in cases {
        let reply = Reply::to(pod.request(method, path)).having(status).unwrap();
        assert_eq!(
            (reply.header("content-type"), &reply.json()["status"]),
            ("application/problem+json", &status.into())
        );
        assert_mentions(reply.json()["detail"].as_str().unwrap(), &[cause]);
    }
    assert_eq!([pod.try_post("").status, pod.try_post("[]").status], [400, 202]);
}

#[test]
fn no_answer_lets_a_proxy_serve_it_again_without_asking() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    let cases = [
        (W1, 200, "no-cache"),
        ("/get/by-id?cart_id=c1", 404, "no-store"),
        ("/get/by-zone", 404, "no-store"),
        ("/events", 405, "no-store"),
        ("/watch/by-warehouse", 200, "no-store"),
        ("/healthz", 200, "no-store"),
        ("/readyz", 200, "no-store"),
        ("/metrics", 200, "no-store"),
        ("/status.json", 200, "no-store"),
    ];
    for (path, status, rule) in cases {
        let response = pod.request("GET", path).send().unwrap();
        let sent = response.headers().get("cache-control");
        assert_eq!(response.status(), status, "{path}");
        assert_eq!(sent.map(|rule| rule.to_str().unwrap()), Some(rule), "{path}");
    }
}

#[test]
fn the_openapi_document_has_the_configured_routes_and_no_others() {
    let replica = Replica::without_kafka("indexes = { zone = 'position.zone', store = 'store' }");
    let document = replica.pod().get("/openapi.json").json();
    let checked = replica.run(&["check"]).success();
    let routes = checked.lines().map(|line| line.split([' ', '?', '[']).nth(1).unwrap());
    assert!(routes.eq(document["paths"].as_object().unwrap().keys()));
    assert_eq!(
        document["paths"]["/get/by-zone"]["get"]["parameters"][0]["name"],
        "position_zone"
    );
}
