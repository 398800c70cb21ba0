//! Which stage holds back the as-of time.

use std::time::{Duration, Instant};

use serde::Serialize;

use super::observation::{Observation, Observations};
use crate::catalog::Catalog;
use crate::runtime::Health;

/// A healthy stage is well within this.
const LATE: Duration = Duration::from_millis(2500);
/// However tight the settings, these are normal: each is twice the time between two of its kind.
const USUAL_OBSERVATION_AGE: Duration = Duration::from_secs(2);
const USUAL_PROBE_AGE: Duration = Duration::from_secs(1);

/// The pipeline as the runbook divides it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub enum Stage {
    Kafka,
    Registry,
    Workers,
    Postgres,
    Cache,
    /// In a follower, it is all there is.
    Upstream,
}

/// The stage that is behind, and why.
#[derive(Debug, Serialize)]
pub struct Behind {
    pub stage: Stage,
    pub why: String,
}

/// Names the stage from what the monitor has seen, and the reason from its actor's last error.
#[derive(Clone)]
pub struct Diagnoser {
    pub observations: Observations,
    pub health: Health,
    pub max_staleness: Duration,
    pub uses_kafka: bool,
    pub is_follower: bool,
    pub catalog: Catalog,
}

impl Diagnoser {
    /// `None` if a cache of this staleness is not behind.
    pub fn behind(&self, staleness: Option<Duration>) -> Option<Behind> {
        let observation = self.observations.latest();
        let symptoms = Symptoms {
            staleness,
            observation: observation.as_deref(),
            max_staleness: self.max_staleness,
            uses_kafka: self.uses_kafka,
            now: Instant::now(),
        };
        let suspect = symptoms.suspect()?;
        if self.is_follower {
            let trouble = self.health.trouble("follower");
            return Some(Behind {
                stage: Stage::Upstream,
                why: trouble.unwrap_or_else(|| "it is behind itself, or its carts are still being loaded".to_owned()),
            });
        }
        if let Some(error) = self.catalog.trouble().filter(|_| suspect.stage == Stage::Workers) {
            return Some(Behind {
                stage: Stage::Registry,
                why: error.to_string(),
            });
        }
        // It is the member of the group that knows why a partition is not read.
        let parent = (suspect.actor == "reader").then_some("partitions");
        let mut actors = parent.into_iter().chain([suspect.actor]);
        let trouble = actors.find_map(|actor| self.health.trouble(actor));
        Some(Behind {
            stage: suspect.stage,
            why: trouble.unwrap_or_else(|| suspect.usual_reason.to_owned()),
        })
    }
}

#[derive(Clone, Copy)]
struct Symptoms<'a> {
    staleness: Option<Duration>,
    observation: Option<&'a Observation>,
    max_staleness: Duration,
    uses_kafka: bool,
    now: Instant,
}

struct Suspect {
    stage: Stage,
    actor: &'static str,
    /// For when the actor has no error to show.
    usual_reason: &'static str,
}

impl Symptoms<'_> {
    /// A stalled stage backs up those before it, so the later ones are asked first.
    fn suspect(&self) -> Option<Suspect> {
        let suspect = |stage, actor, usual_reason| {
            Some(Suspect {
                stage,
                actor,
                usual_reason,
            })
        };
        let late = LATE.min(self.max_staleness / 2);
        if self.staleness.is_some_and(|age| age <= 2 * late) {
            return None;
        }
        let is_recent = |seen: &&Observation| self.now - seen.taken < late.max(USUAL_OBSERVATION_AGE);
        let Some(Observation { ledger, backlog, .. }) = self.observation.filter(is_recent) else {
            return suspect(Stage::Postgres, "monitor", "it does not answer");
        };
        let probe_age = ledger.topic.as_ref().map(|topic| ledger.now.since(topic.probed_at));
        let is_probed = probe_age.is_some_and(|age| age < late.max(USUAL_PROBE_AGE));

        if backlog.oldest > late {
            suspect(Stage::Workers, "worker", "tasks wait in the queue")
        } else if self.uses_kafka && !is_probed {
            suspect(Stage::Kafka, "prober", "the brokers do not answer")
        } else if ledger.topic.is_some() && !is_probed {
            let reason = "the schema is filled from a topic that no pod reaches, and this one has no `kafka.brokers`; \
                          see \"Changing the topic\" in the manual";
            suspect(Stage::Kafka, "prober", reason)
        } else if ledger.unread() > 0 {
            let reason = "records wait to be read, or stand behind a producer's open transaction";
            suspect(Stage::Kafka, "reader", reason)
        } else {
            suspect(Stage::Cache, "refresher", "it is loading from Postgres")
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Mark;
    use crate::model::seconds;
    use crate::postgres::ledger::{Ledger, Position, Topic};
    use crate::postgres::queue::Backlog;
    use crate::time::Time;

    /// With its latest probe and its oldest task this many seconds old.
    fn observation(probe_age: u64, task_age: u64, unread: i64) -> Observation {
        let now = Time(0) + seconds(1000);
        let topic = Topic {
            positions: vec![Position::default()],
            ends: vec![Mark {
                offset: unread,
                leader_epoch: 0,
            }],
            probed_at: now - seconds(probe_age),
            ..Topic::default()
        };
        Observation {
            taken: Instant::now(),
            ledger: Ledger {
                epoch: Default::default(),
                now,
                replica_id: String::new(),
                topic: Some(topic),
            },
            backlog: Backlog {
                oldest: seconds(task_age),
                ..Backlog::default()
            },
            dead_letters: 0,
        }
    }

    fn stale(observation: &Observation) -> Symptoms<'_> {
        Symptoms {
            staleness: Some(seconds(30)),
            observation: Some(observation),
            max_staleness: seconds(120),
            uses_kafka: true,
            now: observation.taken,
        }
    }

    fn blamed(symptoms: Symptoms) -> Option<(Stage, &'static str)> {
        symptoms.suspect().map(|suspect| (suspect.stage, suspect.actor))
    }

    #[test]
    fn the_latest_stage_that_is_late_gets_the_blame() {
        assert_eq!(blamed(stale(&observation(9, 9, 5))), Some((Stage::Workers, "worker")));
        assert_eq!(blamed(stale(&observation(9, 0, 5))), Some((Stage::Kafka, "prober")));
        assert_eq!(blamed(stale(&observation(0, 0, 5))), Some((Stage::Kafka, "reader")));
        assert_eq!(blamed(stale(&observation(0, 0, 0))), Some((Stage::Cache, "refresher")));
    }

    #[test]
    fn an_old_observation_or_none_blames_postgres() {
        let seen = observation(9, 9, 5);
        let mut symptoms = stale(&seen);
        symptoms.now += seconds(3);
        assert_eq!(blamed(symptoms), Some((Stage::Postgres, "monitor")));
        symptoms.observation = None;
        symptoms.staleness = None;
        assert_eq!(blamed(symptoms), Some((Stage::Postgres, "monitor")));
    }

    #[test]
    fn nothing_is_behind_while_the_cache_is_fresh_enough_for_its_settings() {
        let seen = observation(9, 0, 0);
        let mut symptoms = stale(&seen);
        symptoms.staleness = Some(seconds(4));
        assert_eq!(blamed(symptoms), None);
        symptoms.max_staleness = seconds(2);
        assert_eq!(blamed(symptoms), Some((Stage::Kafka, "prober")));
        symptoms.uses_kafka = false;
        assert!(symptoms.suspect().unwrap().usual_reason.contains("no `kafka.brokers`"));
    }
}
