//! Packs carts, and finds or makes their templates.

use std::num::NonZeroUsize;
use std::ops::Range;
use std::sync::{Arc, Weak};

use lru::LruCache;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::cart::{PackedCart, USUAL_VALUE_BYTES};
use super::key_list::key_list;
use super::runs::{Runs, push_against, push_run, sample_of};
use super::template::{FURTHER, Layout, Template, TemplateBytes};
use crate::cache::history::Stamp;
use crate::event::{Cart, Decimal, Derived, Rules};
use crate::time::Time;

const REMEMBERED_TEMPLATES: NonZeroUsize = NonZeroUsize::new(4096).unwrap();
/// A blank takes one of only this many runs, since it finds its run by passing the earlier ones.
const MAX_SOURCES: usize = 16;
/// Shorter values are often equal to a run by chance, and each such chance would make a template.
const MIN_SOURCE_BYTES: usize = 4;
const HOUR_MILLIS: i64 = 3_600_000;

/// Packs carts for one set of rules, deriving their keys and addends as it does.
pub struct Packer {
    rules: Arc<Rules>,
    /// By their hashes. A template lives only as long as its carts.
    recent: LruCache<u64, Weak<Template>>,
    pub(in crate::cache) template_bytes: TemplateBytes,
}

impl Packer {
    pub fn new(rules: Arc<Rules>) -> Self {
        Self {
            rules,
            recent: LruCache::sparse(REMEMBERED_TEMPLATES),
            template_bytes: TemplateBytes::default(),
        }
    }

    /// Adds its templates to another's count.
    pub(in crate::cache) fn counting_in(self, template_bytes: &TemplateBytes) -> Self {
        let template_bytes = template_bytes.clone();
        Self { template_bytes, ..self }
    }

    pub fn pack(&mut self, cart: &Cart, stamp: Stamp) -> PackedCart {
        let derived = Derived::new(cart, &self.rules);
        let key_lists = derived
            .memberships
            .iter()
            .map(|memberships| key_list(memberships, &derived.addends));
        let addends = derived.addends.iter().map(|&addend| match addend {
            Decimal::ZERO => Vec::new(),
            _ => addend.to_string().into_bytes(),
        });
        let texts: Vec<Vec<u8>> = key_lists.chain(addends).collect();
        let mut runs = vec![cart.id.as_bytes()];
        runs.extend(texts.iter().map(Vec::as_slice));
        let layout = Layout {
            key_lists: derived.memberships.len(),
            addends: derived.addends.len(),
            has_unusable_value: derived.has_unusable_value,
        };

        let json = cart.json.as_bytes();
        let cut = Cut::new(json, &runs);
        let template = self.template(&cut, layout, cart.updated_at);
        let mut bytes = Vec::with_capacity(json.len());
        for run in runs {
            push_run(&mut bytes, run);
        }
        for (sample, value) in Runs(&template.samples).zip(cut.further) {
            push_against(&mut bytes, sample, value);
        }
        bytes.extend(stamp.0.to_le_bytes());
        bytes.extend((json.len() as u32).to_le_bytes());
        PackedCart::new(cart.updated_at, template, &bytes)
    }

    /// Each hour has its own templates, so that their samples keep up with the carts' times.
    fn template(&mut self, cut: &Cut, layout: Layout, updated_at: Time) -> Arc<Template> {
        let hour = (updated_at.millis() / HOUR_MILLIS).cast_unsigned();
        let hash = xxh3_64_with_seed(&cut.skeleton, hour) ^ u64::from(layout.has_unusable_value);
        let remembered = self.recent.get_or_insert_mut(hash, Weak::new);
        if let Some(template) = remembered.upgrade()
            && *template.skeleton == *cut.skeleton
            && template.layout == layout
        {
            return template;
        }
        let mut samples = Vec::new();
        for value in &cut.further {
            push_run(&mut samples, sample_of(value));
        }
        // So that the last ones too can be copied as blocks.
        samples.extend([0; USUAL_VALUE_BYTES]);
        let template = Arc::new(Template::new(&cut.skeleton, samples, layout, &self.template_bytes));
        *remembered = Arc::downgrade(&template);
        template
    }
}

/// A cart's JSON in two parts.
struct Cut<'a> {
    skeleton: Vec<u8>,
    /// The values of the blanks that none of the cart's runs fills.
    further: Vec<&'a [u8]>,
}

