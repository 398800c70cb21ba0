//! Any bytes, as a file, a Kafka value and a Kafka key, under several sets of rules.

#![no_main]

use std::sync::{Arc, LazyLock};

use cart_replica::blob::Blob;
use cart_replica::cache::Packer;
use cart_replica::event::{Content, Decoder, Derived, Entry, Record, Rules, Source, split};
use cart_replica::time::Time;
use serde_json::value::RawValue;

const NOW: Time = Time(1_772_359_800_000_000_000);
const KAFKA: Source = Source::Kafka {
    incarnation: 1,
    partition: 0,
};

static DECODERS: LazyLock<[Decoder; 5]> = LazyLock::new(|| {
    [
        r#"{}"#,
        r#"{"keep":["items.sku"],"sum":["total"],"timezone":"Europe/Berlin","filter":{"status":["active","1"]}}"#,
        r#"{"id":"zone.id","version":"updated_at","keep":[],"filter":{"zone.state":["active"]}}"#,
        r#"{"format":"debezium","sum":["total"]}"#,
        r#"{"format":"debezium","keep":["items.sku","weight"]}"#,
    ]
    .map(|events| {
        Decoder::new(Rules {
            indexes: Rules::default().indexes,
            ..serde_json::from_str(events).unwrap()
        })
        .unwrap()
    })
});

fn check(decoder: &Decoder, source: Source, record: &Record) {
    let event = match decoder.decode(source, record, NOW) {
        Ok(Some(event)) => event,
        Ok(None) => return,
        Err(refusal) => return assert!(refusal.0.len() < 1000, "{refusal}"),
    };
    assert!((1..=512).contains(&event.id.len()) && !event.id.contains('\0'));
    let mut entry = Entry::default();
    entry.apply(&event.fact);
    assert_eq!(Entry::from_blob(&entry.to_blob()).unwrap(), entry);

    let Some(content @ Content::Cart { cart, unkept }) = event.state().map(|state| &state.content) else {
        return;
    };
    assert_eq!(*cart.id, event.id);
    assert!(serde_json::from_str::<&RawValue>(&cart.json).is_ok() && !cart.json.contains(['\r', '\n']));

    // What the cache derives from the kept document is what the decoder found in the event.
    let derived = Derived::new(cart, decoder.rules());
    let keys = derived.keys.iter().map(|key| key.as_deref().map(str::to_owned));
    assert_eq!(Some(keys.collect()), event.keys);
    let packed = Packer::new(Arc::new(decoder.rules().clone())).pack(cart);
    assert_eq!(&packed.unpack(), cart);
    assert!(
        packed
            .addends()
            .map(|addend| addend.is_some())
            .eq(derived.addends.iter().map(Option::is_some))
    );

    let exported = decoder.export(cart, unkept);
    let events: Vec<_> = split(exported.as_bytes())
        .map(|event| event.unwrap().unwrap())
        .collect();
    assert_eq!(events, [exported.as_bytes()]);
    let again = decoder
        .decode(Source::Post, &Record::posted(0, exported), NOW)
        .unwrap()
        .unwrap();
    assert_eq!(&again.state().unwrap().content, content);
}

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let events: Vec<_> = split(input).filter_map(|event| event.unwrap().ok()).collect();
    if serde_json::from_slice::<&RawValue>(input).is_ok() && input.trim_ascii_start().starts_with(b"{") {
        assert_eq!(events, [input.trim_ascii()]);
    }
    let value = Record::posted(0, input.to_vec());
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
