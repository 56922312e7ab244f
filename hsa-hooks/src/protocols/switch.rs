//! Switching the hooks on queues on and off while the program launches.
//!
//! To switch on, we close the [gate](super::gate), wait for the calls that had passed it, and only
//! then hold slots. Otherwise such a call and a held reservation could get the same slot.
//!
//! To switch off, we stop timing, and go on watching until all timed work has been harvested: the
//! next use of a signal overwrites its times. Then each queue gets its real index back, and the gate
//! opens last.
//!
//! No launch ever waits for a switch, except for one queue's lock. A switch that would have to wait
//! long gives up, leaves a state in which the program runs correctly, and is tried again.

use super::gate::Gate;
use super::held_index::Mode;
use ringtrace_buffers::sync::back_off;
use std::cell::Cell;

/// All that is switched.
pub(crate) trait Queues {
    /// Returns false if it could not reach them all in time.
    fn set_mode(&self, mode: Mode) -> bool;
    /// Whether no timed work is in flight.
    fn are_idle(&self) -> bool;
    fn is_out_of_time(&self) -> bool;
}

/// One thread at a time uses it.
#[derive(Default)]
pub(crate) struct Switch {
    /// The gate is closed, and has been seen with no pass out.
    is_drained: Cell<bool>,
}

impl Switch {
    /// Returns false if it must be called again.
    pub(crate) fn set(&self, mode: Mode, gate: &Gate, queues: &impl Queues) -> bool {
        if mode == Mode::Dormant {
            return self.switch_off(gate, queues);
        }
        if !self.is_drained.get() {
            gate.close();
            let mut round = 0;
            while !gate.is_drained() {
                if queues.is_out_of_time() {
                    return false;
                }
                back_off(round);
                round += 1;
            }
            self.is_drained.set(true);
        }
        queues.set_mode(mode)
    }

    fn switch_off(&self, gate: &Gate, queues: &impl Queues) -> bool {
        if self.is_drained.get() {
            // Once every queue only watches, no more timed work can appear.
            if !queues.set_mode(Mode::Watching) || !queues.are_idle() {
                return false;
            }
            if !queues.set_mode(Mode::Dormant) {
                return false;
            }
            self.is_drained.set(false);
        }
        gate.open();
        true
    }
}