impl<'a> Cut<'a> {
    fn new(json: &'a [u8], runs: &[&[u8]]) -> Self {
        let mut skeleton = Vec::with_capacity(json.len());
        let mut further = Vec::with_capacity(MAX_SOURCES);
        let mut done = 0;
        for blank in blanks(json) {
            push_run(&mut skeleton, &json[done..blank.start]);
            done = blank.end;
            let value = &json[blank];
            let mut sources = runs.iter().take(MAX_SOURCES);
            match sources.position(|&run| value.len() >= MIN_SOURCE_BYTES && run == value) {
                Some(nth) => skeleton.push(nth as u8),
                None => {
                    skeleton.push(FURTHER);
                    further.push(value);
                }
            }
        }
        push_run(&mut skeleton, &json[done..]);
        Self { skeleton, further }
    }
}

/// Where the values of members stand, without the punctuation around them.
///
/// It does not parse, and so may cut within a string. That costs only bytes: what is not in a blank
/// is in the template.
fn blanks(json: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let follows_name = |&colon: &usize| json[..colon].ends_with(b"\"");
    let mut colons = memchr::memchr_iter(b':', json).filter(follows_name).peekable();
    let between_names = std::iter::from_fn(move || {
        let start = colons.next()? + 1;
        let end = match colons.peek() {
            Some(&next_colon) => (start..next_colon - 1).rfind(|&at| json[at] == b'"').unwrap_or(start),
            None => json.len(),
        };
        Some(start..end)
    });
    let is_content = |&at: &usize| !matches!(json[at], b'"' | b',' | b'{' | b'}' | b'[' | b']');
    between_names.filter_map(move |span| {
        let first = span.clone().find(is_content)?;
        let last = span.clone().rfind(is_content)?;
        Some(first..last + 1)
    })
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;
    use crate::model::{cart_at, decoder, stored, with};

    fn packer(settings: &str) -> Packer {
        Packer::new(Arc::new(decoder(settings).rules().clone()))
    }

    #[test]
    fn a_packed_cart_gives_back_every_byte_whatever_its_text() {
        let mut packer = packer("indexes.a = 'a'\nevents.sum = ['a', 'b']");
        let long = ["x".repeat(254), "y".repeat(255), "z".repeat(70_000)];
        let short = [
            "\"",
            "\":",
            ":",
            ",",
            "{",
            "}",
            "[",
            "]",
            "\\",
            "\"name\":",
            "c-100",
            "7",
            "é",
        ];
        let pieces: Vec<&str> = long.iter().map(String::as_str).chain(short).collect();
        let mut held = Vec::new();
        for seed in 0..2000 {
            let rng = &mut Rng::with_seed(seed);
            let json: String = if rng.bool() {
                (0..rng.usize(..24)).map(|_| *rng.choice(&pieces).unwrap()).collect()
            } else {
                // One skeleton, so that values meet the samples of earlier carts.
                let number = "1".repeat(rng.usize(1..20)) + &"2".repeat(rng.usize(..20));
                format!(r#"{{"a":{number},"b":{},"c":{number}3}}"#, rng.u8(..))
            };
            let cart = Cart {
                updated_at: Time(rng.i64(0..1000)),
                json: json.into(),
                id: "c-100".into(),
            };
            let packed = packer.pack(&cart, Stamp(7));
            assert!(packed.unpack() == cart, "seed {seed}");
            assert_eq!(packed.json_len(), cart.json.len(), "seed {seed}");
            let (max_bytes, mut in_parts, mut bookmark) = (rng.usize(1..40), Vec::new(), None);
            for parts in 1.. {
                bookmark = packed.write_some_json(bookmark, max_bytes, &mut in_parts);
                assert!(in_parts.len() <= parts * max_bytes);
                if bookmark.is_none() {
                    break;
                }
            }
            assert!(in_parts == cart.json.as_bytes(), "seed {seed}");
            held.push(packed);
        }
    }

    #[test]
    fn carts_share_the_names_of_their_members_and_names_of_their_own_go_with_them() {
        let mut packer = packer("");
        let now = Time::system();
        let mut bytes_with = |name: &dyn Fn(usize) -> String| {
            let member = |id| format!(r#""{:x>1000}":{id}"#, name(id));
            let cart = |id: usize| stored(&with(cart_at(&id.to_string(), 1, "w1", now), &member(id)));
            let carts: Vec<_> = (0..100).map(|id| packer.pack(&cart(id), Stamp(7))).collect();
            packer.template_bytes.get() + carts.iter().map(PackedCart::size).sum::<usize>()
        };
        let shared = bytes_with(&|_| String::new());
        assert!(shared < 20_000, "{shared}");
        assert!(bytes_with(&|id| id.to_string()) > 100_000);
        assert_eq!(bytes_with(&|_| String::new()), shared);
    }
}
