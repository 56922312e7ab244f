//! When the recorder records. `docs/attach.md` gives the rules.

use crate::output::Output;
use ringtrace::internal::spawn_essential;
use ringtrace::operations::marker::{PAUSE, RESUME};
use ringtrace::{Buffer, Context, Error, Kind, Phase, clock, warn};
use ringtrace_launch::attach::{self, AttachServer};
use ringtrace_launch::{Period, Schedule, parse_duration, parse_switch, variable};
use std::path::Path;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, SystemTime};

/// The longest that closing a window waits for the disk.
const PATIENCE: Duration = Duration::from_secs(5);

/// Between windows only work that outlasts one is written, so the flusher can sleep longer.
const DORMANT_INTERVAL: Duration = Duration::from_secs(1);

/// Bits of [`Windows::state`].
const ATTACHED: u64 = 1;
const PAUSED: u64 = 2;
const OFF_SCHEDULE: u64 = 4;
/// The bits from this one up count the resumes that await their pause, if they nest.
const ONE_RESUME: u64 = 8;

/// What the environment asks for.
pub(crate) enum Plan {
    Always,
    Paused,
    /// The schedule, and when it begins, in nanoseconds of `CLOCK_BOOTTIME`.
    Scheduled(Schedule, u64),
}

impl Plan {
    pub(crate) fn from_environment() -> Result<Self, String> {
        let decode = |text: &str| Schedule::decode(text).ok_or("only ringtrace may set it".into());
        if let Some(schedule) = variable::read(variable::SCHEDULE, decode)? {
            return Ok(Self::Scheduled(schedule, start_of_run()));
        }
        let paused = variable::read(variable::PAUSED, parse_switch)?;
        let delay = variable::read(variable::DELAY, parse_duration)?;
        let duration = variable::read(variable::DURATION, parse_duration)?;
        match (paused == Some(true), delay.or(duration).is_some()) {
            (false, false) => Ok(Self::Always),
            (true, false) => Ok(Self::Paused),
            (true, true) => {
                let paused = variable::PAUSED;
                let delay = variable::DELAY;
                let duration = variable::DURATION;
                Err(format!("{paused} cannot go with {delay} or {duration}: unset one"))
            }
            (false, true) => {
                let period = Period {
                    delay_ns: delay.unwrap_or_default().as_nanos() as u64,
                    duration_ns: duration.map_or(u64::MAX, |it| it.as_nanos() as u64),
                    repeats: 1,
                };
                Ok(Self::Scheduled(Schedule(vec![period]), start_of_run()))
            }
        }
    }
}

/// The state after a resume, or after a pause that ends one.
fn with_nested(state: u64, is_pause: bool) -> u64 {
    match (is_pause, state / ONE_RESUME) {
        (false, _) => (state + ONE_RESUME) & !PAUSED,
        (true, 0 | 1) => (state % ONE_RESUME) | PAUSED,
        (true, _) => state - ONE_RESUME,
    }
}

/// When the launcher started, or without one this process.
fn start_of_run() -> u64 {
    let launched = std::env::var(variable::STARTED).ok().and_then(|ns| ns.parse().ok());
    let now = clock::boottime_ns();
    match launched.map(|ns| SystemTime::UNIX_EPOCH + Duration::from_nanos(ns)) {
        Some(time) => now.saturating_sub(time.elapsed().unwrap_or_default().as_nanos() as u64),
        None => attach::start_of(std::process::id()).unwrap_or(now),
    }
}

pub(crate) struct Windows {
    context: Context,
    buffer: Buffer,
    output: &'static Output,
    /// No lock: a stop waits for callbacks, and ROCTx's pause changes this inside one. Its changes
    /// pair with the loads in [`Windows::change`], in one order that all threads see.
    state: AtomicU64,
}

