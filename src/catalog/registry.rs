//! A registry's schemas, each fetched once. An id never changes its schema.

use std::collections::{BTreeSet, HashMap};
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::{Duration, Instant};

use lru::LruCache;
use parking_lot::Mutex;

use super::Times;
use super::api::{Api, Error, Reference, Registered};
use crate::event::{Found, ProtoFile, Record, Refusal, Schema, SchemaId, schema_ids};
use crate::time::Time;

const MAX_SCHEMAS: NonZeroUsize = NonZeroUsize::new(1000).unwrap();
/// Binary keys can look like any number of ids.
const MAX_UNUSABLE: NonZeroUsize = NonZeroUsize::new(10_000).unwrap();
const MAX_REFERENCES: usize = 200;
/// For all of a task's ids. What has been fetched by then is kept for the next try.
const MAX_WAIT: Duration = Duration::from_secs(25);
/// After a failure, the registry is left alone for this long.
const REST: Duration = Duration::from_secs(1);
/// While tasks wait for the registry it is asked more often than this, so an older failure no longer matters.
const TROUBLE_LASTS: Duration = Duration::from_secs(30);

struct Known {
    schemas: LruCache<SchemaId, Arc<Schema>>,
    /// With when that was asked. It holds only for records from before then: the id may be given out later.
    unusable: LruCache<SchemaId, (Time, Refusal)>,
    failure: Option<(Instant, Error)>,
}

pub(super) struct Registry {
    pub api: Api,
    known: Mutex<Known>,
    /// Held by the one worker that is asking.
    asking: tokio::sync::Mutex<()>,
}

impl Registry {
    pub fn new(api: Api) -> Self {
        let known = Known {
            schemas: LruCache::new(MAX_SCHEMAS),
            unusable: LruCache::new(MAX_UNUSABLE),
            failure: None,
        };
        Self {
            api,
            known: known.into(),
            asking: ().into(),
        }
    }

    pub fn trouble(&self) -> Option<Error> {
        self.failure_within(TROUBLE_LASTS)
    }

    fn failure_within(&self, span: Duration) -> Option<Error> {
        let failure = self.known.lock().failure.clone();
        failure
            .filter(|(when, _)| when.elapsed() < span)
            .map(|(_, error)| error)
    }

    pub async fn find_all(&self, records: &[Record], times: Times) -> Result<HashMap<SchemaId, Found>, Error> {
        let ids: BTreeSet<SchemaId> = records.iter().flat_map(schema_ids).collect();
        let deadline = tokio::time::Instant::now() + MAX_WAIT;
        let mut all = HashMap::new();
        for id in ids {
            let found = tokio::time::timeout_at(deadline, self.find(id, times)).await;
            all.insert(
                id,
                found.map_err(|_| self.note_failure(Error("is too slow".to_owned())))??,
            );
        }
        Ok(all)
    }

    fn recall(&self, id: SchemaId, queued: Time) -> Option<Found> {
        let mut known = self.known.lock();
        if let Some(schema) = known.schemas.get(&id) {
            return Some(Ok(schema.clone()));
        }
        let (asked, refusal) = known.unusable.get(&id)?;
        (*asked >= queued).then(|| Err(refusal.clone()))
    }

    async fn find(&self, id: SchemaId, times: Times) -> Result<Found, Error> {
        if let Some(found) = self.recall(id, times.queued) {
            return Ok(found);
        }
        // While the registry fails, one worker waits for it, and the others do the tasks that need nothing of it.
        let _asking = match self.trouble() {
            Some(error) => self.asking.try_lock().map_err(|_| error)?,
            None => self.asking.lock().await,
        };
        if let Some(found) = self.recall(id, times.queued) {
            return Ok(found);
        }
        if let Some(error) = self.failure_within(REST) {
            return Err(error);
        }

        let found = self.fetch(id).await.map_err(|error| self.note_failure(error))?;
        let mut known = self.known.lock();
        if known.failure.take().is_some() {
            tracing::info!("the schema registry answers again");
        }
        match found.clone() {
            Ok(schema) => _ = known.schemas.put(id, schema),
            Err(refusal) => _ = known.unusable.put(id, (times.now, refusal)),
        }
        Ok(found)
    }

    fn note_failure(&self, error: Error) -> Error {
        if self.trouble().is_none_or(|earlier| earlier.0 != error.0) {
            tracing::warn!(url = self.api.address(), "{error}; records that need a new schema wait");
        }
        self.known.lock().failure = Some((Instant::now(), error.clone()));
        error
    }

    async fn fetch(&self, id: SchemaId) -> Result<Found, Error> {
        let refused = |cause: &str, detail: &str| Ok(Err(Refusal(format!("{cause} (schema {id}{detail:.300})"))));
        let Some(registered) = self.api.schema(id).await? else {
            let cause = "the schema registry lacks the event's schema id: \
                         `registry.url` must be the registry that the producer uses";
            return refused(cause, "");
        };

        let mut wanted = registered.references.clone().unwrap_or_default();
        let mut referenced: Vec<(Reference, String)> = Vec::new();
        while let Some(reference) = wanted.pop() {
            if referenced.iter().any(|(known, _)| known.name == reference.name) {
                continue;
            }
            if referenced.len() == MAX_REFERENCES {
                return refused(
                    &format!("the event's schema has more than {MAX_REFERENCES} references"),
                    "",
                );
            }
            let Some(version) = self.api.version(&reference).await? else {
                let cause = "the schema registry lacks a schema that the event's refers to: register it, and replay";
                return refused(
                    cause,
                    &format!(": version {} of {}", reference.version, reference.subject),
                );
            };
            wanted.extend(version.references.into_iter().flatten());
            referenced.push((reference, version.schema));
        }
        match compile(&registered, referenced) {
            Ok(schema) => Ok(Ok(schema.into())),
            Err(fault) => refused("the event's schema cannot be used", &format!(": {fault}")),
        }
    }
}

fn compile(registered: &Registered, referenced: Vec<(Reference, String)>) -> Result<Schema, String> {
    let schema = &registered.schema;
    match registered.schema_type.as_deref().unwrap_or("AVRO") {
        "AVRO" => {
            // Two names may come from one schema, and the crate takes no name twice.
            let texts: BTreeSet<&str> = referenced.iter().map(|(_, text)| text.as_str()).collect();
            Schema::avro(schema, &Vec::from_iter(texts))
        }
        "PROTOBUF" => Schema::protobuf(ProtoFile::registered(schema), move |name| {
            let (_, text) = referenced.iter().find(|(reference, _)| reference.name == name)?;
            Some(ProtoFile::registered(text))
        }),
        "JSON" => Ok(Schema::json()),
        other => Err(format!("its type is {other}")),
    }
}
