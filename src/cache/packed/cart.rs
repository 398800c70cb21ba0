//! Reading a packed cart.

use std::sync::Arc;

use triomphe::ThinArc;

use super::key_list::KeyList;
use super::runs::{Part, Runs};
use super::template::{FURTHER, Template};
use crate::cache::held::allocated;
use crate::cache::history::Stamp;
use crate::event::{Cart, Decimal};
use crate::time::Time;

/// Most texts between two values are no longer than this, and most parts of a value.
const USUAL_TEXT_BYTES: usize = 32;
pub(super) const USUAL_VALUE_BYTES: usize = 16;

/// One shared allocation, which is never stored or sent:
///
/// ```text
/// a run for the id, each key list and each addend | each further value, against its sample | stamp: u32 | JSON length: u32
/// ```
///
/// The length comes last, so that adding up a leaf's lengths fetches its carts from memory all at once.
#[derive(Clone)]
pub struct PackedCart(ThinArc<Head, u8>);

struct Head {
    updated_at: Time,
    template: Arc<Template>,
}

impl PackedCart {
    pub(super) fn new(updated_at: Time, template: Arc<Template>, bytes: &[u8]) -> Self {
        Self(ThinArc::from_header_and_slice(Head { updated_at, template }, bytes))
    }

    fn template(&self) -> &Template {
        &self.0.header.header.template
    }

    fn runs(&self) -> Runs<'_> {
        Runs(&self.0.slice)
    }

    pub fn id(&self) -> &[u8] {
        self.runs().next().unwrap_or_default()
    }

    pub fn updated_at(&self) -> Time {
        self.0.header.header.updated_at
    }

    /// The cart's keys in the index at this place of the rules.
    pub fn keys(&self, index: usize) -> KeyList<'_> {
        KeyList(self.runs().nth(1 + index).unwrap_or_default())
    }

    /// The length of its keys in all indexes.
    pub fn key_bytes(&self) -> usize {
        self.runs()
            .skip(1)
            .take(self.template().layout.key_lists)
            .map(<[u8]>::len)
            .sum()
    }

    /// What it adds to each of the rules' sums, in one of its groups.
    pub fn addends<'a>(&'a self, index: usize, key: &[u8]) -> impl Iterator<Item = Decimal> + use<'a> {
        let template = self.template();
        let whole = self
            .runs()
            .skip(1 + template.layout.key_lists)
            .take(template.layout.addends);
        let texts = whole
            .zip(self.keys(index).addends(key))
            .map(|(whole, own)| own.unwrap_or(whole));
        texts.map(|text| Decimal::parse(text).unwrap_or(Decimal::ZERO))
    }

    /// Whether an index or a sum has had to pass over one of its values.
    pub fn has_unusable_value(&self) -> bool {
        self.template().layout.has_unusable_value
    }

    /// Whether the text is in its JSON outside the values, as a member's name is. It does not unpack.
    pub fn may_have_name(&self, name: &str) -> bool {
        let skeleton = &self.template().skeleton;
        skeleton.contains(&b'\\') || memchr::memmem::find(skeleton, name.as_bytes()).is_some()
    }

    /// Of its last write.
    pub fn stamp(&self) -> Stamp {
        let ending: &[u8; 8] = self
            .0
            .slice
            .last_chunk()
            .expect("a cart ends with its stamp and its length");
        Stamp(u32::from_le_bytes([ending[0], ending[1], ending[2], ending[3]]))
    }

    pub fn json_len(&self) -> usize {
        let length = self.0.slice.last_chunk().expect("a cart ends with its length");
        u32::from_le_bytes(*length) as usize
    }

    /// The JSON's fragments, from the start.
    fn fragments(&self) -> Fragments<'_> {
        let template = self.template();
        let mut further = self.runs();
        further.nth(template.layout.key_lists + template.layout.addends);
        Fragments {
            cart: self,
            skeleton: Runs(&template.skeleton),
            samples: Runs(&template.samples),
            further,
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        for [text, shared, rest] in self.fragments() {
            text.append_to::<USUAL_TEXT_BYTES>(out);
            shared.append_to::<USUAL_VALUE_BYTES>(out);
            rest.append_to::<USUAL_VALUE_BYTES>(out);
        }
    }

    /// Writes at most `max_bytes` of the JSON, from its start or from a bookmark. Returns where to go on, if anywhere.
    pub fn write_some_json(&self, from: Option<Bookmark>, max_bytes: usize, out: &mut Vec<u8>) -> Option<Bookmark> {
        let mut fragments = self.fragments();
        let mut done = 0;
        if let Some(bookmark) = from {
            fragments.go_to(bookmark.unread);
            done = bookmark.done;
        }
        let mut room = max_bytes;
        loop {
            let unread = fragments.unread();
            let mut start = 0;
            for part in fragments.next()?.map(Part::bytes) {
                let rest = &part[part.len().min(done.saturating_sub(start))..];
                start += part.len();
                out.extend_from_slice(&rest[..rest.len().min(room)]);
                if rest.len() > room {
                    let done = start - (rest.len() - room);
                    return Some(Bookmark { unread, done });
                }
                room -= rest.len();
            }
            done = 0;
        }
    }

    pub fn json(&self) -> Vec<u8> {
        let mut json = Vec::with_capacity(self.json_len());
        self.write_json(&mut json);
        json
    }

    /// The JSON, in a buffer that serves for one cart after another.
    pub fn text<'b>(&self, buffer: &'b mut Vec<u8>) -> &'b str {
        buffer.clear();
        self.write_json(buffer);
        simdutf8::basic::from_utf8(buffer).expect("a cart is text")
    }

    /// The cart that was packed.
    pub fn unpack(&self) -> Cart {
        let buffer = &mut Vec::with_capacity(self.json_len());
        Cart {
            updated_at: self.updated_at(),
            json: self.text(buffer).into(),
            id: str::from_utf8(self.id()).expect("an id is text").into(),
        }
    }

    /// The same for all its clones, and for no other cart.
    pub fn address(&self) -> usize {
        self.0.as_ptr().addr()
    }

    /// How many clones there are, this one included.
    pub fn owners(&self) -> usize {
        ThinArc::strong_count(&self.0)
    }

    /// The bytes of its allocation.
    pub fn size(&self) -> usize {
        const COUNT_AND_LENGTH: usize = 2 * size_of::<usize>();
        allocated(COUNT_AND_LENGTH + size_of::<Head>() + self.0.slice.len())
    }
}

