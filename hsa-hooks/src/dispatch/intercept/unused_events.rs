//! Keeps an intercept queue from making the runtime's handler thread spin.
//!
//! That thread waits on the driver's *events*, one behind each signal that has a handler. ROCr 7.2
//! forgets how often some of them have fired, so once such an event has fired at all, every wait
//! returns at once. An intercept queue adds a signal with a handler, and takes its event from a
//! pool of used ones. So we set signals aside before any event has fired, and destroy one just
//! before each queue is made: the pool hands out first what it got last.

use crate::agents::Agents;
use crate::process::lock;
use crate::real;
use ringtrace_aql::abi::Signal;
use ringtrace_aql::abi::table::Function;
use std::sync::Mutex;

/// HIP makes up to four queues for each of its three priorities.
const QUEUES_PER_GPU: usize = 12;

#[derive(Default)]
pub(crate) struct UnusedEvents(Mutex<Vec<Signal>>);

impl UnusedEvents {
    /// For a runtime that has just started, or has just been [given them back](Self::give_back).
    pub(crate) fn set_aside(&self, agents: &Agents) {
        let gpus = agents.all().iter().filter(|(_, agent)| agent.gpu_index.is_some()).count();
        // The loop with this fault came with the release that added this function.
        if real::has(Function::hsa_amd_signal_wait_all) {
            let signals = std::iter::from_fn(real::new_interrupt_signal);
            lock(&self.0).extend(signals.take(gpus * QUEUES_PER_GPU));
        }
    }

    /// Makes one the next that the runtime's pool hands out. Returns false if none is left.
    pub(crate) fn offer(&self) -> bool {
        let Some(signal) = lock(&self.0).pop() else { return false };
        // SAFETY: the signal is ours, and has never been used.
        unsafe { real::hsa_signal_destroy(signal) };
        true
    }

    /// Before a shutdown, during which ROCr 7.2 destroys no signal.
    pub(crate) fn give_back(&self) {
        while self.offer() {}
    }

    /// Forgets a runtime that has gone, without touching what was its.
    pub(crate) fn forget_all(&self) {
        lock(&self.0).clear();
    }
}
