//! Any bytes, as a file, a Kafka value and a Kafka key, under several sets of rules, transforms and schemas.

#![no_main]

use std::alloc::System;
use std::sync::{Arc, LazyLock};

use cart_replica::allocator::Counting;
use cart_replica::blob::Blob;
use cart_replica::cache::{Packer, Stamp};
use cart_replica::event::{
    Content, Decoder, Derived, Entry, Event, Header, Membership, ProtoFile, Record, Rules, Schema, SchemaId, Schemas,
    Source, split, values_of,
};
use cart_replica::time::Time;
use serde_json::value::RawValue;

#[global_allocator]
static ALLOCATOR: Counting<System> = Counting(System);

const NOW: Time = Time(1_772_359_800_000_000_000);
const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};

static DECODERS: LazyLock<[Decoder; 9]> = LazyLock::new(|| {
    [
        r#"{}"#,
        r#"{"keep":["items.sku"],"sum":["total"],"timezone":"Europe/Berlin","filter":{"status":["active","1"]}}"#,
        r#"{"id":"zone.id","version":"updated_at","keep":[],"filter":{"zone.state":["active"]}}"#,
        r#"{"format":"debezium","sum":["total"]}"#,
        r#"{"format":"debezium","keep":["items.sku","weight"],"timezone":"Asia/Tokyo"}"#,
        r#"{"deleted":"deleted_at","filter":{"paid":["null","true"]}}"#,
        r#"{"transform":". + {cart_id: $key, n: $headers.n} | ., (.data | .[]?), (.after | select(. == null))"}"#,
        r#"{"format":"debezium","timezone":"UTC","transform":"walk(strings |= (fromjson? // .)) | .v = $source.lsn"}"#,
        &serde_json::json!({"transform": include_str!("greedy.jq")}).to_string(),
    ]
    .map(|events| {
        Decoder::new(Rules {
            indexes: Rules::default().indexes,
            ..serde_json::from_str(events).unwrap()
        })
        .unwrap()
    })
});

/// Ids 1 to 3 are Avro, Protobuf and JSON.
static REGISTRY: LazyLock<Schemas> = LazyLock::new(|| {
    let avro = Schema::avro(include_str!("cart.avsc"), &[]);
    let protobuf = Schema::protobuf(ProtoFile::Text(include_str!("cart.proto").to_owned()), |_| None);
    let schemas = [avro.unwrap(), protobuf.unwrap(), Schema::json()];
    let ids = (1..).map(SchemaId::Number);
    Schemas::Registry(ids.zip(schemas.map(|schema| Ok(schema.into()))).collect())
});

fn check(decoder: &Decoder, source: Source, record: &Record) {
    let road = decoder.road(&REGISTRY, source, record, NOW);
    match road.read() {
        Ok(reading) => reading
            .events
            .iter()
            .take(4)
            .for_each(|event| check_event(decoder, event)),
        Err(refusal) => assert!(refusal.0.len() < 1500, "{refusal}"),
    }
}

/// Whatever Avro or Protobuf gives must be JSON.
fn check_binary(id: u8, bytes: &[u8]) {
    let header = Header {
        name: "__value_schema_id".into(),
        value: Some(vec![0, 0, 0, 0, id].into()),
    };
    let record = Record {
        headers: vec![header],
        ..Record::posted(0, bytes.to_vec())
    };
    if let Err(refusal) = DECODERS[0].road(&REGISTRY, KAFKA, &record, NOW).documents() {
        assert!(
            !refusal.0.contains("valid JSON") && !refusal.0.contains("cut-off"),
            "{refusal}"
        );
    }
    DECODERS.iter().for_each(|decoder| check(decoder, KAFKA, &record));
}

fn check_event(decoder: &Decoder, event: &Event) {
    assert!((1..=512).contains(&event.id.len()) && !event.id.contains('\0'));
    let mut entry = Entry::default();
    entry.apply(&event.fact);
    assert_eq!(Entry::from_blob(&entry.to_blob()).unwrap(), entry);

    let Some(content @ Content::Cart { cart, .. }) = event.state().map(|state| &state.content) else {
        return;
    };
    assert_eq!(*cart.id, event.id);
    assert!(serde_json::from_str::<&RawValue>(&cart.json).is_ok() && !cart.json.contains(['\r', '\n']));

    // What the cache derives from the kept document is what the decoder found in the event.
    assert_eq!(Some(values_of(cart, &decoder.rules().index_fields())), event.keys);
    let packed = Packer::new(Arc::new(decoder.rules().clone())).pack(cart, Stamp(0));
    assert_eq!(&packed.unpack(), cart);
    let derived = Derived::new(cart, decoder.rules());
    for (index, memberships) in derived.memberships.iter().enumerate() {
        for Membership { key, .. } in memberships {
            assert_eq!(packed.addends(index, key.as_bytes()).count(), derived.addends.len());
        }
    }

    // Only what was posted is exported.
    let Some(exported) = decoder.export(&event.id, &entry).next() else {
        return;
    };
    let events: Vec<_> = split(exported.as_bytes())
        .map(|event| event.unwrap().unwrap())
        .collect();
    assert_eq!(events, [exported.as_bytes()]);
    let again = decoder.decode(Source::Post, &Record::posted(0, exported), NOW).unwrap();
    assert_eq!(&again.events[0].state().unwrap().content, content);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let events: Vec<_> = split(input).filter_map(|event| event.unwrap().ok()).collect();
    if serde_json::from_slice::<&RawValue>(input).is_ok() && input.trim_ascii_start().starts_with(b"{") {
        assert_eq!(events, [input.trim_ascii()]);
    }
    check_binary(1, input);
    check_binary(2, input);
    let value = Record {
        key: Some("c1".into()),
        ..Record::posted(0, input.to_vec())
    };
    for decoder in &*DECODERS {
        check(decoder, KAFKA, &value);
        check(
            decoder,
            KAFKA,
            &Record {
                key: value.value.clone(),
                value: None,
                ..value.clone()
            },
        );
        events
            .iter()
            .take(4)
            .filter(|&event| event != input)
            .for_each(|event| check(decoder, Source::Post, &Record::posted(0, event.clone())));
    }
});
