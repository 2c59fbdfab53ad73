//! Tries a store, to tell which layouts are safe on it.

use std::time::{Duration, Instant};

use futures::{StreamExt, TryStreamExt, future::join_all, stream};
use object_store::{ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, path::Path as Key};

use super::{invalid, url::Target};
use crate::{Error, ErrorKind, Layout, Result};

const BOTH: &[Layout] = &[Layout::Plain, Layout::Volume];
/// Few to a key, since SeaweedFS makes them take turns, with pauses that can add up to a time-out.
const RACERS: usize = 4;
const RACES: usize = 4;
const LATENCY_SAMPLES: usize = 9;
const CONTENT: &str = "prefixfs doctor";

/// What [`doctor`](crate::doctor) found.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Diagnosis {
    /// Everything that was tried, in order.
    pub checks: Vec<Check>,
    /// The median time of a small request.
    pub latency: Duration,
    /// The layouts that keep their promises on this store, with these credentials.
    pub safe_layouts: Vec<Layout>,
}

/// One thing that was tried.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Check {
    /// Such as `copy`.
    pub name: &'static str,
    /// Why it failed. `None` if it passed.
    pub failure: Option<String>,
    /// The layouts that are unsafe without it.
    pub needed_by: &'static [Layout],
}

pub(super) async fn examine(target: &Target) -> Result<Diagnosis> {
    if target.url.options.is_read_only() {
        return Err(Error::new(ErrorKind::ReadOnly, "trying a store means writing to it"));
    }
    let folder = target.prefix.join(&format!(".prefixfs-doctor-{:016x}", rand::random::<u64>()))?;
    let folder = Key::parse(folder.as_str()).map_err(|cause| invalid(cause.to_string()))?;
    let probe = Probe { store: &target.store, folder };
    // With wrong credentials or a wrong address, there is nothing to tell but the error.
    let latency = probe.latency().await?;

    let outcomes = [
        ("write and read", BOTH, probe.write_and_read().await),
        ("consistent listing", BOTH, probe.consistent_listing().await),
        ("racing creates", &[Layout::Volume], probe.racing_creates().await),
        ("conditional update", &[], probe.conditional_update().await),
        ("copy", &[Layout::Plain], probe.copy().await),
        ("delete", BOTH, probe.delete().await),
    ];
    let checks = Vec::from(outcomes.map(|(name, needed_by, outcome)| Check {
        name,
        needed_by,
        failure: outcome.err().map(|error| error.message().to_owned()),
    }));
    let is_safe = |layout: &Layout| {
        checks.iter().all(|check| check.failure.is_none() || !check.needed_by.contains(layout))
    };
    Ok(Diagnosis { safe_layouts: BOTH.iter().copied().filter(is_safe).collect(), checks, latency })
}

struct Probe<'a> {
    store: &'a dyn ObjectStore,
    folder: Key,
}

fn require(holds: bool, otherwise: impl Into<String>) -> Result<()> {
    if holds { Ok(()) } else { Err(Error::new(ErrorKind::Unsupported, otherwise)) }
}

impl Probe<'_> {
    fn key(&self, name: &str) -> Key {
        self.folder.clone().join(name)
    }

    async fn put(&self, name: &str, content: &str, mode: PutMode) -> Result<UpdateVersion> {
        let written =
            self.store.put_opts(&self.key(name), content.to_owned().into(), mode.into()).await;
        written.map(UpdateVersion::from).map_err(Error::from_store)
    }

    async fn holds(&self, name: &str, content: &str) -> Result<bool> {
        let read = async { self.store.get(&self.key(name)).await?.bytes().await };
        Ok(read.await.map_err(Error::from_store)? == content)
    }

    async fn listed(&self) -> Result<Vec<Key>> {
        let keys = self.store.list(Some(&self.folder)).map_ok(|object| object.location);
        keys.try_collect().await.map_err(Error::from_store)
    }

    async fn latency(&self) -> Result<Duration> {
        let mut samples = [Duration::ZERO; LATENCY_SAMPLES];
        for sample in &mut samples {
            let start = Instant::now();
            self.listed().await?;
            *sample = start.elapsed();
        }
        samples.sort();
        Ok(samples[LATENCY_SAMPLES / 2])
    }

    async fn write_and_read(&self) -> Result<()> {
        self.put("object", CONTENT, PutMode::Overwrite).await?;
        require(self.holds("object", CONTENT).await?, "other bytes came back than were written")?;
        let part =
            self.store.get_range(&self.key("object"), 3..9).await.map_err(Error::from_store)?;
        require(part == CONTENT[3..9], "a ranged read gave the wrong bytes")
    }

    async fn consistent_listing(&self) -> Result<()> {
        self.put("listed", CONTENT, PutMode::Overwrite).await?;
        require(
            self.listed().await?.contains(&self.key("listed")),
            "a new object was missing from the listing",
        )
    }

    async fn racing_creates(&self) -> Result<()> {
        let race = |index: usize| async move { self.race_for(&format!("raced-{index}")).await };
        join_all((0..RACES).map(race)).await.into_iter().collect()
    }

    async fn race_for(&self, name: &str) -> Result<()> {
        let create = |racer: usize| async move {
            match self.put(name, &racer.to_string(), PutMode::Create).await {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(None),
                created => created.map(|_| Some(racer)),
            }
        };
        let outcomes = join_all((0..RACERS).map(create)).await;
        let winners: Vec<_> =
            outcomes.into_iter().filter_map(Result::transpose).collect::<Result<_>>()?;
        let count = winners.len();
        require(
            count == 1,
            format!("{count} of {RACERS} create-if-absent requests won, where one must"),
        )?;
        require(
            self.holds(name, &winners[0].to_string()).await?,
            "a refused create changed the object",
        )
    }

    /// The plain layout does without it, but a delayed upload can then undo a later one.
    async fn conditional_update(&self) -> Result<()> {
        let first = self.put("updated", "first", PutMode::Overwrite).await?;
        self.put("updated", "second", PutMode::Update(first.clone())).await?;
        match self.put("updated", "third", PutMode::Update(first)).await {
            Err(error) if error.kind() == ErrorKind::Stale => Ok(()),
            outcome => outcome.and(require(false, "an update of an old version was accepted")),
        }
    }

    async fn copy(&self) -> Result<()> {
        self.store.copy(&self.key("object"), &self.key("copy")).await.map_err(Error::from_store)?;
        require(self.holds("copy", CONTENT).await?, "the copy differs from its source")
    }

    async fn delete(&self) -> Result<()> {
        let keys = self.listed().await?;
        let deleted = self.store.delete_stream(stream::iter(keys).map(Ok).boxed());
        deleted.try_collect::<Vec<_>>().await.map_err(Error::from_store)?;
        require(
            self.listed().await?.is_empty(),
            format!("deleted objects are still listed under {}", self.folder),
        )
    }
}
