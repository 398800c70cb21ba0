//! Changing the rules: in place, and with a new schema.

use cart_replica::time::Time;
use serde_json::json;

use crate::harness::{assert_mentions, cart, cart_at, deleted, hole, seconds, with};
use crate::support::kafka::Message;
use crate::support::pod::Replica;
use crate::support::{postgres, until_eq};

#[test]
fn a_pod_with_other_rules_refuses_to_start_and_a_new_schema_fills_while_the_old_serves() {
    const OLD: &str = "events = { keep = ['total', 'user_id'], filter.shop.status = ['active', 'open'] }";
    const NEW: &str = "events = { keep = ['total'], filter.shop.status = ['open'] }\nindexes = { warehouse = 'warehouse_id', total = 'total' }";
    let state = |id, status| {
        with(
            cart(id, 1, "w1"),
            &format!(r#""total":5,"shop":{{"status":"{status}"}}"#),
        )
    };
    let mut old = Replica::with_kafka(2, OLD);
    let serving = old.pod();
    old.topic()
        .publish([Message::new("published", state("published", "open"))]);
    serving.post(
        [
            state("posted", "open"),
            state("narrowed", "active"),
            state("gone", "open"),
            deleted("gone", 2),
        ]
        .join("\n"),
    );
    assert_eq!(serving.carts_in("w1").len(), 3);
    assert!(!serving.get("/get/by-id?cart_id=posted").text().contains("status"));

    let mut refused = old.configure(NEW).launch();
    assert_eq!(refused.process.wait().code(), Some(2));
    assert_mentions(
        &refused.process.output(),
        &["events.keep", "events.filter", "postgres.schema", "export"],
    );
    old.configure(&OLD.replace("'total', 'user_id'", "'user_id', 'total'"))
        .pod();

    let new = Replica::on(&postgres::shared_url(), old.topic.clone(), NEW);
    let next = new.pod();
    assert_eq!(next.carts_in("w1"), ["published@1"]);
    assert_eq!(next.try_post(old.run(&["export"]).success()).json()["accepted"], 3);
    old.topic().publish([Message::new("later", state("later", "open"))]);
    assert_eq!(next.carts_in("w1"), ["later@1", "posted@1", "published@1"]);
    assert_eq!(
        serving.carts_in("w1"),
        ["later@1", "narrowed@1", "posted@1", "published@1"]
    );
    assert_eq!(next.fresh("/count/by-total?total=5").json()["count"], 3);
    // The pod that was started and killed above holds a partition until the group gives up on it.
    until_eq(|| serving.metric("assigned_partitions"), 2.0);
}

#[test]
fn a_new_schema_with_the_export_holds_what_it_would_have_held_all_along() {
    const OLD: &str = "events = { keep = [], filter.status = ['null'] }";
    let old = Replica::with_kafka(1, OLD);
    let serving = old.pod();
    let now = Time::system();
    let state = |id, version| with(cart_at(id, version, "w1", now), r#""user_id":"u1""#);
    let ids = ["only", "deleted", "paid", "copied", "overtaken", "outdated"];
    old.topic().publish(ids.map(|id| Message::new(id, state(id, 2))));
    assert_eq!(serving.carts_in("w1").len(), ids.len());
    serving.post(
        [
            deleted("deleted", 3),
            with(state("paid", 3), r#""status":"paid""#),
            state("copied", 2),
            state("overtaken", 1),
            cart_at("outdated", 3, "w1", now - seconds(3 * 3600)),
            state("posted", 1),
        ]
        .join("\n"),
    );
    // At once, since it must wait for the posts itself.
    let export = old.run(&["export"]).success();

    let settings = format!("{OLD}\nindexes = {{ warehouse = 'warehouse_id', user = 'user_id' }}");
    let new = Replica::on(&postgres::shared_url(), old.topic.clone(), &settings);
    let next = new.pod();
    next.post(export);
    assert_eq!(next.carts_in("w1"), ["copied@2", "only@2", "overtaken@2", "posted@1"]);
    assert_eq!(next.carts_in("w1"), serving.carts_in("w1"));
    assert_eq!(next.fresh("/count/by-user?user_id=u1").json()["count"], 3);
}

#[test]
fn indexes_and_sums_change_in_place_while_old_and_new_pods_keep_and_refuse_the_same() {
    const KEEP: &str = "events.keep = ['items', 'user']";
    let mut replica = Replica::without_kafka(&format!("{KEEP}\nevents.sum = ['total']"));
    let old = replica.pod();
    let state = |id, quantity: &str| {
        let members =
            format!(r#""total":1.5,"phone":"555","items":[{{"sku":"a","n":{quantity}}},{{"sku":"b","n":1}}]"#);
        with(cart(id, 1, "w1"), &members)
    };
    old.post(state("before", "2"));
    assert_eq!(old.carts_in("w1").len(), 1);

    let new_rules = "events.sum = ['items.n']\nindexes.sku = ['warehouse_id', 'items.sku']";
    let new = replica.configure(&format!("{KEEP}\n{new_rules}")).pod();
    old.post(state("by-old", "3"));
    // A later sum refuses nothing, and the first goes on refusing.
    new.post(state("by-new", r#""some""#));
    let refused = new.try_post(with(cart("refused", 1, "w1"), r#""total":"free""#));
    assert_mentions(&refused.having(422).unwrap().text(), &["`total`"]);

    let counted = json!({"warehouse_id": "w1", "items_sku": "a", "count": 3, "sum": {"items.n": 5}});
    assert_eq!(new.fresh("/count/by-sku?warehouse_id=w1&items_sku=a").json(), counted);
    assert_eq!(new.metric("cache_entries_with_unusable_value"), 1.0);
    let counted = r#"{"warehouse_id":"w1","count":3,"sum":{"total":4.5}}"#;
    assert_eq!(old.fresh("/count/by-warehouse?warehouse_id=w1").text(), counted);

    // With only the new pod to write, what is kept is still what it was.
    drop(old);
    new.post(state("alone", "1"));
    let kept = new.fresh("/get/by-id?cart_id=alone").json();
    assert_eq!((&kept["total"], kept.get("phone")), (&json!(1.5), None));
    assert_eq!(new.fresh("/count/by-sku?total.gt=1").json()["groups"][0]["count"], 4);
    assert_eq!(replica.run(&["explain", "--by", "sku", "w1", "b"]).json()["active"], 4);

    let mut unkept = replica.configure(&format!("{KEEP}\nindexes.phone = 'phone'")).launch();
    assert_eq!(unkept.process.wait().code(), Some(2));
    assert_mentions(
        &unkept.process.output(),
        &["indexes.phone", "not kept", "postgres.schema"],
    );
}

#[test]
fn an_added_index_whose_field_no_stored_cart_has_is_a_hole_from_its_first_answer() {
    let mut replica = Replica::without_kafka("");
    let old = replica.pod();
    let state = |id: usize| with(cart(&id.to_string(), 1, "w1"), r#""items":[{"sku":"a"}]"#);
    old.post(Vec::from_iter((0..100).map(state)).join("\n"));
    assert_eq!(old.carts_in("w1").len(), 100);

    let settings = "indexes = { right = 'items.sku', wrong = ['warehouse_id', 'items.code'] }";
    let new = replica.configure(settings).pod();
    assert_eq!(new.get("/count/by-wrong").status, 503);
    assert_mentions(&hole(&new, "/count/by-wrong", "absent_field"), &["items.code"]);
    assert_eq!(new.fresh("/count/by-right?items_sku=a").json()["count"], 100);
    new.post(with(cart("coded", 1, "w1"), r#""items":[{"code":7}]"#));
    assert_eq!(new.fresh("/count/by-wrong").json()["groups"][0]["items_code"], "7");
}
