//! What hooks run on the program's threads, and the state that they read.
//!
//! A hook loads its operation's word of [`interest`]. If anybody wants it, the hook takes its ids
//! from [`thread`], and [`emit`] writes the record into that thread's rings. When the word cannot
//! say all, the [`snapshot`] of the configuration does. Nothing here takes the configuration lock.

pub(crate) mod call;
pub(crate) mod callback;
pub(crate) mod emit;
pub(crate) mod external;
pub(crate) mod ffi_guard;
pub(crate) mod fork;
pub(crate) mod interest;
pub(crate) mod marker;
pub(crate) mod names;
pub(crate) mod open_calls;
pub(crate) mod plain_call;
pub mod profile;
pub(crate) mod rcu;
pub(crate) mod shared;
pub(crate) mod sink;
pub(crate) mod snapshot;
pub(crate) mod stacks;
pub(crate) mod thread;
pub(crate) mod thread_names;
pub(crate) mod work;

/// An id for a context, buffer or callback. Never reused, not even by a forked child.
pub(crate) fn new_id() -> u64 {
    use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
    static NEXT: AtomicU64 = AtomicU64::new(1);
    NEXT.fetch_add(1, Relaxed)
}
