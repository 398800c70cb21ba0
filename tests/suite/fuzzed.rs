//! What the fuzzer has found.

use cart_replica::event::{Content, Record, Source};
use cart_replica::time::Time;

use crate::harness::{cart, decoder};

#[test]
fn an_export_keeps_the_order_of_members_around_a_filter_field_that_is_not_kept() {
    let decoder = decoder("events = { keep = ['zone.id'], filter.zone.state = ['open'] }");
    let sent = cart("c1", 1, "w1").replacen('{', r#"{"zone":{"id":"z","state":"open"},"#, 1);
    let event = decoder
        .decode(Source::Post, &Record::posted(0, sent.clone()), Time::system())
        .unwrap()
        .unwrap();
    let Content::Cart { cart, unkept } = &event.state().unwrap().content else {
        panic!("it was removed")
    };
    assert_eq!(decoder.export(cart, unkept), sent);
}
