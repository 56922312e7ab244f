//! The one service of a process. A forked child abandons its parent's, locks and all, and makes
//! its own on first use.

use crate::catalog::{self, Catalog, Definition, KindInfo, Unavailable};
use crate::clock::Timeline;
use crate::config::Config;
use crate::grace::Hooks;
use crate::snapshot::Snapshot;
use crate::{Kind, in_callback, kind, lifecycle, manners, marker, thread};
use arc_swap::ArcSwap;
use std::collections::HashMap;
use std::hash::BuildHasher;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Arc, LazyLock, Mutex, MutexGuard, PoisonError, TryLockError};
use std::time::{Duration, Instant};

/// Null, or a leaked box.
static SERVICE: AtomicPtr<Service> = AtomicPtr::new(ptr::null_mut());

/// That of the current snapshot. Written under the configuration lock.
static GENERATION: AtomicU64 = AtomicU64::new(0);

/// Survives a fork, so that the numbers that a child inherits keep their meaning.
static CATALOG: LazyLock<Catalog> = LazyLock::new(|| {
    let catalog = catalog::empty();
    for mut info in kind::fixed_kinds() {
        if info.kind == Kind::MARKER_API {
            for (number, operation) in (0..).zip(&mut info.operations) {
                (operation.arguments, operation.argument_types) =
                    marker::arguments(number).iter().copied().unzip();
            }
        }
        catalog::add(&catalog, Definition::Kind(info));
    }
    catalog
});

/// The names behind this process's records.
#[inline]
pub fn live_catalog() -> &'static Catalog {
    &CATALOG
}

/// Adds a built-in kind whose operations are a runtime's functions. It comes before any context,
/// so there is no watcher to tell, and it starts no service.
pub fn declare(kind: KindInfo) {
    catalog::add(&CATALOG, Definition::Kind(kind));
}

/// Adds entries to the catalog and returns their ids; an equal agent or kernel keeps its old one.
/// By the time it returns, every watcher has seen them.
pub fn define(definitions: impl IntoIterator<Item = Definition>) -> Vec<u32> {
    let definitions: Vec<_> = definitions.into_iter().collect();
    Service::get().extend_catalog(|writer| {
        definitions.into_iter().map(|definition| writer.add(definition).0).collect()
    })
}

/// Notes in the catalog that this process can have no records of `kind`. It says nothing on
/// stderr, since only a tracer knows whether anybody will miss them.
pub fn unavailable(kind: Kind, reason: &str) {
    define([Definition::Unavailable(Unavailable { kind, reason: reason.into() })]);
}

/// An id for a context, buffer or callback. Never reused, not even by a forked child.
pub(crate) fn new_id() -> u64 {
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}

#[inline]
pub(crate) fn generation() -> u64 {
    // Pairs with the release in `Service::swap_snapshot`.
    GENERATION.load(Acquire)
}

pub(crate) struct Service {
    config: Mutex<Config>,
    catalog_writer: Mutex<CatalogWriter>,
    timeline: ArcSwap<Timeline>,
    pub(crate) snapshot: ArcSwap<Snapshot>,
    pub(crate) hooks: Hooks,
    /// The generation of the latest stop or removal, and the latest such that has been outwaited.
    retracted: AtomicU64,
    settled: AtomicU64,
    pub(crate) at_exit: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Service {
    pub(crate) fn get() -> &'static Self {
        Self::existing().unwrap_or_else(Self::create)
    }

