//! A cart as the cache holds it. Over half of a cart's JSON is names and punctuation, so carts of
//! one shape share those as a template, and each keeps only what fills the template's holes.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use lru::LruCache;
use triomphe::ThinArc;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::runs::{Runs, push_against, push_run, sample_of};
use crate::event::Cart;
use crate::time::Time;

/// ```text
/// a run for the id, each key and each sum | each further value, against its sample | JSON length: u32
/// ```
///
/// The length comes last, so that adding up a group's lengths fetches its carts from memory all at once.
#[derive(Clone)]
pub struct PackedCart(ThinArc<Head, u8>);

struct Head {
    serial: u64,
    updated_at: Time,
    template: Arc<Template>,
}

struct Template {
    /// ```text
    /// keys: u8 | sums: u8 | (a run of text, source: u8) for each hole | a run of text
    /// ```
    ///
    /// A hole takes the cart's run of that number or, if the source is `FURTHER`, its next further value.
    shape: Box<[u8]>,
    /// A run for each further value of the first cart. Others often have the same status, or the same date.
    samples: Box<[u8]>,
    /// The size of all its packer's templates.
    tally: Arc<AtomicUsize>,
}

const FURTHER: u8 = u8::MAX;
/// A hole takes one of only this many runs, since it finds its run by passing the earlier ones.
const MOST_SOURCES: usize = 16;

impl Template {
    fn size(&self) -> usize {
        2 * size_of::<usize>() + size_of::<Self>() + self.shape.len() + self.samples.len()
    }

    fn counts(&self) -> [u8; 2] {
        [self.shape[0], self.shape[1]]
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        self.tally.fetch_sub(self.size(), Ordering::Relaxed);
    }
}

impl PackedCart {
    fn head(&self) -> &Head {
        &self.0.header.header
    }

    fn runs(&self) -> Runs<'_> {
        Runs(&self.0.slice)
    }

    fn value(&self, nth: usize) -> Option<&[u8]> {
        self.runs().nth(nth).filter(|value| !value.is_empty())
    }

    /// Counts up as carts are packed, so it names these very bytes.
    pub fn serial(&self) -> u64 {
        self.head().serial
    }

    pub fn id(&self) -> &[u8] {
        self.runs().next().unwrap_or_default()
    }

    pub fn updated_at(&self) -> Time {
        self.head().updated_at
    }

    /// The cart's key in the index at this place of the rules.
    pub fn key(&self, index: usize) -> Option<&[u8]> {
        self.value(1 + index)
    }

    /// The text of the sum field at this place of the rules.
    pub fn sum(&self, field: usize) -> Option<&[u8]> {
        let [keys, _] = self.head().template.counts();
        self.value(1 + usize::from(keys) + field)
    }

    pub fn json_len(&self) -> usize {
        self.0
            .slice
            .last_chunk()
            .map_or(0, |&length| u32::from_le_bytes(length) as usize)
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        let template = &self.head().template;
        let (mut shape, mut samples, mut further) = (Runs(&template.shape[2..]), Runs(&template.samples), self.runs());
        further.nth(template.counts().map(usize::from).iter().sum());
        while let Some(text) = shape.next() {
            out.extend_from_slice(text);
            match shape.byte() {
                Some(FURTHER) => {
                    let parts = samples.next().and_then(|sample| further.next_against(sample));
                    for part in parts.expect("a cart fills its template") {
                        out.extend_from_slice(part);
                    }
                }
                Some(nth) => out.extend_from_slice(self.value(nth.into()).expect("a cart fills its template")),
                None => {}
            }
        }
    }

    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.json_len());
        self.write_json(&mut json);
        json
    }

    /// The cart that was packed.
    pub fn unpack(&self) -> Cart {
        Cart::from_values(
            self.updated_at(),
            self.head().template.counts(),
            self.runs(),
            &self.json(),
        )
    }

    /// The bytes of its allocation.
    pub fn size(&self) -> usize {
        2 * size_of::<usize>() + size_of::<Head>() + self.0.slice.len()
    }
}

