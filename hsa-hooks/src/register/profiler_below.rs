//! Giving the runtime's table to a profiler, while our hooks on queues stay on top.
//!
//! AMD's rocprofiler-sdk holds packets as we do: it answers reservations itself, and calls nobody
//! below it. Above us, it would hide every launch. So for the functions on write indices and
//! doorbells, it gets what lies below us, and then we call it in that place.

use crate::dispatch::Dispatches;
use crate::dispatch::doorbells::{self, RINGS};
use crate::hook_table::{Slot, publish};
use crate::process::PerProcess;
use crate::real;
use ringtrace_aql::abi::Ptr;
use ringtrace_aql::abi::table::{FUNCTIONS, Function, Table, Version};
use std::sync::atomic::Ordering::Relaxed;

/// The words of a table before its slots.
const HEAD_WORDS: usize = size_of::<Version>() / size_of::<Ptr>();

fn stays_on_top(function: Function) -> bool {
    RINGS.contains(&function) || FUNCTIONS[function as usize].name.contains("_write_index_")
}

/// What the profiler is to take for the next function in line.
fn offered(function: Function) -> Ptr {
    if RINGS.contains(&function) && !doorbells::has_profiler_below() {
        doorbells::store_for_profiler as Ptr
    } else {
        real::saved(function)
    }
}

/// Runs `pass_on`, which gives `root` to the profiler.
///
/// # Safety
/// `root` is null, or the runtime's `HsaApiTable`, which we have hooked.
pub(super) unsafe fn pass_table(root: Ptr, pass_on: impl FnOnce()) {
    let (false, Some(dispatches)) = (root.is_null(), Dispatches::get()) else { return pass_on() };
    // SAFETY: the root's first slot points to the core table, which is a head and then its slots.
    let (core_slot, table) = unsafe {
        let core_slot = &*root.cast::<Slot>().add(HEAD_WORDS + Table::Core as usize);
        let core = core_slot.load(Relaxed);
        let length = HEAD_WORDS + (*core.cast::<Version>()).slots();
        (core_slot, std::slice::from_raw_parts(core.cast::<Slot>(), length))
    };
    let before: Vec<Ptr> = table.iter().map(|word| word.load(Relaxed)).collect();
    // A thread that launches must never get past our hooks. So once there are queues, the profiler
    // edits a copy, which it may keep. The runtime's entry points go on using the table itself.
    let edited: &[Slot] = if dispatches.has_queues() {
        before.iter().map(|&word| Slot::new(word)).collect::<Vec<_>>().leak()
    } else {
        table
    };
    let layout = Table::Core.layout(table.len() - HEAD_WORDS).unwrap_or_default();
    let on_top = (HEAD_WORDS..).zip(layout).filter(|&(_, function)| stays_on_top(function));
    let on_top: Vec<_> =
        on_top.map(|(word, function)| (word, function, offered(function))).collect();
    for &(word, _, offered) in &on_top {
        publish(&edited[word], offered);
    }

    let original = core_slot.swap(edited.as_ptr().cast_mut().cast(), Relaxed);
    pass_on();
    core_slot.store(original, Relaxed);

    if on_top.iter().any(|&(word, _, offered)| edited[word].load(Relaxed) != offered) {
        dispatches.with_queues_locked(|| {
            doorbells::note_profiler_below();
            // The doorbells first: a reservation that the profiler answers needs its doorbell too.
            for &(word, function, _) in on_top.iter().rev() {
                real::save(function, edited[word].load(Relaxed));
            }
        });
    }
    for &(word, ..) in &on_top {
        publish(&edited[word], before[word]);
    }
    for ((slot, edited), before) in table.iter().zip(edited).zip(before) {
        if edited.load(Relaxed) != before {
            publish(slot, edited.load(Relaxed));
        }
    }
}
