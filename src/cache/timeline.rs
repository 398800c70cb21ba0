//! A group's times and addends in the order of time, so that a count of any span visits no cart.
//!
//! They lie in *pages*, each with its own sums. A count adds up the pages within its span, and a part of one at each end.

use std::ops::Range;

use super::held::{Shared, Weigh};
use super::sorted::grow;
use super::totals::Totals;
use crate::event::Decimal;
use crate::query::Span;
use crate::time::Time;
use crate::wire::Sum;

/// A page is split past this many marks. So many addends, each below 10^18, cannot overflow an `i128`.
const MAX_PAGE: usize = 128;
/// Two pages are joined when they have no more than this together.
const JOINED_PAGE: usize = MAX_PAGE / 2;

/// A number to add up, in 16 bytes: its units, and below them its scale.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Addend(i128);

impl Addend {
    const SCALE_BITS: u32 = 5;

    fn new(number: Decimal) -> Self {
        Self((number.units << Self::SCALE_BITS) | i128::from(number.scale))
    }

    fn units(self) -> i128 {
        self.0 >> Self::SCALE_BITS
    }

    fn scale(self) -> u8 {
        self.0 as u8 % (1 << Self::SCALE_BITS)
    }
}

/// All that a timeline knows of a cart. Carts with equal marks are not told apart.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Mark {
    time: Time,
    addends: Vec<Addend>,
}

impl Mark {
    /// Each addend must be below 10^18.
    pub fn new(time: Time, addends: impl Iterator<Item = Decimal>) -> Self {
        Self {
            time,
            addends: addends.map(Addend::new).collect(),
        }
    }
}

/// At least one mark, in order.
#[derive(Clone)]
struct Page {
    times: Vec<Time>,
    /// Each mark's, one mark after another.
    addends: Vec<Addend>,
    /// One for each field.
    sums: Box<[Sum]>,
}

impl Weigh for Page {
    fn own_bytes(&self) -> usize {
        self.times.own_bytes() + self.addends.own_bytes() + size_of_val(&*self.sums)
    }
}

impl Page {
    fn new(times: Vec<Time>, addends: Vec<Addend>) -> Self {
        let sums = vec![Sum::default(); addends.len() / times.len()].into();
        let mut page = Self { times, addends, sums };
        page.add_up();
        page
    }

    fn len(&self) -> usize {
        self.times.len()
    }

    fn fields(&self) -> usize {
        self.sums.len()
    }

    fn comes_before(&self, at: usize, mark: &Mark) -> bool {
        let addends = || self.addends[at * self.fields()..][..self.fields()].cmp(&mark.addends);
        self.times[at].cmp(&mark.time).then_with(addends).is_lt()
    }

    /// The place of the first mark that does not come before this one.
    fn place_of(&self, mark: &Mark) -> usize {
        let first_as_late = self.times.partition_point(|&time| time < mark.time);
        let later = (first_as_late..self.len()).find(|&at| !self.comes_before(at, mark));
        later.unwrap_or(self.len())
    }

    /// The sum of one field, over some of the marks.
    fn sum_of(&self, marks: Range<usize>, field: usize) -> Sum {
        let mut units = 0;
        let mut scale = 0;
        for mark in self.addends[marks.start * self.fields()..marks.end * self.fields()].chunks_exact(self.fields()) {
            units += mark[field].units();
            scale = scale.max(mark[field].scale());
        }
        Sum::new(units, scale)
    }

    /// Adds the marks that the span admits.
    fn add_to(&self, totals: &mut Totals, span: Span) {
        let admits_first = totals.spans.admit(span, self.times[0]);
        let admits_last = totals.spans.admit(span, self.times[self.len() - 1]);
        if admits_first && admits_last {
            return totals.add_sums(self.len(), self.sums.iter().copied());
        }
        let [start, end] = [span.from, span.before].map(|end| self.times.partition_point(|&time| time < end));
        for next_to_an_end in [start.wrapping_sub(1), start, end.wrapping_sub(1), end] {
            if let Some(&time) = self.times.get(next_to_an_end) {
                totals.spans.admit(span, time);
            }
        }
        let marks = start..end.max(start);
        let sums = (0..self.fields()).map(|field| self.sum_of(marks.clone(), field));
        totals.add_sums(marks.len(), sums);
    }

    fn add_up(&mut self) {
        for field in 0..self.fields() {
            self.sums[field] = self.sum_of(0..self.len(), field);
        }
    }

    fn insert(&mut self, mark: &Mark) {
        let at = self.place_of(mark);
        let first_addend = at * self.fields();
        grow(&mut self.times, 1);
        grow(&mut self.addends, mark.addends.len());
        self.times.insert(at, mark.time);
        self.addends
            .splice(first_addend..first_addend, mark.addends.iter().copied());
        self.add_up();
    }

    fn remove(&mut self, mark: &Mark) {
        let at = self.place_of(mark);
        let fields = self.fields();
        self.times.remove(at);
        self.addends.drain(at * fields..(at + 1) * fields);
        // Carts keep moving to the latest page, and would leave their room behind in the others.
        if self.times.capacity() > self.len() + self.len() / 4 {
            self.shrink();
        }
        self.add_up();
    }

    fn shrink(&mut self) {
        self.times = self.times.to_vec();
        self.addends = self.addends.to_vec();
    }

    /// Returns the later half.
    fn split(&mut self) -> Self {
        let at = self.len() / 2;
        let later = Self::new(self.times.split_off(at), self.addends.split_off(at * self.fields()));
        self.shrink();
        self.add_up();
        later
    }

