//! Doorbells, whose value says how far a queue may run, whatever its write index is.
//!
//! Hardware sees every store to a doorbell, but we poll. So when two producers ring out of order
//! between two polls, the lower value hides the higher. Nothing tells that from a producer that rang
//! too low, so packets that were reserved beyond a ring run all the same, but only after a grace
//! period, and marked in the ledger.

use std::fs::File;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::clock::{Clock, TICK_NS};
use crate::mapping::Mapping;
use crate::memory;

/// Long enough that a producer which relies on it stands out.
const GRACE_TICKS: u64 = 250_000_000 / TICK_NS;

/// How far a queue may run.
#[derive(Default)]
pub(super) struct Limit {
    /// The position after the highest that was rung.
    rung: u64,
    /// A position up to which a ring may have been hidden, and the tick at which we assume so.
    grace: Option<(u64, u64)>,
    assumed: u64,
}

impl Limit {
    /// Takes a ring for all before `end`, at a time when all before `reserved` had a producer.
    pub(super) fn ring(&mut self, end: u64, reserved: u64, clock: &Clock) {
        self.rung = self.rung.max(end);
        self.start_grace(reserved, clock);
    }

    /// When the grace period is over, lets the packets up to its position run, as far as they are written.
    pub(super) fn check_grace(&mut self, clock: &Clock, is_written: impl Fn(u64) -> bool) {
        let Some((reserved, deadline)) = self.grace else { return };
        if clock.now() >= deadline {
            let unwritten = (self.end()..reserved).find(|&position| !is_written(position));
            self.assumed = unwritten.unwrap_or(reserved);
            self.start_grace(reserved, clock);
        }
    }

    fn start_grace(&mut self, reserved: u64, clock: &Clock) {
        self.grace = None;
        if reserved > self.end() {
            self.grace = Some((reserved, clock.now() + GRACE_TICKS));
        }
    }

    /// The first position that may not run.
    pub(super) fn end(&self) -> u64 {
        self.rung.max(self.assumed)
    }

    pub(super) fn was_rung(&self, position: u64) -> bool {
        position < self.rung
    }
}

/// One GPU's doorbells. The runtime rings one by storing to it.
pub(crate) struct Doorbells {
    gpu: usize,
    page: Mapping,
}

impl Doorbells {
    const COUNT: usize = 1024;
    const SILENT: u64 = u64::MAX;

    pub(crate) fn new(file: &File, gpu: usize) -> io::Result<Self> {
        let page = Mapping::new(file, memory::doorbell_offset(gpu), 8 * Self::COUNT as u64)?;
        Ok(Self { gpu, page })
    }

    /// Readies a doorbell for a new queue, and returns its mmap offset.
    pub(crate) fn claim(&self, id: usize) -> Option<u64> {
        // Release: pairs with the acquire in `answer`.
        self.all().get(id)?.store(Self::SILENT, Release);
        Some(memory::doorbell_offset(self.gpu) + 8 * id as u64)
    }

    /// The last value that a doorbell was rung with, unless that has been answered.
    pub(crate) fn answer(&self, id: usize) -> Option<u64> {
        let bell = &self.all()[id];
        if bell.load(Relaxed) == Self::SILENT {
            return None;
        }
        // Acquire: pairs with the release by which the runtime rings.
        Some(bell.swap(Self::SILENT, Acquire)).filter(|&value| value != Self::SILENT)
    }

    fn all(&self) -> &[AtomicU64; Self::COUNT] {
        // SAFETY: the mapping has this size, is page-aligned, and lives as long as `self`.
        unsafe { &*(self.page.address() as *const _) }
    }
}
