//! Letting go of a runtime that shuts down. The program may start another afterwards.

use crate::code_objects::{CodeObjects, Executable, retire_all};
use crate::dispatch::Dispatches;
use crate::hook_table::Slot;
use crate::memory::allocations::Allocations;
use crate::process::{PerProcess, Uses, lock, per_process};
use crate::profiling::{self, Profiling};
use crate::real;
use ringtrace_aql::abi::table::Function;
use ringtrace_aql::abi::{Status, constant};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex};

#[derive(Default)]
pub(crate) struct Lifecycle {
    /// Our hooks are in the tables of a runtime that is up.
    live: AtomicBool,
    /// Its lock keeps the end of one thread's shutdown apart from another thread's next start.
    current: Mutex<Current>,
    code_objects: Uses<CodeObjects>,
    dispatches: Uses<Dispatches>,
    allocations: Uses<Allocations>,
    profiling: Uses<Profiling>,
}

per_process!(Lifecycle);

#[derive(Clone, Copy, Default)]
struct Current {
    /// How many runtimes have started.
    number: u64,
    /// The slot of `hsa_init`. A runtime resets its table as it goes.
    init_slot: Option<&'static Slot>,
}

impl Current {
    /// The address in the slot of `hsa_init`.
    fn init(self) -> usize {
        self.init_slot.map_or(0, |slot| slot.load(Relaxed).addr())
    }
}

impl Lifecycle {
    pub(crate) fn is_live(&self) -> bool {
        self.live.load(Relaxed)
    }

    pub(crate) fn set_live(&self) {
        self.live.store(true, Relaxed);
    }

    /// Forgets the last runtime, since a new one is starting.
    pub(crate) fn begin(&self, init_slot: &'static Slot) {
        let mut current = lock(&self.current);
        current.number += 1;
        current.init_slot = Some(init_slot);
        let left = self.forget_runtime();
        drop(current);
        retire_all(left);
    }

    /// Returns the executables that the program left, whose callbacks are still to be told.
    fn forget_runtime(&self) -> Vec<Arc<Executable>> {
        self.live.store(false, Relaxed);
        self.profiling.forget();
        self.dispatches.forget_all();
        self.allocations.forget_all();
        self.code_objects.forget_all()
    }

    /// Finds out whether a shutdown was the last. `number` and `init` are those from before it.
    /// Returns the same as [`forget_runtime`](Self::forget_runtime).
    fn after_shutdown(&self, number: u64, init: usize) -> Vec<Arc<Executable>> {
        let current = lock(&self.current);
        if current.number != number {
            // Another thread has started the next runtime, and has forgotten this one.
            return Vec::new();
        }
        // A runtime that another thread is starting answers as if it were up, so the table decides.
        let is_table_unchanged = current.init() == init;
        let is_table_reset = current.init() == real::saved(Function::hsa_init).addr();
        if is_table_reset || !runtime_answers() {
            return self.forget_runtime();
        }
        if is_table_unchanged {
            self.dispatches.unused_events.set_aside(&self.dispatches.agents);
        }
        Vec::new()
    }
}

fn runtime_answers() -> bool {
    let mut frequency = 0u64;
    let attribute = constant::SYSTEM_INFO_TIMESTAMP_FREQUENCY;
    // SAFETY: the attribute is a `u64`, and the function checks that the runtime is up.
    let status = unsafe { real::hsa_system_get_info(attribute, (&raw mut frequency).cast()) };
    status != Status::NOT_INITIALIZED
}

/// What a tool's `OnUnload` does: the runtime is about to shut down.
pub fn on_unload() {
    Lifecycle::with(|lifecycle| {
        lifecycle.profiling.close();
        lifecycle.dispatches.close_all();
        lifecycle.live.store(false, Relaxed);
    });
}

/// A runtime that came through rocprofiler-register calls no `OnUnload`, and only it knows
/// whether this is its last user. So we keep off it during the call, and then ask.
pub(crate) unsafe fn hsa_shut_down() -> Status {
    let before = Lifecycle::with(|lifecycle| {
        profiling::collect_finished(&lifecycle.profiling);
        let gate = lock(&lifecycle.dispatches.shutdown_gate);
        let no_switch = lifecycle.dispatches.pause_switching();
        lifecycle.dispatches.harvest_all();
        lifecycle.dispatches.unused_events.give_back();
        let current = *lock(&lifecycle.current);
        ((no_switch, gate), current.number, current.init())
    });
    // SAFETY: the program's own call.
    let status = unsafe { real::hsa_shut_down() };
    if let Some((guards, number, init)) = before {
        Lifecycle::with(|lifecycle| {
            let left = lifecycle.after_shutdown(number, init);
            drop(guards);
            retire_all(left);
        });
    }
    status
}
