//! From publish to visible, and Postgres's load meanwhile and at rest.
//!
//! Every contender is timed in the same way: a client asks for one warehouse each millisecond.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::thread::sleep;
use std::time::Duration;

use cart_replica::time::Time;
use serde::Deserialize;

use crate::connection::{Address, Ask};
use crate::contender::Contender;
use crate::figures::{Figures, percentile};
use crate::machine::{cpu_seconds, rates};
use crate::measures::{BUSY_POSTGRES, DELAY_P50, DELAY_P90, DELAY_P99, FIRST_DELAY, IDLE_POSTGRES, POD, RELEASE};
use crate::stage::Stage;

const EVENTS_A_SECOND: u32 = 1000;
const ASK_EVERY: Duration = Duration::from_millis(1);
/// Events count from this long after the first. How long idle pods take to wake is measured by itself.
const LEAD: Duration = Duration::from_millis(300);
/// The clients go on for this long after the last event that counts.
const LONGEST_DELAY: Duration = Duration::from_millis(500);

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

/// For each state of the watched warehouse that is due in this time, the milliseconds until the last server shows it.
fn worst_delays(addresses: &[Address], warehouse: &str, counted: Range<Time>) -> impl FnOnce() -> Vec<f64> + use<> {
    let until = counted.end + LONGEST_DELAY;
    let answers = std::thread::scope(|scope| {
        let clients = Vec::from_iter(
            addresses
                .iter()
                .map(|&address| scope.spawn(move || poll(address, warehouse, until))),
        );
        Vec::from_iter(clients.into_iter().map(|client| client.join().unwrap()))
    });
    // Parsing them all takes a while, and must not be part of what is measured.
    move || {
        let on_each = Vec::from_iter(answers.iter().map(|answers| delays_in(answers, &counted)));
        let on = |delays: &HashMap<State, f64>, state| delays.get(state).copied().unwrap_or(f64::INFINITY);
        let states: HashSet<&State> = on_each.iter().flat_map(HashMap::keys).collect();
        let worst = |state| on_each.iter().map(|delays| on(delays, state)).fold(0.0, f64::max);
        states.into_iter().map(worst).collect()
    }
}

/// What one contender's turn found.
struct Turn {
    delays: Vec<f64>,
    /// In cores.
    postgres_cpu: Option<f64>,
}

fn take_turn(contender: &mut Contender, duration: Duration) -> Turn {
    let addresses = contender.addresses();
    let postmaster = contender.database().map(|database| database.postmaster());
    let warehouse = &contender.shop.workload.watch_one();
    let from = Time::system() + LEAD;
    let mut delays = None;
    let watch = || delays = Some(worst_delays(&addresses, warehouse, from..from + duration));
    let cpu = || [postmaster.map_or(0.0, cpu_seconds)];
    let [postgres_cpu] = contender.shop.while_arriving(EVENTS_A_SECOND, || rates(cpu, watch));
    Turn {
        delays: delays.unwrap()(),
        postgres_cpu: postmaster.map(|_| postgres_cpu),
    }
}

/// The worst delay among a few events that are published together.
fn first_delay(contender: &mut Contender) -> f64 {
    const EVENTS: usize = 100;
    let addresses = contender.addresses();
    let shop = &mut contender.shop;
    let warehouse = &shop.workload.watch_one();
    let now = Time::system();
    shop.topic
        .publish((0..EVENTS).map(|_| shop.workload.change(now).message()));
    let counted = now - ASK_EVERY..now + ASK_EVERY;
    worst_delays(&addresses, warehouse, counted)()
        .into_iter()
        .fold(0.0, f64::max)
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
        // Not counted: its producer has yet to connect.
        first_delay(build);
    }
    for _ in 0..stage.plan.runs {
        sleep(stage.plan.beat * 4);
        let cpu = || builds.each_ref().map(|build| build.database().unwrap().cpu());
        for (build, cores) in builds.iter().zip(rates(cpu, || sleep(stage.plan.beat * 5))) {
            figures.add_for(build.name, IDLE_POSTGRES, 100.0 * cores);
        }
        for build in &mut builds {
            figures.add_for(build.name, FIRST_DELAY, first_delay(build));
        }
    }
}
