//! Asking the runtime for scratch memory, as the firmware does.
//!
//! A kernel that needs more than its queue has stays at the read index, where the runtime looks
//! for it. A large grant is for one kernel only, and is handed back when that kernel ends.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::Gpu;
use crate::address_space::Fault;
use crate::hsa::{self, QueueHeader};

const NEED_SCRATCH: i64 = 1;
const TAKE_SCRATCH_BACK: i64 = 512;

#[derive(PartialEq)]
pub(super) enum Scratch {
    Ready,
    Requested,
    InUseOnce,
    HandedBack,
}

impl Scratch {
    /// Moves an exchange with the runtime along, and returns whether packets may launch.
    pub(super) fn ensure_allocated(
        &mut self,
        header: &QueueHeader,
        gpu: &Gpu,
        drained: bool,
    ) -> Result<bool, Fault> {
        match self {
            // Acquire: pairs with the release by which the runtime restarts the queue.
            Self::Requested if inactive_signal(header, gpu)?.value.load(Acquire) == 0 => {
                *self = Self::Ready
            }
            Self::InUseOnce if drained => {
                call_runtime(TAKE_SCRATCH_BACK, header, gpu)?;
                *self = Self::HandedBack;
            }
            Self::HandedBack if !is_for_one_use(header) => *self = Self::Ready,
            _ => {}
        }
        Ok(*self == Self::Ready)
    }

    /// Returns whether a kernel that needs `bytes` for each lane may launch now.
    pub(super) fn admit(
        &mut self,
        bytes: u32,
        header: &QueueHeader,
        gpu: &Gpu,
        drained: bool,
    ) -> Result<bool, Fault> {
        if bytes == 0 {
            return Ok(true);
        }
        let suffices = bytes <= header.scratch_bytes_per_lane.load(Relaxed);
        if suffices && is_for_one_use(header) {
            *self = Self::InUseOnce;
        } else if !suffices && drained {
            // The runtime frees the old scratch first, so no kernel may still be using it.
            call_runtime(NEED_SCRATCH, header, gpu)?;
            *self = Self::Requested;
        }
        Ok(suffices)
    }
}

/// Wakes the runtime's handler for this queue with a code.
pub(super) fn call_runtime(code: i64, header: &QueueHeader, gpu: &Gpu) -> Result<(), Fault> {
    let signal = inactive_signal(header, gpu)?;
    // Release: pairs with the acquire of the runtime's handler thread.
    gpu.signal(signal, || signal.value.store(code, Release))
}

fn inactive_signal<'a>(header: &QueueHeader, gpu: &Gpu<'a>) -> Result<&'a hsa::Signal, Fault> {
    gpu.space.to_reach("a queue's own signal").shared(header.inactive_signal.load(Relaxed))
}

fn is_for_one_use(header: &QueueHeader) -> bool {
    // Acquire: pairs with the release by which the runtime clears the bit, having taken it back.
    header.properties.load(Acquire) & hsa::USE_SCRATCH_ONCE != 0
}
