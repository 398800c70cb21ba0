//! A cart as the cache holds it. Over half of a cart's JSON is names and punctuation, so carts of
//! one shape share those as a template, and each keeps only its values.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Weak};

use lru::LruCache;
use triomphe::ThinArc;
use xxhash_rust::xxh3::xxh3_64;

use crate::event::Cart;
use crate::time::Time;

/// ```text
/// a run for the id, each key and each sum | a run for each further value | JSON length: u32
/// ```
///
/// The length comes last so that adding up a group's lengths fetches its carts from memory, all at once.
#[derive(Clone)]
pub struct PackedCart(ThinArc<Head, u8>);

struct Head {
    serial: u64,
    updated_at: Time,
    template: Arc<Template>,
}

/// ```text
/// keys: u8 | sums: u8 | (a run of text, source: u8) for each hole | a run of text
/// ```
///
/// A hole is filled with the cart's run of that number, or if it is `NEXT`, with its next further value.
struct Template {
    bytes: Box<[u8]>,
    /// The size of all its packer's templates.
    tally: Arc<AtomicUsize>,
}

const NEXT: u8 = u8::MAX;

impl Template {
    fn size(bytes: &[u8]) -> usize {
        2 * size_of::<usize>() + size_of::<Self>() + bytes.len()
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        self.tally.fetch_sub(Self::size(&self.bytes), Ordering::Relaxed);
    }
}

/// A run is some bytes after their length. That is a `u8`, or `LONG` and then a `u32`.
const LONG: u8 = u8::MAX;

fn push_run(out: &mut Vec<u8>, run: &[u8]) {
    if run.len() < usize::from(LONG) {
        out.push(run.len() as u8);
    } else {
        out.push(LONG);
        out.extend((run.len() as u32).to_le_bytes());
    }
    out.extend_from_slice(run);
}

struct Runs<'a>(&'a [u8]);

impl Runs<'_> {
    fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    fn number(&mut self) -> Option<usize> {
        Some(u32::from_le_bytes(*self.0.split_off(..4)?.first_chunk()?) as usize)
    }
}

impl<'a> Iterator for Runs<'a> {
    type Item = &'a [u8];

    fn next(&mut self) -> Option<&'a [u8]> {
        let length = match self.byte()? {
            LONG => self.number()?,
            short => short.into(),
        };
        self.0.split_off(..length)
    }
}

impl PackedCart {
    fn runs(&self) -> Runs<'_> {
        Runs(&self.0.slice)
    }

    fn template(&self) -> ([u8; 2], Runs<'_>) {
        let bytes = &self.0.header.header.template.bytes;
        ([bytes[0], bytes[1]], Runs(&bytes[2..]))
    }

    fn value(&self, nth: usize) -> Option<&[u8]> {
        self.runs().nth(nth).filter(|value| !value.is_empty())
    }

    /// Counts up as carts are packed, so it names these very bytes.
    pub fn serial(&self) -> u64 {
        self.0.header.header.serial
    }

    pub fn id(&self) -> &[u8] {
        self.runs().next().unwrap_or_default()
    }

    pub fn updated_at(&self) -> Time {
        self.0.header.header.updated_at
    }

    /// The cart's key in the index at this place of the rules.
    pub fn key(&self, index: usize) -> Option<&[u8]> {
        self.value(1 + index)
    }

    /// The text of the sum field at this place of the rules.
    pub fn sum(&self, field: usize) -> Option<&[u8]> {
        let ([keys, _], _) = self.template();
        self.value(1 + usize::from(keys) + field)
    }

    pub fn json_len(&self) -> usize {
        self.0.slice.last_chunk().map_or(0, |&length| u32::from_le_bytes(length) as usize)
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        let (([keys, sums], mut template), mut further) = (self.template(), self.runs());
        further.nth(usize::from(keys) + usize::from(sums));
        while let Some(text) = template.next() {
            out.extend_from_slice(text);
            let Some(source) = template.byte() else { return };
            let value = if source == NEXT { further.next() } else { self.runs().nth(source.into()) };
            out.extend_from_slice(value.unwrap_or_default());
        }
    }

    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.json_len());
        self.write_json(&mut json);
        json
    }

    /// The cart that was packed.
    pub fn unpack(&self) -> Cart {
        Cart::from_values(self.updated_at(), self.template().0, self.runs(), &self.json())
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
    let mut colons = memchr::memchr_iter(b':', json).filter(|&colon| json[..colon].ends_with(b"\"")).peekable();
    let between_names = std::iter::from_fn(move || {
        let start = colons.next()? + 1;
        let Some(&colon) = colons.peek() else { return Some(start..json.len()) };
        Some(start..(start..colon - 1).rfind(|&at| json[at] == b'"').unwrap_or(start))
    });
    let is_content = |&at: &usize| !matches!(json[at], b'"' | b',' | b'{' | b'}' | b'[' | b']');
    between_names.filter_map(move |mut span| Some(span.clone().find(is_content)?..span.rfind(is_content)? + 1))
}

pub struct Packer {
    /// By their hashes. A template lives only as long as its carts.
    recent: LruCache<u64, Weak<Template>>,
    tally: Arc<AtomicUsize>,
    packed: u64,
}

impl Default for Packer {
    fn default() -> Self {
        Self { recent: LruCache::sparse(const { NonZeroUsize::new(4096).unwrap() }), tally: Arc::default(), packed: 0 }
    }
}

impl Packer {
    pub fn pack(&mut self, cart: &Cart) -> PackedCart {
        let (json, known) = (cart.json(), Vec::from_iter(cart.values().take(NEXT.into())));
        let (mut template, mut runs) = (Vec::with_capacity(2 * json.len()), Vec::with_capacity(2 * json.len()));
        template.extend(cart.counts());
        cart.values().for_each(|value| push_run(&mut runs, value));
        let mut done = 0;
        for hole in holes(json) {
            push_run(&mut template, &json[done..hole.start]);
            done = hole.end;
            let value = &json[hole];
            // Short values are often equal by chance, and each such chance would make a template.
            let source = known.iter().position(|&known| value.len() > 3 && known == value);
            template.push(source.map_or(NEXT, |nth| nth as u8));
            if source.is_none() {
                push_run(&mut runs, value);
            }
        }
        push_run(&mut template, &json[done..]);
        runs.extend((json.len() as u32).to_le_bytes());
        self.packed += 1;
        let head = Head { serial: self.packed, updated_at: cart.updated_at(), template: self.share(&template) };
        PackedCart(ThinArc::from_header_and_slice(head, &runs))
    }

    fn share(&mut self, bytes: &[u8]) -> Arc<Template> {
        let slot = self.recent.get_or_insert_mut(xxh3_64(bytes), Weak::new);
        slot.upgrade().filter(|known| *known.bytes == *bytes).unwrap_or_else(|| {
            self.tally.fetch_add(Template::size(bytes), Ordering::Relaxed);
            let template = Arc::new(Template { bytes: bytes.into(), tally: self.tally.clone() });
            *slot = Arc::downgrade(&template);
            template
        })
    }

    /// The bytes of the templates in use.
    pub fn bytes(&self) -> usize {
        self.tally.load(Ordering::Relaxed)
    }
}