    fn joined(&self, later: &Self) -> Self {
        let times = [&self.times[..], &later.times].concat();
        let addends = [&self.addends[..], &later.addends].concat();
        Self::new(times, addends)
    }
}

/// Its copies share their pages until one of them changes a page.
#[derive(Clone)]
pub struct Timeline {
    pages: Vec<Shared<Page>>,
}

impl Weigh for Timeline {
    fn own_bytes(&self) -> usize {
        self.pages.own_bytes()
    }
}

impl Timeline {
    /// An estimate of the memory that it takes, given how many marks it has.
    pub fn bytes(&self, marks: usize) -> usize {
        const PAGE_OVERHEAD_BYTES: usize = 128;
        let fields = self.pages.first().map_or(0, |page| page.fields());
        let marks = marks * (size_of::<Time>() + fields * size_of::<Addend>());
        marks + marks / 8 + self.pages.len() * (PAGE_OVERHEAD_BYTES + fields * size_of::<Sum>())
    }

    pub fn new(mut marks: Vec<Mark>) -> Self {
        marks.sort_unstable();
        let page = |marks: &[Mark]| {
            let times = marks.iter().map(|mark| mark.time).collect();
            let addends: Vec<&[Addend]> = marks.iter().map(|mark| &mark.addends[..]).collect();
            Shared::new(Page::new(times, addends.concat()))
        };
        Self {
            pages: marks.chunks(MAX_PAGE).map(page).collect(),
        }
    }

    /// The first page that does not end before the mark, or else the last.
    fn page_for(&self, mark: &Mark) -> usize {
        let all_but_last = &self.pages[..self.pages.len() - 1];
        all_but_last.partition_point(|page| page.comes_before(page.len() - 1, mark))
    }

    pub fn insert(&mut self, mark: Mark) {
        if self.pages.is_empty() {
            *self = Self::new(vec![mark]);
            return;
        }
        let number = self.page_for(&mark);
        let page = self.pages[number].make_mut();
        page.insert(&mark);
        if page.len() > MAX_PAGE {
            let later = page.split();
            self.pages.insert(number + 1, Shared::new(later));
        }
    }

    /// The mark must be there.
    pub fn remove(&mut self, mark: &Mark) {
        let number = self.page_for(mark);
        if self.pages[number].len() == 1 {
            self.pages.remove(number).retire();
            return;
        }
        self.pages[number].make_mut().remove(mark);
        self.join_if_small(number);
        self.join_if_small(number.saturating_sub(1));
    }

    /// Joins a page with the next.
    fn join_if_small(&mut self, number: usize) {
        if let [page, next, ..] = &self.pages[number..]
            && page.len() + next.len() <= JOINED_PAGE
        {
            page.retire();
            self.pages[number] = Shared::new(page.joined(next));
            self.pages.remove(number + 1).retire();
        }
    }

    pub fn totals(&self, span: Span, fields: usize) -> Totals {
        let mut totals = Totals::zero(fields);
        for page in self.pages.iter().rev() {
            page.add_to(&mut totals, span);
            if page.times[0] < span.from {
                break;
            }
        }
        totals
    }
}

#[cfg(test)]
mod tests {
    use fastrand::Rng;

    use super::*;

    type Plain = (Time, Vec<Decimal>);

    /// Few times and few numbers, so that equal marks run across pages.
    fn plain(rng: &mut Rng, fields: usize) -> Plain {
        let numbers = ["0", "1", "-0.50", "2.125", "999999999999999999.999999999999999999"];
        let time = Time(rng.i64(0..12));
        let number = |_| Decimal::parse(rng.choice(numbers).unwrap().as_bytes()).unwrap();
        (time, (0..fields).map(number).collect())
    }

    fn mark((time, numbers): &Plain) -> Mark {
        Mark::new(*time, numbers.iter().copied())
    }

    fn by_walking(carts: &[Plain], span: Span, fields: usize) -> Totals {
        let mut totals = Totals::zero(fields);
        for (time, numbers) in carts {
            if totals.spans.admit(span, *time) {
                totals.add_cart(numbers.iter().copied());
            }
        }
        totals
    }

    #[test]
    fn totals_of_any_span_equal_a_walk_through_the_carts_as_they_come_and_go() {
        for seed in 0..9 {
            let rng = &mut Rng::with_seed(seed);
            let fields = seed as usize % 3;
            let mut carts: Vec<Plain> = (0..rng.usize(..300)).map(|_| plain(rng, fields)).collect();
            let mut timeline = Timeline::new(carts.iter().map(mark).collect());
            // It grows, and then drains.
            for step in 0..2400 {
                let removals_in_ten = if step < 1000 { 2 } else { 9 };
                if rng.u8(..10) < removals_in_ten && !carts.is_empty() {
                    timeline.remove(&mark(&carts.swap_remove(rng.usize(..carts.len()))));
                } else {
                    carts.push(plain(rng, fields));
                    timeline.insert(mark(&carts[carts.len() - 1]));
                }
                let from = rng.i64(0..13);
                let span = Span {
                    from: Time(from),
                    before: Time(rng.i64(from..20)),
                };
                assert_eq!(timeline.totals(span, fields), by_walking(&carts, span, fields));
                assert!(
                    timeline.pages.len() <= 2 + carts.len() * 4 / JOINED_PAGE,
                    "pages stay few"
                );
            }
        }
    }
}
