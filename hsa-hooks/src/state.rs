//! What we know of the runtime in this process. It is emptied when the runtime shuts down, and
//! abandoned, locks and all, by a forked child.

use crate::agents::Agents;
use crate::code_objects::CodeObjects;
use crate::dispatch::Dispatches;
use crate::memory::allocations::Allocations;
use crate::memory::migration::Migrations;
use crate::memory::scratch::ScratchAreas;
use crate::profiling::Profiling;
use ringtrace_core::{KeepErrno, contain};
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard, Once, PoisonError};

/// Null, or a leaked box.
static STATE: AtomicPtr<State> = AtomicPtr::new(ptr::null_mut());

#[derive(Default)]
pub(crate) struct State {
    /// Our hooks are in the tables of a runtime that is up.
    pub(crate) live: AtomicBool,
    /// Held across `hsa_shut_down`, and by our own threads while they use the runtime.
    pub(crate) shutdown_gate: Mutex<()>,
    pub(crate) agents: Agents,
    pub(crate) code_objects: CodeObjects,
    pub(crate) dispatches: Dispatches,
    pub(crate) allocations: Allocations,
    pub(crate) scratch: ScratchAreas,
    pub(crate) migrations: Migrations,
    pub(crate) profiling: Profiling,
}

impl State {
    #[inline]
    pub(crate) fn get() -> Option<&'static Self> {
        // SAFETY: a state is never freed. The acquire pairs with the release in `get_or_create`.
        unsafe { STATE.load(Acquire).as_ref() }
    }

    /// Only for installing, which the runtime does on one thread at a time.
    pub(crate) fn get_or_create() -> &'static Self {
        extern "C" fn abandon() {
            STATE.store(ptr::null_mut(), Relaxed);
        }
        static AT_FORK: Once = Once::new();
        // SAFETY: the handler is a plain function of a library that is never unloaded.
        AT_FORK.call_once(|| _ = unsafe { libc::pthread_atfork(None, None, Some(abandon)) });
        Self::get().unwrap_or_else(|| {
            let state = Box::leak(Box::<Self>::default());
            // Pairs with the acquire in `get`.
            STATE.store(state, Release);
            state
        })
    }
}

/// Runs our part of a hook, keeping its panics and its `errno` from the program.
#[inline]
pub(crate) fn with_state<R>(work: impl FnOnce(&'static State) -> R) -> Option<R> {
    let state = State::get()?;
    let _errno = KeepErrno::save();
    contain(|| work(state))
}

/// A panic switches tracing off, so a poisoned lock has nothing more to protect.
#[inline]
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
