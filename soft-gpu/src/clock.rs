//! The GPUs' clock. Its rate and epochs are its own, so a missed or wrong conversion shows.

/// The nominal length of a tick: the counter runs at 100 MHz.
pub(crate) const TICK_NS: u64 = 10;
const FRACTION_BITS: u32 = 56;

/// Counts ticks from its creation. Each GPU's counter shows that count plus its own epoch.
#[derive(Clone, Copy)]
pub(crate) struct Clock {
    origin_ns: u64,
    /// This and its inverse are in fixed point, which keeps division off the launch path.
    ticks_per_ns: u128,
    ns_per_tick: u128,
}

impl Clock {
    pub(crate) fn new(drift_ppm: i64) -> Self {
        let ticks = u128::from(1_000_000u64.saturating_add_signed(drift_ppm));
        let ns = u128::from(1_000_000 * TICK_NS);
        Self {
            origin_ns: host_ns(libc::CLOCK_BOOTTIME),
            ticks_per_ns: (ticks << FRACTION_BITS).div_ceil(ns),
            ns_per_tick: (ns << FRACTION_BITS) / ticks,
        }
    }

    pub(crate) fn now(&self) -> u64 {
        self.tick_at(host_ns(libc::CLOCK_BOOTTIME))
    }

    pub(crate) fn tick_at(&self, boottime_ns: u64) -> u64 {
        ((u128::from(boottime_ns - self.origin_ns) * self.ticks_per_ns) >> FRACTION_BITS) as u64
    }

    /// The `CLOCK_BOOTTIME` at which a tick begins.
    pub(crate) fn ns_at(&self, tick: u64) -> u64 {
        self.origin_ns + ((u128::from(tick) * self.ns_per_tick) >> FRACTION_BITS) as u64
    }
}

/// What the counter of one GPU shows at a tick.
pub(crate) fn counter(gpu: usize, tick: u64) -> u64 {
    (1 << 44) + ((gpu as u64) << 40) + tick
}

pub(crate) fn host_ns(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for writing.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_day_converts_both_ways_at_any_drift() {
        const DAY_NS: u64 = 86_400_000_000_000;
        for (ppm, ticks) in
            [(0, 8_640_000_000_000), (500, 8_644_320_000_000), (-1, 8_639_991_360_000)]
        {
            let clock = Clock::new(ppm);
            assert_eq!(clock.tick_at(clock.origin_ns + DAY_NS), ticks);
            assert!(clock.ns_at(ticks).abs_diff(clock.origin_ns + DAY_NS) <= 1);
        }
    }
}
