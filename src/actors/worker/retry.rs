//! What becomes of tasks whose write failed: they are tried again, alone, then in halves, until a
//! single record that keeps being rejected is set aside.
//!
//! No task is blamed unless a *canary*, a made-up cart, can be written. A store that rejects every
//! write has an outage, whatever its error says.

use std::time::Duration;

use crate::back_off::back_off;

/// A single record is set aside once it has been rejected this often.
const MAX_FAILURES: i32 = 5;
const LONGEST_DELAY: Duration = Duration::from_secs(5);

/// One failed write.
#[derive(Clone, Copy)]
pub(super) struct Failure {
    /// The error says that the data may be the cause. Otherwise it is a timeout or an outage.
    pub rejected: bool,
    pub tasks: usize,
    /// The most writes that any of the tasks had failed before.
    pub retries: i32,
    /// How many of those were held against it.
    pub failures: i32,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Action {
    Retry,
    Split,
    Bury,
}

#[derive(Debug, PartialEq, Eq)]
pub(super) struct Verdict {
    pub action: Action,
    /// The failure is held against the task.
    pub own_fault: bool,
    /// The worker should back off too.
    pub is_outage: bool,
}

impl Failure {
    /// Whether one task has failed often enough by itself to be worth a canary.
    pub fn has_suspect(&self) -> bool {
        // A task that only times out may be too heavy, or may need a row that somebody holds.
        let retries_before_suspicion = if self.rejected { 1 } else { 2 };
        self.tasks == 1 && self.retries >= retries_before_suspicion
    }

    /// `suspect_records` is the size of the suspect, if there is one and the canary was written.
    pub fn verdict(&self, suspect_records: Option<usize>) -> Verdict {
        let own_fault = self.rejected && suspect_records.is_some();
        let action = match suspect_records {
            Some(2..) => Action::Split,
            _ if own_fault && self.failures + 1 >= MAX_FAILURES => Action::Bury,
            _ => Action::Retry,
        };
        let is_first_rejection = self.rejected && self.retries == 0;
        Verdict {
            action,
            own_fault,
            is_outage: !own_fault && !is_first_rejection,
        }
    }

    /// Until the tasks are due again.
    pub fn delay(&self) -> Duration {
        back_off(self.retries.unsigned_abs(), LONGEST_DELAY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What happens to a task that always fails, until it is split or buried.
    fn fate(rejected: bool, canary_is_written: bool, records: usize) -> Vec<Verdict> {
        let mut failure = Failure {
            rejected,
            tasks: 1,
            retries: 0,
            failures: 0,
        };
        let mut verdicts: Vec<Verdict> = Vec::new();
        while verdicts.len() < 100 && verdicts.last().is_none_or(|last| last.action == Action::Retry) {
            let is_suspect = failure.has_suspect() && canary_is_written;
            let verdict = failure.verdict(is_suspect.then_some(records));
            failure.retries += 1;
            failure.failures += i32::from(verdict.own_fault);
            verdicts.push(verdict);
        }
        verdicts
    }

    #[test]
    fn a_rejected_record_is_buried_after_five_failures_of_its_own_and_no_worker_backs_off() {
        let verdicts = fate(true, true, 1);
        assert_eq!(verdicts.iter().filter(|verdict| verdict.own_fault).count(), 5);
        assert_eq!(verdicts.last().unwrap().action, Action::Bury);
        assert!(verdicts.iter().all(|verdict| !verdict.is_outage));
    }

    #[test]
    fn a_task_of_several_records_is_split_sooner_if_it_is_rejected_than_if_it_times_out() {
        let actions = |rejected| Vec::from_iter(fate(rejected, true, 2).into_iter().map(|verdict| verdict.action));
        assert_eq!(actions(true), [Action::Retry, Action::Split]);
        assert_eq!(actions(false), [Action::Retry, Action::Retry, Action::Split]);
    }

    #[test]
    fn nothing_is_ever_buried_for_timing_out_or_while_the_canary_is_rejected_too() {
        for verdicts in [fate(false, true, 1), fate(true, false, 1), fate(true, false, 2)] {
            assert_eq!(verdicts.len(), 100);
            assert!(verdicts.iter().all(|verdict| !verdict.own_fault));
            assert!(verdicts[1..].iter().all(|verdict| verdict.is_outage));
        }
    }

    #[test]
    fn tasks_that_failed_together_are_not_suspected() {
        let together = Failure {
            rejected: true,
            tasks: 2,
            retries: 9,
            failures: 9,
        };
        assert!(!together.has_suspect());
        assert_eq!(together.verdict(None).action, Action::Retry);
    }
}
