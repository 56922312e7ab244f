//! Which of a process's threads launch work on which GPU. Only their waits can keep it idle.

use rustc_hash::FxHashMap;

/// A device is an index from [`Devices::index_of`](super::devices::Devices::index_of).
#[derive(Default)]
pub(super) struct Launchers {
    /// A bit for each device. It is 0 if HIP's own threads submit what this one launches.
    devices_by_thread: FxHashMap<u32, u64>,
    latest: Option<(u32, usize)>,
}

impl Launchers {
    /// A thread called one of HIP's functions that launch.
    pub(super) fn add_call(&mut self, thread: u32) {
        self.devices_by_thread.entry(thread).or_default();
    }

    #[inline(always)]
    pub(super) fn add_kernel(&mut self, thread: u32, device: usize) {
        if self.latest != Some((thread, device)) {
            self.latest = Some((thread, device));
            *self.devices_by_thread.entry(thread).or_default() |= bit(device);
        }
    }

    pub(super) fn includes(&self, thread: u32, device: usize) -> bool {
        let devices = self.devices_by_thread.get(&thread);
        devices.is_some_and(|&devices| devices == 0 || devices & bit(device) != 0)
    }
}

fn bit(device: usize) -> u64 {
    1 << (device % u64::BITS as usize)
}
