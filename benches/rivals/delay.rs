//! From publish to visible, and Postgres's load meanwhile and at rest.
//!
//! Every contender is timed in the same way: a client asks for one warehouse each millisecond.

use std::collections::HashMap;
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use cart_replica::time::Time;
use serde::Deserialize;

use crate::connection::{Address, Ask};
use crate::contender::Contender;
use crate::figures::{Figures, percentile};
use crate::machine::{cpu_seconds, rates};
use crate::measures::{BUSY_POSTGRES, DELAY_P50, DELAY_P90, DELAY_P99, IDLE_POSTGRES, POD, RELEASE};
use crate::stage::Stage;

const EVENTS_A_SECOND: u32 = 1000;
const ASK_EVERY: Duration = Duration::from_millis(1);
/// The clients go on for this long after the last event that counts. The first comes this long after they begin,
/// so that idle pods have woken.
const LONGEST_DELAY: Duration = Duration::from_millis(300);

#[derive(Deserialize)]
struct List {
    carts: Vec<State>,
}

#[derive(Deserialize, PartialEq, Eq, Hash)]
struct State {
    cart_id: String,
    updated_at: jiff::Timestamp,
}

/// Each answer that differs from the one before it, and when it came.
fn poll(address: Address, warehouse: &str, until: Time) -> Vec<(Time, Vec<u8>)> {
    let request = address.request(Ask::Get, warehouse);
    let mut connection = address.connect();
    let mut answers: Vec<(Time, Vec<u8>)> = Vec::new();
    while Time::system() < until {
        let body = connection.ask(&request);
        if answers.last().is_none_or(|(_, last)| *last != body) {
            answers.push((Time::system(), body));
        }
        sleep(ASK_EVERY);
    }
    answers
}

/// For each state that was due in this time, the milliseconds until an answer had it.
fn delays_in(answers: &[(Time, Vec<u8>)], counted: &Range<Time>) -> HashMap<State, f64> {
    let mut delays = HashMap::new();
    for (came, body) in answers {
        for state in serde_json::from_slice::<List>(body).unwrap().carts {
            let due = Time(state.updated_at.as_nanosecond() as i64);
            if counted.contains(&due) {
                delays.entry(state).or_insert(came.since(due).as_secs_f64() * 1e3);
            }
        }
    }
    delays
}

/// What one contender's turn found.
struct Turn {
    /// Until the last of its servers showed each event.
    delays: Vec<f64>,
    /// In cores.
    postgres_cpu: Option<f64>,
}

fn take_turn(contender: &mut Contender, duration: Duration) -> Turn {
    let addresses = contender.addresses();
    let postmaster = contender.database().map(|database| database.postmaster());
    let workload = &mut contender.shop.workload;
    let watched = *workload.watched.insert(workload.warehouses.len() - 1);
    let warehouse = &workload.warehouses[watched].0.clone();

    let mut answers = Vec::new();
    let from = Time::system() + LONGEST_DELAY;
    let counted = from..from + duration;
    let until = counted.end + LONGEST_DELAY;
    let poll_all = || {
        std::thread::scope(|scope| {
            let clients = Vec::from_iter(
                addresses
                    .iter()
                    .map(|&address| scope.spawn(move || poll(address, warehouse, until))),
            );
            answers.extend(clients.into_iter().map(|client| client.join().unwrap()));
        });
    };
    let cpu = || [postmaster.map_or(0.0, cpu_seconds)];
    let [postgres_cpu] = contender.shop.while_arriving(EVENTS_A_SECOND, || rates(cpu, poll_all));

    let mut worst = HashMap::<State, f64>::new();
    for (state, delay) in answers.iter().flat_map(|answers| delays_in(answers, &counted)) {
        let known = worst.entry(state).or_default();
        *known = known.max(delay);
    }
    Turn {
        delays: worst.into_values().collect(),
        postgres_cpu: postmaster.map(|_| postgres_cpu),
    }
}

fn add_run(name: &str, turns: &[Turn], figures: &mut Figures) {
    let mut delays = Vec::from_iter(turns.iter().flat_map(|turn| turn.delays.iter().copied()));
    for (measure, percent) in [(DELAY_P50, 50), (DELAY_P90, 90), (DELAY_P99, 99)] {
        figures.add_for(name, measure, percentile(&mut delays, percent));
    }
    if let Some(cores) = turns.iter().map(|turn| turn.postgres_cpu).sum::<Option<f64>>() {
        figures.add_for(name, BUSY_POSTGRES, 100.0 * cores / turns.len() as f64);
    }
}

pub fn measure(stage: &Stage, figures: &mut Figures) {
    println!("From publish to visible");
    let plan = stage.plan;
    let mut contenders = [
        Contender::replica(stage, POD),
        Contender::replica(stage, RELEASE),
        Contender::streams(stage.shop(1)),
        Contender::redis(stage.shop(1), Ask::Get),
    ];
    for contender in &mut contenders {
        contender.grow_to(2);
        // For the compilers of the broker and of Kafka Streams, which have met only large batches so far.
        take_turn(contender, plan.beat * 5);
    }
    for _ in 0..plan.runs {
        let mut turns = contenders.each_ref().map(|_| Vec::new());
        for _ in 0..plan.turns().div_ceil(2) {
            for (contender, turns) in contenders.iter_mut().zip(&mut turns) {
                turns.push(take_turn(contender, plan.beat * 2));
            }
        }
        for (contender, turns) in contenders.iter().zip(turns) {
            add_run(contender.name, &turns, figures);
        }
    }
    contenders.iter().for_each(|contender| contender.check(Ask::Get));

    let [pods, release, rivals @ ..] = contenders;
    drop(rivals);
    at_rest(stage, [pods, release], figures);
}

/// Both builds at the same time.
fn at_rest(stage: &Stage, mut builds: [Contender; 2], figures: &mut Figures) {
    println!("Postgres's load with 8 idle pods");
    for build in &mut builds {
        build.grow_to(8);
        build.database().unwrap().settle();
    }
    sleep(stage.plan.beat * 5);
    for _ in 0..stage.plan.runs {
        let cpu = || builds.each_ref().map(|build| build.database().unwrap().cpu());
        for (build, cores) in builds.iter().zip(rates(cpu, || sleep(stage.plan.beat * 5))) {
            figures.add_for(build.name, IDLE_POSTGRES, 100.0 * cores);
        }
    }
}
