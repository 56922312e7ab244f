//! A tracer's synchronous callback, which can be taken back and is dropped if it panics.

use crate::manners::{run_callback, warn};
use crate::service::{Service, new_id};
use crate::thread::Thread;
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
        Arc::new(Self { id: new_id(), function: Service::get().hooks.lend(function) })
    }

    /// Lends the function to `call`, unless it has been removed.
    pub(crate) fn run(&self, thread: &Thread, section: &Section<'_>, call: impl FnOnce(&F)) {
        let Some(function) = self.function.get(section) else { return };
        if !run_callback(thread, || call(function)) {
            self.function.revoke();
            warn("a tracer's callback panicked, and will not be called again");
        }
    }

    /// Turns new calls away. Outside a callback it also outwaits those under way, and drops the
    /// function.
    pub(crate) fn remove(&self) {
        if crate::in_callback() {
            self.function.revoke();
        } else {
            drop(crate::grace::take_back(&self.function));
        }
    }
}
