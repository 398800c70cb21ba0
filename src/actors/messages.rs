//! Everything that the actors say to one another, in the order of the pipeline.
//!
//! A *request* carries work, and its sender waits for the reply. A *notice* says what has happened,
//! and only saves time: its receiver would have found out by itself at its next turn.

use std::sync::Arc;

use crate::cache::relay::{self, Subscription};
use crate::cache::{Arrival, Cursor, Differs, Loaded, TooManyFilters, Update, View, Watch};
use crate::event::{Event, Null};
use crate::holes::{Evidence, Holes};
use crate::postgres;
use crate::postgres::dead_letters::Letter;
use crate::postgres::queue::{Advance, NewTask, TaskId};
use crate::query::Query;
use crate::runtime::Message;
use crate::time::Time;

macro_rules! notices {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug)]
        pub struct $name;

        impl Message for $name {
            type Reply = ();
        }
    )*};
}

notices! {
    /// librdkafka → partitions: the consumer group has something to say.
    GroupEvent;
    /// librdkafka or partitions → reader: there are records, or other partitions.
    RecordsArrived;
    /// Enqueuer, refresher or worker → a worker: there are tasks that nobody has claimed.
    TasksWaiting;
    /// Writer or prober → refresher: there is a new feed row, or a new probe.
    StoreChanged;
    /// Prober → monitor: a position was made or moved.
    PositionsChanged;
    /// Monitor → partitions: there is a new observation.
    Observed;
    /// HTTP → prober and refresher, or timekeeper: a client is waiting for a later as-of time.
    ClientWaiting;
    /// Pod → cache writer: it is shutting down, and watchers should move to another.
    ShuttingDown;
}

/// Reader → enqueuer. For each, the reply says whether the position was still the reader's.
pub struct QueueRecords(pub Vec<Advance>);

impl Message for QueueRecords {
    type Reply = postgres::Result<Vec<bool>>;
}

/// HTTP → enqueuer: one request's events. After a good reply, they are durable.
pub struct QueuePost(pub Vec<NewTask>);

impl Message for QueuePost {
    type Reply = postgres::Result<()>;
    const CAPACITY: usize = 1024;
}

/// What a worker made of one task.
pub struct Decoded {
    pub task: TaskId,
    pub events: Vec<Event>,
    pub nulls_by_key: Vec<Null>,
    /// How many of those have no event beside them, since their key names no cart.
    pub unnamed_nulls: u64,
    pub letters: Vec<Letter>,
    /// How many records were about no cart.
    pub ignored: u64,
    pub newest_event: Time,
    pub evidence: Evidence,
    /// Its write kept failing, so all its records are among the letters.
    pub is_buried: bool,
}

impl Decoded {
    pub fn nothing_of(task: TaskId) -> Self {
        Self {
            task,
            events: Vec::new(),
            nulls_by_key: Vec::new(),
            unnamed_nulls: 0,
            letters: Vec::new(),
            ignored: 0,
            newest_event: Time(0),
            evidence: Evidence::default(),
            is_buried: false,
        }
    }
}

/// How far some work has got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    Finished,
    /// A part is done for good. The tasks must be worked again.
    Unfinished,
}

/// Worker → writer. Once it is finished, the tasks are gone and their events are in the store.
pub struct Write {
    pub tasks: Vec<Decoded>,
    /// These have failed before, and must not drag others down with them.
    pub alone: bool,
}

impl Message for Write {
    type Reply = postgres::Result<Progress>;
    const CAPACITY: usize = 4;
}

/// What the cache holds is unknown, so it takes only a full load.
#[derive(Debug, thiserror::Error)]
pub enum NeedsLoad {
    #[error("the cache must be loaded again")]
    Panicked,
    #[error("{0}, so it is loaded again")]
    Differs(#[from] Differs),
}

/// Refresher or follower → cache writer: a full load.
pub struct Replace(pub Loaded, pub Arrival, pub Holes);

impl Message for Replace {
    type Reply = ();
}

/// Refresher or follower → cache writer: the next changes. With an arrival, the cache is then that fresh.
/// The reply says how many carts the update's checksum covered.
pub struct Apply(pub Update, pub Option<Arrival>);

impl Message for Apply {
    type Reply = Result<usize, NeedsLoad>;
}

/// HTTP → cache writer: a snapshot or what differs from the cursor, and every change after it.
pub struct OpenWatch(pub Arc<Query>, pub Option<Cursor>);

impl Message for OpenWatch {
    type Reply = Result<View<Watch>, TooManyFilters>;
    const CAPACITY: usize = 256;
}

/// HTTP → cache writer: the same for a follower or a mirror.
pub struct Subscribe(pub relay::Request);

impl Message for Subscribe {
    type Reply = Option<Subscription>;
    const CAPACITY: usize = 256;
}
