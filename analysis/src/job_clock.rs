//! The common clock on which the processes of several hosts merge.

use ringtrace_trace::{Process, ProcessInfo};
use std::collections::BTreeMap;

/// `CLOCK_BOOTTIME` of the host that has been up longest, so a single host's times stay as they
/// are. Other hosts are placed by `CLOCK_REALTIME`, and so as exactly as NTP or PTP keeps that.
#[derive(Default)]
pub(crate) struct JobClock {
    boots: BTreeMap<String, Boot>,
}

struct Boot {
    /// `CLOCK_REALTIME` when it booted. Unknown if no clock sample survives.
    booted_ns: Option<i128>,
    origin_ns: Option<u64>,
    /// The same, but for what flight recorders have deleted.
    kept_from_ns: Option<u64>,
}

impl JobClock {
    /// Add every process before asking for a time.
    pub(crate) fn add(&mut self, process: &Process) {
        let samples = process.timeline().samples();
        let mut offsets: Vec<_> =
            samples.map(|at| i128::from(at.realtime_ns) - i128::from(at.boottime_ns)).collect();
        offsets.sort_unstable();
        // The median, since the wall clock may have been set during the run.
        let booted_ns = offsets.get(offsets.len() / 2).copied();
        let unseen = Boot { booted_ns: None, origin_ns: None, kept_from_ns: None };
        let boot = self.boots.entry(process.info().boot_id.clone()).or_insert(unseen);
        boot.booted_ns = boot.booted_ns.or(booted_ns);
        let first = process.time_range_ns().map(|(first, _)| first);
        let kept_from = if process.is_trimmed() { first } else { process.origin_ns() };
        boot.origin_ns = boot.origin_ns.into_iter().chain(process.origin_ns()).min();
        boot.kept_from_ns = boot.kept_from_ns.into_iter().chain(kept_from).min();
    }

    /// What to add to a process's times.
    pub(crate) fn shift_ns(&self, info: &ProcessInfo) -> u64 {
        self.boots.get(&info.boot_id).map_or(0, |boot| self.shift_of(boot))
    }

    /// When the trace began. A flight recorder's deletions do not move it.
    pub(crate) fn start_ns(&self) -> u64 {
        self.earliest(|boot| boot.origin_ns)
    }

    /// When the part of it that is left began.
    pub(crate) fn kept_from_ns(&self) -> u64 {
        self.earliest(|boot| boot.kept_from_ns)
    }

    /// A moment on `CLOCK_REALTIME`, unless no clock sample survives.
    pub(crate) fn unix_ns(&self, ns: u64) -> Option<i64> {
        let booted_ns = self.boots.values().filter_map(|boot| boot.booted_ns).min()?;
        i64::try_from(booted_ns + i128::from(ns)).ok()
    }

    fn earliest(&self, own_ns: impl Fn(&Boot) -> Option<u64>) -> u64 {
        let shifted = |boot: &Boot| Some(own_ns(boot)?.saturating_add(self.shift_of(boot)));
        self.boots.values().filter_map(shifted).min().unwrap_or(0)
    }

    fn shift_of(&self, boot: &Boot) -> u64 {
        let earliest = self.boots.values().filter_map(|boot| boot.booted_ns).min();
        let later_by = boot.booted_ns.zip(earliest).map_or(0, |(own, earliest)| own - earliest);
        u64::try_from(later_by).unwrap_or(u64::MAX)
    }
}
