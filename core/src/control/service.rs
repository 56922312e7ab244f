//! The configuration of one process, and publishing it to the hooks.

use super::config::Config;
use super::exit;
use crate::hot_path::shared::{self, Shared};
use crate::in_callback;
use std::ptr;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Instant;

/// Null, or a leaked box. In a forked child it is the parent's until the first use.
static SERVICE: AtomicPtr<Service> = AtomicPtr::new(ptr::null_mut());

pub(super) struct Service {
    pub(super) shared: &'static Shared,
    config: Mutex<Config>,
    /// The generation of the latest stop or removal.
    retracted: AtomicU64,
    /// The latest such generation whose grace period is over.
    synchronized: AtomicU64,
    pub(super) at_exit: Mutex<Vec<Box<dyn FnOnce() + Send>>>,
}

impl Service {
    pub(super) fn get() -> &'static Self {
        let shared = Shared::get();
        loop {
            // Pairs with the exchange below.
            let seen = SERVICE.load(Acquire);
            if let Some(service) = Self::belonging_to(shared, seen) {
                return service;
            }
            let new = Box::into_raw(Box::new(Self::new(shared)));
            // Pairs with the acquires above and in `existing`.
            if SERVICE.compare_exchange(seen, new, AcqRel, Acquire).is_ok() && seen.is_null() {
                exit::register();
            }
        }
    }

    pub(super) fn existing() -> Option<&'static Self> {
        Self::belonging_to(Shared::existing()?, SERVICE.load(Acquire))
    }

    fn belonging_to(shared: &Shared, service: *mut Self) -> Option<&'static Self> {
        // SAFETY: the pointer is a value of `SERVICE`, and a service is never freed.
        let service = unsafe { service.as_ref() }?;
        ptr::eq(service.shared, shared).then_some(service)
    }

    fn new(shared: &'static Shared) -> Self {
        Self {
            shared,
            config: Mutex::default(),
            retracted: AtomicU64::new(0),
            synchronized: AtomicU64::new(0),
            at_exit: Mutex::default(),
        }
    }

    pub(super) fn config(&self) -> MutexGuard<'_, Config> {
        self.config.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The generation that the next snapshot will have. The caller holds the configuration lock.
    pub(super) fn next_generation(&self) -> u64 {
        shared::generation() + 1
    }

    /// Makes `config` the current snapshot, and releases the lock.
    pub(super) fn publish(&self, config: MutexGuard<'_, Config>) {
        let previous = self.shared.swap_snapshot(config.snapshot(self.next_generation()));
        // The old snapshot may hold the last reference to a tracer's closure, so it goes last.
        drop((config, previous));
    }

    /// The same for a `config` that has lost a route or a callback, which hooks may still be using.
    pub(super) fn retract(&self, config: MutexGuard<'_, Config>) {
        let generation = self.next_generation();
        let previous = self.shared.swap_snapshot(config.snapshot(generation));
        // Pairs with the first acquire in `wait_for_retracted`: its wait comes after our snapshot.
        self.retracted.store(generation, Release);
        drop((config, previous));
    }

    /// Waits until no hook uses what has been retracted. If that is known already it waits for
    /// nobody, so that one tool's slow callback holds up no other's flush.
    pub(super) fn wait_for_retracted(&self, deadline: Option<Instant>) -> bool {
        // Pairs with the release in `retract`.
        let retracted = self.retracted.load(Acquire);
        // Pairs with the release below: the sections that another thread waited for are over for us.
        if self.synchronized.load(Acquire) < retracted {
            if !self.shared.rcu.synchronize(deadline) {
                return false;
            }
            self.synchronized.fetch_max(retracted, Release);
        }
        true
    }

    /// The same with no deadline, unless the caller is itself in a callback.
    pub(super) fn wait_for_hooks(&self) {
        if !in_callback() {
            self.wait_for_retracted(None);
        }
    }
}
