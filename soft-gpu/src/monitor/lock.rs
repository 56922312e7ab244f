//! The driver's profiler lock. Each process has GPUs of its own here, so a setting plays the rivals.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use crate::Errno;
use crate::settings::{MAX_GPUS, Settings};

/// The ioctl's number in AMD's own driver, and in Linux from KFD 1.23.
pub(crate) const OF_AMD: u8 = 0x86;
pub(crate) const OF_LINUX: u8 = 0x28;

const OPERATION_LOCK: u32 = 0;

/// The start of `kfd_ioctl_profiler_args`.
#[repr(C)]
pub(crate) struct Request {
    operation: u32,
    _padding: u32,
    gpu_id: u32,
    lock: u32,
}

/// By GPU. Relaxed, since they publish nothing.
#[derive(Default)]
pub(crate) struct ProfilerLocks([AtomicBool; MAX_GPUS]);

impl ProfilerLocks {
    pub(crate) fn answer(
        &self,
        number: u8,
        request: &Request,
        settings: &Settings,
    ) -> Result<(), Errno> {
        let known = if settings.driver_minor >= 23 { OF_LINUX } else { OF_AMD };
        if number != known || request.operation != OPERATION_LOCK {
            return Err(libc::EINVAL);
        }
        if let Some(errno) = settings.profiler_errno {
            return Err(errno);
        }
        let gpu = crate::topology::gpu_of(request.gpu_id, settings).ok_or(libc::EINVAL)?;
        let wanted = request.lock != 0;
        match (self.0[gpu].swap(wanted, Relaxed), wanted) {
            (true, true) => Err(libc::EALREADY),
            (false, false) => Err(libc::EINVAL),
            _ => Ok(()),
        }
    }
}
