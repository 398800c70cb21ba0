//! The text that carts have in common.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

/// In place of the number of a run: the blank takes the cart's next further value.
pub(super) const FURTHER: u8 = u8::MAX;

/// The memory that all of one cache's templates take.
#[derive(Clone, Default)]
pub(in crate::cache) struct TemplateBytes(Arc<AtomicUsize>);

impl TemplateBytes {
    pub fn get(&self) -> usize {
        self.0.load(Ordering::Relaxed)
    }
}

pub(super) struct Template {
    /// ```text
    /// (a run of text, source: u8) for each blank | a run of text
    /// ```
    ///
    /// A blank takes the cart's run of that number, unless the source is [`FURTHER`].
    pub skeleton: Box<[u8]>,
    /// A run for each further value of the first cart. Others often have the same status, or the same date.
    pub samples: Box<[u8]>,
    pub layout: Layout,
    all_templates: TemplateBytes,
}

/// What its carts' first runs are.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Layout {
    pub key_lists: usize,
    pub addends: usize,
    pub has_unusable_value: bool,
}

impl Template {
    pub fn new(skeleton: &[u8], samples: Vec<u8>, layout: Layout, all_templates: &TemplateBytes) -> Self {
        let template = Self {
            skeleton: skeleton.into(),
            samples: samples.into(),
            layout,
            all_templates: all_templates.clone(),
        };
        all_templates.0.fetch_add(template.size(), Ordering::Relaxed);
        template
    }

    fn size(&self) -> usize {
        const ARC_COUNTS: usize = 2 * size_of::<usize>();
        ARC_COUNTS + size_of::<Self>() + self.skeleton.len() + self.samples.len()
    }
}

impl Drop for Template {
    fn drop(&mut self) {
        self.all_templates.0.fetch_sub(self.size(), Ordering::Relaxed);
    }
}
