//! Tokens, and what a pod without any allows.

use crate::harness::cart;
use crate::support::pod::{Pod, Replica, Reply};

const READS: [&str; 4] = [
    "/get/by-warehouse?warehouse_id=w1",
    "/get/by-id?cart_id=c1",
    "/count/by-warehouse",
    "/status.json",
];

fn status(pod: &Pod, path: &str, header: (&str, &str)) -> u16 {
    let request = match path {
        "/events" => pod
            .request("POST", path)
            .header("content-type", "application/json")
            .body(cart("c1", 1, "w1")),
        _ => pod.request("GET", path),
    };
    request.header(header.0, header.1).send().unwrap().status().as_u16()
}

#[test]
fn without_auth_a_pod_serves_only_requests_that_name_a_loopback_host() {
    let replica = Replica::without_kafka("");
    let pod = replica.pod();
    for (host, wanted) in [
        ("localhost:1", 200),
        ("127.0.0.2", 200),
        ("[::1]:80", 200),
        ("[::1]", 200),
        ("shop.example", 403),
        ("localhost.example", 403),
    ] {
        assert_eq!(status(&pod, "/count/by-warehouse", ("host", host)), wanted, "{host}");
    }
    assert_eq!(status(&pod, "/events", ("host", "shop.example")), 403);
    assert_eq!(
        Reply::to(
            pod.request("POST", "/events")
                .header("content-type", "text/plain")
                .body(cart("c1", 1, "w1"))
        )
        .status,
        415
    );
}

#[test]
fn each_role_takes_any_of_its_tokens_and_no_other() {
    let replica =
        Replica::without_kafka("auth = { read = ['r-OLD', 'r-NEW'], write = ['w-ONE'] }\nlog.level = 'debug'");
    let pod = replica.pod();
    let with_token = |path, token: &str| status(&pod, path, ("authorization", token));
    assert_eq!(
        ["Bearer w-ONE", "Bearer r-NEW", "Bearer w-ON", ""].map(|token| with_token("/events", token)),
        [202, 403, 401, 401]
    );
    assert_eq!(
        with_token("/get/by-id?cart_id=c1&max_staleness=0s", "Bearer r-OLD"),
        200
    );
    for path in READS.into_iter().chain(["/watch/by-warehouse", "/openapi.json"]) {
        let tokens = [
            "Bearer r-OLD",
            "bearer r-NEW",
            "Bearer w-ONE",
            "Bearer r-NEWER",
            "Basic r-OLD",
            "Bearer ",
        ];
        assert_eq!(
            tokens.map(|token| with_token(path, token)),
            [200, 200, 403, 401, 401, 401],
            "{path}"
        );
    }
    assert_eq!(pod.get(READS[0]).header("www-authenticate"), "Bearer");
    for path in ["/healthz", "/readyz", "/metrics", "/"] {
        assert_eq!(status(&pod, path, ("host", "shop.example")), 200);
    }
    assert!(
        ["r-OLD", "r-NEW", "w-ONE", "postgres://"]
            .iter()
            .all(|secret| !pod.process.output().contains(secret))
    );
}

#[test]
fn an_open_role_needs_no_token_and_leaves_the_other_closed() {
    let replica = Replica::without_kafka("auth.open = ['read']");
    let pod = replica.pod();
    assert_eq!(
        ["/count/by-warehouse", "/events"].map(|path| status(&pod, path, ("host", "shop.example"))),
        [200, 401]
    );
}
