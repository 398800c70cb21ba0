//! How long to wait before trying again.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

const FIRST_DELAY: Duration = Duration::from_millis(50);
/// By then any delay has reached its limit.
const MAX_DOUBLINGS: u32 = 16;

/// 50 to 100 ms at first, and twice that for each earlier failure, up to `longest`. The spread
/// keeps pods that failed together from trying again together.
pub fn back_off(earlier_failures: u32, longest: Duration) -> Duration {
    let mut delays = ExponentialBuilder::new()
        .with_min_delay(FIRST_DELAY)
        // The jitter adds up to as much again.
        .with_max_delay(longest / 2)
        .with_jitter()
        .without_max_times()
        .build();
    let nth = earlier_failures.min(MAX_DOUBLINGS) as usize;
    delays.nth(nth).expect("the delays never end")
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn delays_double_up_to_the_limit_and_differ_from_one_another() {
        let longest = Duration::from_secs(1);
        for (failures, least_millis) in [(0, 50), (1, 100), (3, 400), (4, 500), (u32::MAX, 500)] {
            let delays: HashSet<Duration> = (0..20).map(|_| back_off(failures, longest)).collect();
            let expected = least_millis - 1..=2 * least_millis;
            assert!(delays.iter().all(|delay| expected.contains(&delay.as_millis())));
            assert!(delays.len() > 10);
        }
    }
}
