//! Cheap raw ticks for records, and their conversion to `CLOCK_BOOTTIME` nanoseconds.

use ringtrace_buffers::os::KeepErrno;
use std::io::Read;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

/// What a tick is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TickSource {
    /// A cycle of the processor's time-stamp counter.
    Tsc = 1,
    /// A nanosecond of `CLOCK_BOOTTIME`.
    Boottime = 2,
}

/// A [`TickSource`], or zero before the first use. Every thread would choose the same.
static SOURCE: AtomicU8 = AtomicU8::new(0);

/// What this process's ticks are: the TSC only where the kernel itself trusts it.
pub fn tick_source() -> TickSource {
    if SOURCE.load(Relaxed) == 0 {
        let _errno = KeepErrno::save();
        let mut name = [0; 8];
        let path = "/sys/devices/system/clocksource/clocksource0/current_clocksource";
        let read = std::fs::File::open(path).and_then(|mut file| file.read(&mut name));
        let tsc = cfg!(target_arch = "x86_64") && read.is_ok() && name.starts_with(b"tsc\n");
        let source = if tsc { TickSource::Tsc } else { TickSource::Boottime };
        let _ = SOURCE.compare_exchange(0, source as u8, Relaxed, Relaxed);
    }
    if SOURCE.load(Relaxed) == TickSource::Tsc as u8 {
        TickSource::Tsc
    } else {
        TickSource::Boottime
    }
}

/// The current tick.
#[inline]
pub fn now() -> u64 {
    if SOURCE.load(Relaxed) == TickSource::Tsc as u8 { tsc() } else { now_slowly() }
}

#[cold]
fn now_slowly() -> u64 {
    match tick_source() {
        TickSource::Tsc => tsc(),
        TickSource::Boottime => boottime_ns(),
    }
}

/// The current tick, for a caller who knows that ticks are [`TickSource::Tsc`].
#[inline]
pub fn tsc() -> u64 {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: every x86-64 processor has the instruction.
    return unsafe { std::arch::x86_64::_rdtsc() };
    #[cfg(not(target_arch = "x86_64"))]
    boottime_ns()
}

/// `CLOCK_BOOTTIME` now: the clock of every time that we show.
pub fn boottime_ns() -> u64 {
    read_clock(libc::CLOCK_BOOTTIME)
}

fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `time` is valid for the call.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// One moment on all three clocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClockSample {
    /// The raw tick.
    pub tick: u64,
    /// `CLOCK_BOOTTIME`, in nanoseconds.
    pub boottime_ns: u64,
    /// `CLOCK_REALTIME`, in nanoseconds.
    pub realtime_ns: u64,
}

/// Reads the clocks, keeping the least disturbed of a few tries.
pub fn sample() -> ClockSample {
    let exact = tick_source() == TickSource::Boottime;
    let read = |_| {
        let (before, boottime_ns, after) = (now(), boottime_ns(), now());
        let realtime_ns = read_clock(libc::CLOCK_REALTIME);
        let tick = if exact { boottime_ns } else { before.midpoint(after) };
        (now().wrapping_sub(before), ClockSample { tick, boottime_ns, realtime_ns })
    };
    (0..5).map(read).min_by_key(|(width, _)| *width).unwrap_or_default().1
}

/// Converts ticks to time: straight lines between samples, continued past both ends.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Each sample, with the nanoseconds per tick from it on, times 2^32.
    points: Vec<(ClockSample, u64)>,
    hint: Hint,
}

/// The point that the last search found, since the next tick is usually near the last.
#[derive(Debug, Default)]
struct Hint(AtomicUsize);

impl Clone for Hint {
    fn clone(&self) -> Self {
        Self::default()
    }
}

/// The oldest that the newest sample may be when ticks are converted.
const MAX_GAP_NS: u64 = 100_000_000;

/// Past the newest sample, the slope is the mean of this many gaps, to average out their noise.
const SLOPE_GAPS: usize = 8;

impl Timeline {
    /// The samples, oldest first.
    pub fn samples(&self) -> impl DoubleEndedIterator<Item = ClockSample> + ExactSizeIterator {
        self.points.iter().map(|(sample, _)| *sample)
    }

    /// Adds a sample, unless it is not later than the newest.
    pub fn push(&mut self, sample: ClockSample) {
        let slope_from = |earlier: ClockSample| {
            let nanoseconds = u128::from(sample.boottime_ns - earlier.boottime_ns) << 32;
            u64::try_from(nanoseconds / u128::from(sample.tick - earlier.tick)).unwrap_or(u64::MAX)
        };
        let mut onward = 1 << 32;
        if let Some((newest, slope)) = self.points.last_mut() {
            if sample.tick <= newest.tick || sample.boottime_ns <= newest.boottime_ns {
                return;
            }
            *slope = slope_from(*newest);
            onward = slope_from(self.points[self.points.len().saturating_sub(SLOPE_GAPS)].0);
        }
        self.points.push((sample, onward));
    }

