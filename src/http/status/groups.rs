//! The groups that the page shows as bars.

use std::cmp::Reverse;

use serde::Serialize;

use crate::cache::Index;

const BUSIEST_GROUPS: usize = 8;

#[derive(Serialize)]
pub(super) struct GroupReport {
    /// Its values, joined by NUL.
    key: String,
    count: usize,
}

/// Among those whose key has the `sought` text in any case. One whose whole key is that comes first.
pub(super) fn busiest(index: &Index, sought: &str) -> Vec<GroupReport> {
    let in_lower_case = sought.to_lowercase();
    // Lower is better. `None` is no match.
    let distance = |key: &[u8]| {
        if sought.is_empty() || key == sought.as_bytes() {
            return Some(0);
        }
        let key = String::from_utf8_lossy(key).to_lowercase();
        key.contains(&in_lower_case)
            .then(|| if key == in_lower_case { 1 } else { 2 })
    };
    let mut ranked: Vec<_> = index
        .groups()
        .filter_map(|group| Some((distance(group.key())?, Reverse(group.count()), group.key())))
        .collect();
    if ranked.len() > BUSIEST_GROUPS {
        ranked.select_nth_unstable(BUSIEST_GROUPS);
        ranked.truncate(BUSIEST_GROUPS);
    }
    ranked.sort_unstable();
    let report = |(_, Reverse(count), key)| GroupReport {
        key: String::from_utf8_lossy(key).into_owned(),
        count,
    };
    ranked.into_iter().map(report).collect()
}
