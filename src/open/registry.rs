//! What the URLs of one process share: open volumes, and named stores in memory.

use std::{
    collections::HashMap,
    process,
    sync::{Arc, OnceLock, Weak},
};

use parking_lot::Mutex;

use super::{assemble::Layers, url::Target};
use crate::{Path, TakeOver, store::Client};

struct Registry {
    process_id: u32,
    volumes: Mutex<HashMap<VolumeKey, Arc<Slot>>>,
    memory_stores: Mutex<HashMap<String, Client>>,
    /// A forked child's. It must not touch its parent's locks, whose holders were not copied.
    forked: OnceLock<Box<Registry>>,
}

/// Two URLs that agree in all this would only fence each other if they did not share.
#[derive(PartialEq, Eq, Hash)]
struct VolumeKey {
    store: String,
    prefix: Path,
    read_only: bool,
    owner: String,
    generation: Option<u64>,
    take_over: TakeOver,
}

/// The place of one volume's instance, which it does not keep alive.
#[derive(Default)]
pub(super) struct Slot(Mutex<Weak<Layers>>);

fn registry() -> &'static Registry {
    static FIRST: OnceLock<Box<Registry>> = OnceLock::new();
    let (process_id, mut link) = (process::id(), &FIRST);
    loop {
        let registry = link.get_or_init(|| {
            let (volumes, memory_stores, forked) = Default::default();
            Box::new(Registry { process_id, volumes, memory_stores, forked })
        });
        if registry.process_id == process_id {
            return registry;
        }
        link = &registry.forked;
    }
}

/// It lasts as long as the process, so that it can be closed and opened again.
pub(super) fn memory_store(name: &str) -> Client {
    registry().memory_stores.lock().entry(name.to_owned()).or_insert_with(Client::memory).clone()
}

impl Slot {
    pub fn of(target: &Target) -> Arc<Self> {
        let options = target.volume_options();
        let key = VolumeKey {
            store: target.client.identity.clone(),
            prefix: target.prefix.clone(),
            read_only: options.read_only,
            owner: options.owner,
            generation: options.generation,
            take_over: options.take_over,
        };
        let mut volumes = registry().volumes.lock();
        volumes.retain(|_, slot| Arc::strong_count(slot) > 1 || slot.0.lock().strong_count() > 0);
        volumes.entry(key).or_default().clone()
    }

    pub fn get(&self) -> Option<Arc<Layers>> {
        usable(&self.0.lock())
    }

    /// Of concurrent opens, the first to get here wins. The others have written nothing, and drop what they read.
    pub fn get_or_insert(&self, assemble: impl FnOnce() -> Layers) -> Arc<Layers> {
        let mut held = self.0.lock();
        usable(&held).unwrap_or_else(|| {
            let layers = Arc::new(assemble());
            *held = Arc::downgrade(&layers);
            layers
        })
    }
}

fn usable(held: &Weak<Layers>) -> Option<Arc<Layers>> {
    held.upgrade().filter(|layers| !layers.is_fenced())
}