/// A place in one cart's JSON.
#[derive(Clone, Copy)]
pub struct Bookmark {
    /// Where its fragment starts.
    unread: [usize; 3],
    /// How much of that fragment comes before it.
    done: usize,
}

/// Each fragment is a run of the template's text, and the two parts of the value that follows it.
struct Fragments<'a> {
    cart: &'a PackedCart,
    skeleton: Runs<'a>,
    samples: Runs<'a>,
    further: Runs<'a>,
}

impl Fragments<'_> {
    fn unread(&self) -> [usize; 3] {
        [&self.skeleton, &self.samples, &self.further].map(|runs| runs.0.len())
    }

    fn go_to(&mut self, unread: [usize; 3]) {
        let all = [&mut self.skeleton, &mut self.samples, &mut self.further];
        for (runs, unread) in all.into_iter().zip(unread) {
            runs.0 = &runs.0[runs.0.len() - unread..];
        }
    }
}

impl<'a> Iterator for Fragments<'a> {
    type Item = [Part<'a>; 3];

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        const FILLS: &str = "a cart fills its template";
        let text = self.skeleton.next_part()?;
        let [shared, rest] = match self.skeleton.byte() {
            Some(FURTHER) => {
                let sample = self.samples.next_part().expect(FILLS);
                self.further.next_against(sample).expect(FILLS)
            }
            Some(nth) => [Part::EMPTY, self.cart.runs().nth_part(nth.into()).expect(FILLS)],
            None => [Part::EMPTY; 2],
        };
        Some([text, shared, rest])
    }
}