/// Where the values of members stand, without the punctuation around them.
///
/// It does not parse, and so may cut within a string. That costs only bytes: what is not in a hole
/// is in the template.
fn holes(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut colons = memchr::memchr_iter(b':', json)
        .filter(|&colon| json[..colon].ends_with(b"\""))
        .peekable();
    let between_names = std::iter::from_fn(move || {
        let start = colons.next()? + 1;
        let Some(&colon) = colons.peek() else {
            return Some(start..json.len());
        };
        Some(start..(start..colon - 1).rfind(|&at| json[at] == b'"').unwrap_or(start))
    });
    let is_content = |&at: &usize| !matches!(json[at], b'"' | b',' | b'{' | b'}' | b'[' | b']');
    between_names.filter_map(move |mut span| Some(span.clone().find(is_content)?..span.rfind(is_content)? + 1))
}

/// A cart's shape, and its further values.
fn cut(cart: &Cart) -> (Vec<u8>, Vec<&[u8]>) {
    let (json, known) = (cart.json(), Vec::from_iter(cart.values().take(MOST_SOURCES)));
    let (mut shape, mut further, mut done) = (Vec::with_capacity(json.len()), Vec::with_capacity(16), 0);
    shape.extend(cart.counts());
    for hole in holes(json) {
        push_run(&mut shape, &json[done..hole.start]);
        done = hole.end;
        let value = &json[hole];
        // Short values are often equal by chance, and each such chance would make a template.
        let source = known.iter().position(|&known| value.len() > 3 && known == value);
        shape.push(source.map_or(FURTHER, |nth| nth as u8));
        further.extend(source.is_none().then_some(value));
    }
    push_run(&mut shape, &json[done..]);
    (shape, further)
}

pub struct Packer {
    /// By their hashes. A template lives only as long as its carts.
    recent: LruCache<u64, Weak<Template>>,
    tally: Arc<AtomicUsize>,
    packed: u64,
}

impl Default for Packer {
    fn default() -> Self {
        Self {
            recent: LruCache::sparse(const { NonZeroUsize::new(4096).unwrap() }),
            tally: Arc::default(),
            packed: 0,
        }
    }
}

impl Packer {
    pub fn pack(&mut self, cart: &Cart) -> PackedCart {
        let (shape, further) = cut(cart);
        let template = self.template(&shape, &further, cart.updated_at());
        let mut bytes = Vec::with_capacity(cart.json().len());
        cart.values().for_each(|value| push_run(&mut bytes, value));
        Runs(&template.samples)
            .zip(further)
            .for_each(|(sample, value)| push_against(&mut bytes, sample, value));
        bytes.extend((cart.json().len() as u32).to_le_bytes());
        self.packed += 1;
        let head = Head {
            serial: self.packed,
            updated_at: cart.updated_at(),
            template,
        };
        PackedCart(ThinArc::from_header_and_slice(head, &bytes))
    }

    /// Each hour has its own templates, so that their samples keep up with the carts' times.
    fn template(&mut self, shape: &[u8], further: &[&[u8]], updated_at: Time) -> Arc<Template> {
        let hour = (updated_at.millis() / 3_600_000).cast_unsigned();
        let slot = self.recent.get_or_insert_mut(xxh3_64_with_seed(shape, hour), Weak::new);
        slot.upgrade()
            .filter(|known| *known.shape == *shape)
            .unwrap_or_else(|| {
                let mut samples = Vec::new();
                further
                    .iter()
                    .for_each(|value| push_run(&mut samples, sample_of(value)));
                let template = Arc::new(Template {
                    shape: shape.into(),
                    samples: samples.into(),
                    tally: self.tally.clone(),
                });
                self.tally.fetch_add(template.size(), Ordering::Relaxed);
                *slot = Arc::downgrade(&template);
                template
            })
    }

    /// The bytes of the templates in use.
    pub fn bytes(&self) -> usize {
        self.tally.load(Ordering::Relaxed)
    }
}