impl Windows {
    /// Takes charge of starting and stopping `context`. `always` is one that is about to start.
    pub(crate) fn manage(
        context: Context,
        always: Context,
        buffer: Buffer,
        output: &'static Output,
        resumes_nest: bool,
    ) -> Result<&'static Self, Error> {
        let windows: &Self =
            Box::leak(Box::new(Self { context, buffer, output, state: AtomicU64::new(0) }));
        context.keep_late_work()?;
        always.on_operations(Kind::MARKER_API, &[PAUSE, RESUME], move |call| {
            if call.phase != Phase::Enter {
                return;
            }
            if resumes_nest {
                windows.change(|state| with_nested(state, call.operation == PAUSE));
            } else {
                windows.set(PAUSED, call.operation == PAUSE);
            }
        })?;
        Ok(windows)
    }

    /// Opens the first window before it returns, if that is due.
    pub(crate) fn begin(&'static self, plan: Plan, folder: &Path) -> Result<(), String> {
        let spawned = match plan {
            Plan::Always => {
                self.set(OFF_SCHEDULE, false);
                return Ok(());
            }
            Plan::Paused => self.await_attachers(folder),
            Plan::Scheduled(schedule, begin_ns) => self.keep_schedule(schedule, begin_ns),
        };
        self.output.mark_window();
        spawned.map_err(|error| format!("cannot wait for a recording window: {error}"))
    }

    fn await_attachers(&'static self, folder: &Path) -> std::io::Result<()> {
        self.set(PAUSED, true);
        let mut server = AttachServer::open(folder)?;
        self.set(ATTACHED, server.is_attached());
        server.greet();
        spawn_essential("ringtrace-serve", move || {
            loop {
                let was_attached = server.is_attached();
                let closing = server.wait();
                if server.is_attached() != was_attached {
                    self.set(ATTACHED, server.is_attached());
                }
                if server.is_attached() != was_attached || !closing.is_empty() {
                    let is_written = self.write_out();
                    for session in closing {
                        session.dismiss(is_written);
                    }
                }
                server.greet();
            }
        })
    }

    fn keep_schedule(&'static self, schedule: Schedule, begin_ns: u64) -> std::io::Result<()> {
        let now = move || clock::boottime_ns().saturating_sub(begin_ns);
        let mut at = now();
        let mut is_open = schedule.next_window(at).is_some_and(|(start, _)| start <= at);
        self.set(OFF_SCHEDULE, !is_open);
        spawn_essential("ringtrace-timer", move || {
            while let Some((start, end)) = schedule.next_window(at) {
                let due = if is_open { end } else { start };
                if due == u64::MAX {
                    return;
                }
                std::thread::sleep(Duration::from_nanos(due.saturating_sub(now())));
                is_open = !is_open;
                self.set(OFF_SCHEDULE, !is_open);
                self.write_out();
                // Windows that have passed meanwhile are not made up for.
                if !is_open {
                    at = now();
                }
            }
        })
    }

    fn set(&self, bit: u64, on: bool) {
        self.change(|state| if on { state | bit } else { state & !bit });
    }

    /// Changes the state, and starts or stops the context to match. Whoever does that last sees that
    /// the state is still the one that it acted on.
    fn change(&self, changed: impl Fn(u64) -> u64) {
        let _ = self.state.fetch_update(SeqCst, SeqCst, |old| Some(changed(old)));
        let is_wanted = || {
            let state = self.state.load(SeqCst);
            state.is_multiple_of(ONE_RESUME) || state & ATTACHED != 0
        };
        loop {
            let wanted = is_wanted();
            if let Err(error) = self.open_or_close(wanted) {
                warn(&format!("a recording window could not be opened or closed: {error}"));
                return;
            }
            if is_wanted() == wanted {
                return;
            }
        }
    }

    fn open_or_close(&self, open: bool) -> Result<(), Error> {
        // A window's times lie around all that begins in it.
        if open {
            let tick = ringtrace_trace::clock::now();
            ringtrace::internal::start_unchecked(self.context)?;
            self.output.window_changes.opened(tick);
        } else {
            self.context.stop()?;
            self.output.window_changes.closed(ringtrace_trace::clock::now());
        }
        self.output.set_dormant(!open);
        self.buffer.set_interval(Some(if open { crate::INTERVAL } else { DORMANT_INTERVAL }))
    }

    /// Returns whether the trace now has all that was recorded so far.
    fn write_out(&self) -> bool {
        self.context.flush(PATIENCE).is_ok() && self.output.mark_window()
    }
}