    pub(crate) fn existing() -> Option<&'static Self> {
        // SAFETY: a service is never freed. The acquire pairs with the exchange in `create`.
        unsafe { SERVICE.load(Acquire).as_ref() }
    }

    #[cold]
    fn create() -> &'static Self {
        let service: &'static Self = Box::leak(Box::new(Self {
            config: Mutex::default(),
            catalog_writer: Mutex::default(),
            timeline: ArcSwap::from_pointee(Timeline::starting_now()),
            snapshot: ArcSwap::default(),
            hooks: Hooks::default(),
            retracted: AtomicU64::new(0),
            settled: AtomicU64::new(0),
            at_exit: Mutex::default(),
        }));
        let new = ptr::from_ref(service).cast_mut();
        if SERVICE.compare_exchange(ptr::null_mut(), new, AcqRel, Acquire).is_ok() {
            // Clears the interests that a forked child inherits.
            service.publish(service.config());
            lifecycle::service_created();
        }
        Self::get()
    }

    pub(crate) fn abandon() {
        SERVICE.store(ptr::null_mut(), Relaxed);
    }

    pub(crate) fn config(&self) -> MutexGuard<'_, Config> {
        self.config.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The generation that the next snapshot will have. The caller holds the configuration lock.
    pub(crate) fn next_generation(&self) -> u64 {
        GENERATION.load(Relaxed) + 1
    }

    /// Makes `config` the current snapshot, and releases the lock.
    pub(crate) fn publish(&self, config: MutexGuard<'_, Config>) {
        let previous = self.swap_snapshot(&config);
        drop((config, previous));
    }

    /// The same for a `config` that has lost a route or a callback, which hooks may still be using.
    pub(crate) fn retract(&self, config: MutexGuard<'_, Config>) {
        let previous = self.swap_snapshot(&config);
        // Pairs with the first acquire in `settle`: its wait comes after our snapshot.
        self.retracted.store(GENERATION.load(Relaxed), Release);
        drop((config, previous));
    }

    /// Returns the previous snapshot. It may hold the last reference to a tracer's closure, so it
    /// is dropped after the lock.
    fn swap_snapshot(&self, config: &Config) -> Arc<Snapshot> {
        let generation = self.next_generation();
        let snapshot = Arc::new(config.snapshot(generation));
        let previous = self.snapshot.swap(Arc::clone(&snapshot));
        // Pairs with the acquire in `generation`.
        GENERATION.store(generation, Release);
        manners::announce(&snapshot);
        previous
    }

    /// Waits until no hook uses what has been retracted. If that is known already it waits for
    /// nobody, so that one tool's slow callback holds up no other's flush.
    pub(crate) fn settle(&self, deadline: Option<Instant>) -> bool {
        let retracted = self.retracted.load(Acquire);
        // Pairs with the release below: the sections that another thread outwaited are over for us.
        if self.settled.load(Acquire) < retracted {
            if !self.hooks.outwait(deadline) {
                return false;
            }
            self.settled.fetch_max(retracted, Release);
        }
        true
    }

    /// [Settles](Self::settle), unless the caller is itself in a callback.
    pub(crate) fn outwait_hooks(&self) {
        if !in_callback() {
            self.settle(None);
        }
    }

    /// A timeline that is good for the ticks read so far.
    pub(crate) fn fresh_timeline(&self) -> Arc<Timeline> {
        let current = self.timeline.load_full();
        let Some(next) = current.refreshed() else { return current };
        self.timeline.compare_and_swap(&current, Arc::new(next));
        self.timeline.load_full()
    }

    /// Keeps the catalog from changing, unless a change outlasts `patience`.
    pub(crate) fn hold_catalog(&self, patience: Duration) -> Option<MutexGuard<'_, CatalogWriter>> {
        let start = Instant::now();
        loop {
            match self.catalog_writer.try_lock() {
                Err(TryLockError::WouldBlock) if start.elapsed() < patience => {
                    std::thread::sleep(Duration::from_micros(20));
                }
                held => return held.ok(),
            }
        }
    }

    /// Runs `work` with the right to add to the catalog, then tells the watchers.
    pub(crate) fn extend_catalog<R>(&self, work: impl FnOnce(&mut CatalogWriter) -> R) -> R {
        let known = catalog::count(&CATALOG);
        let result = work(&mut self.catalog_writer.lock().unwrap_or_else(PoisonError::into_inner));
        // Even if nothing was new: the thread that added it may not have told them yet. But a
        // watcher that repeats a definition must not call itself for ever.
        let grew = catalog::count(&CATALOG) != known;
        if let Some(thread) = thread::current().filter(|thread| grew || !thread.in_watcher.get()) {
            let outer = thread.in_watcher.replace(true);
            thread.reader.enter(|section| {
                for watcher in &self.snapshot.load_full().watchers {
                    watcher.run(thread, section, |watcher| watcher());
                }
            });
            thread.in_watcher.set(outer);
        }
        result
    }
}

/// Keeps repeated loads and warnings from growing the catalog.
#[derive(Default)]
pub(crate) struct CatalogWriter {
    /// Ids by a 128-bit hash of the entry, which spares a second copy of every kernel's name.
    known: HashMap<(u64, u64), u32>,
}

impl CatalogWriter {
    /// Returns the entry's id, and whether it is new.
    pub(crate) fn add(&mut self, definition: Definition) -> (u32, bool) {
        let hash = |salt: u8| self.known.hasher().hash_one((salt, &definition));
        let key = (!matches!(definition, Definition::Queue(_))).then(|| (hash(0), hash(1)));
        if let Some(&id) = key.and_then(|key| self.known.get(&key)) {
            return (id, false);
        }
        let id = catalog::add(&CATALOG, definition).unwrap_or(0);
        self.known.extend(key.map(|key| (key, id)));
        (id, true)
    }
}
