//! A tracer's synchronous callback, which can be taken back and is dropped if it panics.

use super::ffi_guard::{in_callback, run_callback};
use super::names::warn;
use super::shared::Shared;
use super::thread::Thread;
use super::{new_id, rcu};
use ringtrace_buffers::{Revocable, Section};
use std::sync::Arc;

pub(crate) type CallCallback = Callback<dyn Fn(&mut crate::Call<'_>) + Send + Sync>;
pub(crate) type DefinitionCallback = Callback<dyn Fn() + Send + Sync>;

pub(crate) struct Callback<F: ?Sized> {
    pub(crate) id: u64,
    function: Revocable<Box<F>>,
}

impl<F: ?Sized> Callback<F> {
    pub(crate) fn new(function: Box<F>) -> Arc<Self> {
        Arc::new(Self { id: new_id(), function: Shared::get().rcu.protect(function) })
    }

    /// Passes the function to `call`, unless it has been removed.
    pub(crate) fn run(&self, thread: &Thread, section: &Section<'_>, call: impl FnOnce(&F)) {
        let Some(function) = self.function.get(section) else { return };
        if !run_callback(thread, || call(function)) {
            self.function.revoke();
            warn("a tracer's callback panicked, and will not be called again");
        }
    }

    /// Turns new calls away. Outside a callback it also waits for those under way, and drops the
    /// function.
    pub(crate) fn remove(&self) {
        if in_callback() {
            self.function.revoke();
        } else {
            drop(rcu::reclaim(&self.function));
        }
    }
}