    /// The `CLOCK_BOOTTIME` nanosecond of `tick`.
    #[inline]
    pub fn to_ns(&self, tick: u64) -> u64 {
        let (from, slope) = match self.points.get(self.hint.0.load(Relaxed)..) {
            Some([point, rest @ ..])
                if point.0.tick <= tick && rest.first().is_none_or(|next| tick < next.0.tick) =>
            {
                point
            }
            Some([_, ..]) => self.search(tick),
            _ => return tick,
        };
        let scaled = |ticks: u64| ((u128::from(ticks) * u128::from(*slope)) >> 32) as u64;
        match tick.checked_sub(from.tick) {
            Some(later) => from.boottime_ns.saturating_add(scaled(later)),
            None => from.boottime_ns.saturating_sub(scaled(from.tick - tick)),
        }
    }

    /// A converter for one thread's ticks, which mostly lie near the one before.
    #[doc(hidden)]
    pub fn cursor(&self) -> Cursor<'_> {
        Cursor { timeline: self, from: ClockSample::default(), ticks: 0, slope: 0 }
    }

    /// The last point at or before `tick`, or else the first.
    #[cold]
    fn search(&self, tick: u64) -> &(ClockSample, u64) {
        let index = self.points.partition_point(|point| point.0.tick <= tick).saturating_sub(1);
        self.hint.0.store(index, Relaxed);
        &self.points[index]
    }

    /// A timeline of two samples, just far enough apart to give a slope.
    pub fn starting_now() -> Self {
        let mut timeline = Self::default();
        let first = sample();
        timeline.push(first);
        while boottime_ns() < first.boottime_ns + 20_000 {
            std::hint::spin_loop();
        }
        timeline.push(sample());
        timeline
    }

    /// This timeline with a sample of now, if a line would otherwise be continued for longer
    /// than it was measured.
    pub fn refreshed(&self) -> Option<Self> {
        const MAX_SAMPLES: usize = 256;
        let (oldest, newest) = (self.points.first()?.0, self.points.last()?.0);
        let allowed = (newest.boottime_ns - oldest.boottime_ns).min(MAX_GAP_NS);
        if boottime_ns().saturating_sub(newest.boottime_ns) < allowed {
            return None;
        }
        // Old ticks belong to long calls, for which fewer samples are enough.
        let thin = self.points.len() >= MAX_SAMPLES;
        let keep = |index: usize| !thin || index.is_multiple_of(2) || index > MAX_SAMPLES / 2;
        let mut next = Self::default();
        for (index, sample) in self.samples().enumerate() {
            if keep(index) {
                next.push(sample);
            }
        }
        next.push(sample());
        Some(next)
    }
}

/// Converts as its [`Timeline`] does. It keeps the current line, and so shares no write with others.
#[doc(hidden)]
pub struct Cursor<'a> {
    timeline: &'a Timeline,
    /// The line begins here, and holds for this many ticks.
    from: ClockSample,
    ticks: u64,
    slope: u64,
}

impl Cursor<'_> {
    /// As [`Timeline::to_ns`].
    #[inline(always)]
    pub fn to_ns(&mut self, tick: u64) -> u64 {
        let later = tick.wrapping_sub(self.from.tick);
        if later >= self.ticks {
            return self.move_to(tick);
        }
        let scaled = (u128::from(later) * u128::from(self.slope)) >> 32;
        self.from.boottime_ns.saturating_add(scaled as u64)
    }

    #[cold]
    fn move_to(&mut self, tick: u64) -> u64 {
        let points = &self.timeline.points;
        let next = points.partition_point(|point| point.0.tick <= tick);
        if let Some(&(from, slope)) = points[..next].last() {
            self.from = from;
            self.ticks = points.get(next).map_or(u64::MAX, |next| next.0.tick) - from.tick;
            self.slope = slope;
        }
        self.timeline.to_ns(tick)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn timeline(points: &[(u64, u64)]) -> Timeline {
        let mut timeline = Timeline::default();
        for &(tick, boottime_ns) in points {
            timeline.push(ClockSample { tick, boottime_ns, realtime_ns: 0 });
        }
        timeline
    }

    #[test]
    fn ticks_follow_the_line_between_their_samples_and_past_the_ends() {
        let timeline = timeline(&[(1000, 5000), (3000, 6000), (5000, 8000)]);
        let times = [0, 1000, 2000, 3000, 4000, 5000, 9000].map(|tick| timeline.to_ns(tick));
        assert_eq!(times, [4500, 5000, 5500, 6000, 7000, 8000, 11000]);
        let out_of_order = [4000, 0, 9000, 2000, 3000].map(|tick| timeline.to_ns(tick));
        assert_eq!(out_of_order, [7000, 4500, 11000, 5500, 6000]);
        let mut cursor = timeline.cursor();
        for tick in [2000, 2999, 3000, 3001, 0, 9000, 9001, 4999, 1000, 999] {
            assert_eq!(cursor.to_ns(tick), timeline.to_ns(tick));
        }
    }

    #[test]
    fn a_sample_that_goes_backwards_is_ignored() {
        let timeline = timeline(&[(1000, 5000), (3000, 6000), (3000, 7000), (4000, 5500)]);
        assert_eq!(timeline.samples().len(), 2);
    }

    #[test]
    fn a_tick_converts_to_a_time_between_two_readings_of_the_real_clock() {
        let mut timeline = Timeline::starting_now();
        let pause = || std::thread::sleep(std::time::Duration::from_millis(1));
        let before = boottime_ns();
        pause();
        let tick = now();
        pause();
        let after = boottime_ns();
        timeline.push(sample());
        assert!((before..after).contains(&timeline.to_ns(tick)));
    }
}
