//! Asks every broker about the topic, since no single one can be believed.
//!
//! A broker that has lost the controller goes on describing the cluster as it was, with itself as a
//! leader. librdkafka asks the broker that it used last, so by itself it may never learn better. A
//! census also cures that: a client drops a broker as soon as another's answer no longer lists it.

use std::time::{Duration, Instant};

use rdkafka::client::{Client, ClientContext};

use super::admin::{Description, Requests, TIMEOUT};
use super::error::{Error, Result};

/// Once most brokers have answered, the rest have this long. One that is down must not stop every probe.
const GRACE: Duration = Duration::from_millis(250);

/// A broker's description of the topic, or why it has none.
type Answer = std::result::Result<Description, String>;

/// The topic as more than half of the brokers describe it, if none says otherwise. Blocks.
pub(super) fn census(client: &Client<impl ClientContext>, topic: &str) -> Result<Description> {
    let brokers = brokers(client, topic)?;
    let requests = Requests::new(client, topic)?;
    for &broker in &brokers {
        requests.describe_topic(broker);
    }
    let mut answers = Vec::new();
    let mut deadline = Instant::now() + TIMEOUT;
    for _ in &brokers {
        let Some(reply) = requests.next(deadline.saturating_duration_since(Instant::now())) else {
            break;
        };
        if reply.check().is_ok() {
            answers.push(reply.description().map_err(|failure| failure.text));
        }
        if is_majority(answers.len(), brokers.len()) {
            deadline = deadline.min(Instant::now() + GRACE);
        }
    }
    agreed(answers, brokers.len()).map_err(|cause| Error(format!("topic {topic}: {cause}")))
}

/// Those that any one of them takes to be alive.
pub(super) fn brokers(client: &Client<impl ClientContext>, topic: &str) -> Result<Vec<i32>> {
    let metadata = client.fetch_metadata(Some(topic), TIMEOUT)?;
    Ok(metadata.brokers().iter().map(|broker| broker.id()).collect())
}

fn is_majority(answers: usize, brokers: usize) -> bool {
    2 * answers > brokers
}

fn agreed(mut answers: Vec<Answer>, brokers: usize) -> Answer {
    if !is_majority(answers.len(), brokers) {
        return Err(format!("only {} of {brokers} brokers answer", answers.len()));
    }
    answers.dedup();
    if answers.len() > 1 {
        return Err("the brokers disagree about its partitions or their leaders".to_owned());
    }
    let description = answers.remove(0)?;
    if description.leaders.is_empty() {
        return Err("it has no partitions yet".to_owned());
    }
    match description.leaders.iter().position(Option::is_none) {
        Some(partition) => Err(format!("partition {partition} has no leader")),
        None => Ok(description),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn says(id: &str, leaders: &[i32]) -> Answer {
        Ok(Description {
            id: id.to_owned(),
            leaders: leaders.iter().copied().map(Some).collect(),
        })
    }

    #[test]
    fn more_than_half_of_the_brokers_must_answer() {
        let verdict = |answers, brokers| agreed(vec![says("a", &[1]); answers], brokers).is_ok();
        assert!(verdict(1, 1) && verdict(2, 3) && verdict(3, 4));
        assert!(!verdict(0, 0) && !verdict(1, 2) && !verdict(1, 3) && !verdict(2, 4));
    }

    #[test]
    fn one_broker_that_knows_of_another_leader_partition_or_topic_outweighs_the_rest() {
        for other in [
            says("a", &[2]),
            says("a", &[1, 1]),
            says("b", &[1]),
            Err("unknown".into()),
        ] {
            let answers = vec![says("a", &[1]), says("a", &[1]), other];
            assert!(agreed(answers, 3).unwrap_err().contains("disagree"));
        }
    }
}
