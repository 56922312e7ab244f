//! The peak of the memory in use, from allocations and frees that come out of order.

use std::collections::VecDeque;

/// Changes wait to be sorted until there are this many. The earlier half is then applied.
const MAX_WAITING: usize = 1 << 17;

/// What one process holds of a device's memory. It hands its changes on in order.
#[derive(Default)]
pub(super) struct HeldMemory {
    waiting: Vec<(u64, i64)>,
    /// Times at which all that it held is known, in order, with those bytes.
    levels: VecDeque<(u64, i64)>,
    held: i64,
}

impl HeldMemory {
    /// Adds to what was held as a window opened. The window before it closed at `closed_ns`.
    pub(super) fn carry_in(&mut self, closed_ns: u64, at_ns: u64, bytes: u64) {
        let bytes = i64::try_from(bytes).unwrap_or(i64::MAX);
        match self.levels.back_mut() {
            Some((latest_ns, sum)) if *latest_ns == at_ns => *sum = sum.saturating_add(bytes),
            _ => self.levels.extend([(closed_ns.min(at_ns), 0), (at_ns, bytes)]),
        }
    }

    pub(super) fn change(&mut self, at_ns: u64, bytes: i64, peak: &mut PeakMemory) {
        self.waiting.push((at_ns, bytes));
        if self.waiting.len() == MAX_WAITING {
            self.hand_on(MAX_WAITING / 2, peak);
        }
    }

    /// Nothing is held after `at_ns`.
    pub(super) fn finish(mut self, at_ns: u64, peak: &mut PeakMemory) {
        self.hand_on(self.waiting.len(), peak);
        self.apply_levels(u64::MAX, peak);
        self.set(at_ns, 0, peak);
    }

    fn hand_on(&mut self, count: usize, peak: &mut PeakMemory) {
        let mut waiting = std::mem::take(&mut self.waiting);
        waiting.sort_by_key(|&(at_ns, _)| at_ns);
        for (at_ns, bytes) in waiting.drain(..count) {
            self.apply_levels(at_ns, peak);
            // The allocation that a free undoes may be missing from the trace.
            self.set(at_ns, self.held.saturating_add(bytes).max(0), peak);
        }
        self.waiting = waiting;
    }

    fn apply_levels(&mut self, until_ns: u64, peak: &mut PeakMemory) {
        while let Some(&(at_ns, bytes)) = self.levels.front()
            && at_ns <= until_ns
        {
            self.levels.pop_front();
            self.set(at_ns, bytes, peak);
        }
    }

    fn set(&mut self, at_ns: u64, bytes: i64, peak: &mut PeakMemory) {
        if bytes != self.held {
            peak.change(at_ns, bytes - self.held);
            self.held = bytes;
        }
    }
}

/// Of all processes on a device.
#[derive(Default)]
pub(super) struct PeakMemory {
    /// The time in which the peak is sought.
    chosen_ns: (u64, u64),
    waiting: Vec<(u64, i64)>,
    applied_until_ns: u64,
    in_use: i64,
    peak: i64,
    estimated: bool,
}

impl PeakMemory {
    pub(super) fn within(chosen_ns: (u64, u64)) -> Self {
        Self { chosen_ns, ..Self::default() }
    }

    pub(super) fn change(&mut self, at_ns: u64, bytes: i64) {
        if at_ns > self.chosen_ns.1 {
            return;
        }
        self.estimated |= at_ns < self.applied_until_ns;
        self.waiting.push((at_ns, bytes));
        if self.waiting.len() == MAX_WAITING {
            self.apply_earliest(MAX_WAITING / 2);
        }
    }

    /// The peak, and whether a change came too late to be put in its place.
    pub(super) fn finish(mut self) -> (u64, bool) {
        self.apply_earliest(self.waiting.len());
        (self.peak.max(self.in_use).max(0) as u64, self.estimated)
    }

    fn apply_earliest(&mut self, count: usize) {
        self.waiting.sort_by_key(|&(at_ns, _)| at_ns);
        for (at_ns, bytes) in self.waiting.drain(..count) {
            if at_ns >= self.chosen_ns.0 {
                self.peak = self.peak.max(self.in_use);
            }
            self.in_use = self.in_use.saturating_add(bytes);
            self.applied_until_ns = self.applied_until_ns.max(at_ns);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_peak_follows_time_and_counts_what_was_held_from_before() {
        let peak = |chosen_ns| {
            let mut memory = PeakMemory::within(chosen_ns);
            let changes = [(10, 100), (40, 50), (50, -50), (20, 70), (30, -70), (60, -100)];
            changes.into_iter().for_each(|(at_ns, bytes)| memory.change(at_ns, bytes));
            memory.finish().0
        };
        assert_eq!(
            [(0, 99), (35, 99), (31, 39), (0, 5), (70, 99)].map(peak),
            [170, 150, 100, 0, 0]
        );
    }

    #[test]
    fn many_changes_are_applied_as_they_come() {
        let mut memory = PeakMemory::within((0, u64::MAX));
        for n in 0..500_000 {
            memory.change(2 * n + 1, -(n as i64 % 1000));
            memory.change(2 * n, n as i64 % 1000);
            assert!(memory.waiting.len() < MAX_WAITING);
        }
        assert_eq!(memory.finish(), (999, false));
    }
}
