//! Counters and thread trace for single kernels. `docs/counters.md` gives the rules.
//!
//! A tracer chooses a [`Profile`] for a kernel, whose `packets` are put around it in its queue's
//! `lane`. The hardware counts for the whole GPU, so kernels take `turns`, and the `results`
//! of one are read before the next begins.

mod driver;
mod packets;
mod pools;
mod profile;
mod results;
mod serialized_queue;
mod serializer;

pub use profile::Profile;
pub use ringtrace_aql::Error as ProfileError;
pub use ringtrace_aql::aqlprofile::ThreadTraceOptions;

use crate::dispatch::{self, Launch};
use crate::state::{State, lock, with_state};
use packets::{Kit, Packets};
use ringtrace_aql::abi::Agent;
use ringtrace_aql::{Packet, PacketType};
use ringtrace_core::wire::{self, Head};
use ringtrace_core::{Event, Interest, interest, spawn_untraced, warn};
use serialized_queue::{Job, Lane};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

/// The longest that kernels wait for a turn, and that a queue's destruction waits for results.
fn patience() -> Duration {
    const VARIABLE: &str = "RINGTRACE_PROFILE_PATIENCE_MS";
    static PATIENCE: LazyLock<Duration> = LazyLock::new(|| {
        let text = std::env::var(VARIABLE).ok().filter(|text| !text.is_empty());
        let milliseconds = text.map_or(Ok(10_000), |text| text.trim().parse::<u32>());
        if milliseconds.is_err() {
            warn(&format!("{VARIABLE} is not a whole number of milliseconds, so 10000 is used"));
        }
        Duration::from_millis(milliseconds.unwrap_or(10_000).into())
    });
    *PATIENCE
}

#[derive(Default)]
pub(crate) struct Profiling {
    /// Never held while a tracer's code runs, or during a harvest.
    lanes: Mutex<Vec<Lane>>,
    packets: Mutex<Packets>,
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    work: Event,
    /// aqlprofile keeps the agents of the first runtime that it meets, and crashes on any other.
    library_knows_runtime: AtomicBool,
    /// That runtime has gone, or the process is exiting: nothing more is built or freed.
    memory_is_gone: AtomicBool,
}

/// What the handler keeps between batches, so that it allocates nothing for a kernel.
#[derive(Default)]
pub(crate) struct Wrapper {
    pub(crate) launches: Vec<Launch>,
    jobs: Vec<Job>,
    outgoing: Vec<Packet>,
}

impl Wrapper {
    /// Puts its turn, and whatever is to measure it, around each kernel in `packets`, which stand
    /// for the program's from `index` on. Returns those that the caller is to send.
    ///
    /// Only the handler of the queue at `address` calls it, after it has filled `launches`.
    pub(crate) fn wrap<'a>(
        &'a mut self,
        state: &'static State,
        (address, agent): (u64, Agent),
        packets: &'a [Packet],
        index: u64,
    ) -> &'a [Packet] {
        let profiling = &state.profiling;
        let is_kernel = |packet: &Packet| packet.packet_type() == PacketType::Kernel;
        if !profiling.start_thread(state) {
            return packets;
        }
        let mut launches = self.launches.drain(..).peekable();
        for (position, kernel) in packets.iter().enumerate().filter(|(_, it)| is_kernel(it)) {
            let launch = launches.next_if(|launch| launch.position == position);
            let kit = launch.and_then(|launch| choose(state, agent, &launch, kernel));
            self.jobs.push(Job { launch, harvested: false, kit });
        }

        let mut jobs = self.jobs.drain(..);
        let mut lanes = lock(&profiling.lanes);
        if jobs.len() != 0 && !lanes.iter().any(|lane| lane.address == address) {
            lanes.extend(state.dispatches.queue_at(address).and_then(|it| Lane::new(it, address)));
        }
        let Some(lane) = lanes.iter_mut().find(|lane| lane.address == address) else {
            drop(lanes);
            if jobs.len() != 0 {
                warn("the runtime has no signals left, so a queue's kernels are not measured");
            }
            return packets;
        };
        self.outgoing.clear();
        for packet in packets {
            match is_kernel(packet).then(|| jobs.next()).flatten() {
                Some(job) => lane.wrap(*packet, job, &mut self.outgoing),
                None => self.outgoing.push(*packet),
            }
        }
        if lane.queue.is_relayed() {
            lane.relay(&self.outgoing, index);
            self.outgoing.clear();
        }
        drop(lanes);
        profiling.work.notify();
        &self.outgoing
    }
}

fn choose(
    state: &'static State,
    agent: Agent,
    launch: &Launch,
    kernel: &Packet,
) -> Option<(Kit, Interest)> {
    let profile = Profile::from_raw(ringtrace_core::profile::choose(&launch.head, &launch.fields)?);
    let kit = lock(&state.profiling.packets).kit(state, agent, profile, kernel.kernel_object);
    let kit = kit.inspect_err(|error| warn(&format!("kernels are not measured: {error}"))).ok()?;
    let (kind, operation) = results::kind(&kit.measure);
    let began = interest(kind, operation);
    if began.is_none() {
        warn("a profile was chosen, but no running context routes its records to a buffer");
    }
    Some((kit, began?))
}

impl Profiling {
    fn start_thread(&self, state: &'static State) -> bool {
        *self.started.get_or_init(|| {
            patience();
            let started = spawn_untraced("ringtrace-turns", move || serializer::run(state)).is_ok();
            if !started {
                warn(
                    "kernels are not measured: no thread could be started; raise the process limit",
                );
            }
            started
        })
    }

    fn with_lane<R>(&self, queue: u32, work: impl FnOnce(&mut Lane) -> R) -> Option<R> {
        lock(&self.lanes).iter_mut().find(|lane| lane.queue.id() == queue).map(work)
    }

    /// Returns false if some lane is still `awaited` at the deadline.
    fn wait_while(&self, deadline: Option<Instant>, awaited: impl Fn(&Lane) -> bool) -> bool {
        while lock(&self.lanes).iter().any(&awaited) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        true
    }

    /// Waits a while for the results of a queue that is about to be destroyed, and takes its lane.
    pub(crate) fn leave(&self, address: u64) -> Leaving {
        let owes = |lane: &Lane| {
            lane.address == address && lane.jobs.iter().rev().any(|job| job.kit.is_some())
        };
        if self.started.get().is_some() && !self.wait_while(Some(Instant::now() + patience()), owes)
        {
            warn(
                "a queue was destroyed before its measured kernels finished, so they have no results",
            );
        }
        Leaving(lock(&self.lanes).extract_if(.., |lane| lane.address == address).next())
    }

    /// Gives back what we have of the runtime's, which is about to shut down.
    pub(crate) fn close(&self) {
        let lanes = std::mem::take(&mut *lock(&self.lanes));
        if lanes.iter().any(Lane::is_busy) {
            // The GPU may still be using the signals and buffers, so they go with the runtime.
            self.abandon_memory();
        } else {
            // SAFETY: the runtime is up, and the GPU has passed all these lanes' packets.
            lanes.into_iter().for_each(|lane| unsafe { lane.destroy() });
        }
        *lock(&self.packets) = Packets::default();
        self.abandon_memory();
    }

    /// Forgets a runtime that has gone, without touching what was its.
    pub(crate) fn forget(&self) {
        self.abandon_memory();
        lock(&self.lanes).clear();
        *lock(&self.packets) = Packets::default();
    }

    fn abandon_memory(&self) {
        self.memory_is_gone.fetch_or(self.library_knows_runtime.load(Relaxed), Relaxed);
    }
}

/// What a queue's packets refer to, kept until the queue has been destroyed.
pub(crate) struct Leaving(Option<Lane>);

impl Leaving {
    /// # Safety
    /// The queue, and its relay, have been destroyed.
    pub(crate) unsafe fn finish(self) {
        // SAFETY: the caller's promise.
        self.0.into_iter().for_each(|lane| unsafe { lane.destroy() });
    }
}

/// A harvest has found a kernel finished.
#[cold]
pub(crate) fn note_harvest(head: &Head, fields: &wire::Dispatch) {
    let note = |lane: &mut Lane| lane.note_harvest(head, fields);
    State::get().map(|state| state.profiling.with_lane(fields.queue, note));
}

/// Has the records of all finished kernels written, their results included.
pub(crate) fn gather(deadline: Option<Instant>) -> bool {
    let harvested = dispatch::gather(deadline);
    with_state(|state| await_results(state, deadline)).unwrap_or(true) && harvested
}

/// The same, before the runtime or aqlprofile goes.
pub(crate) fn collect_finished(state: &State) {
    if ringtrace_core::profile::is_active() {
        let deadline = Some(Instant::now() + patience());
        dispatch::gather(deadline);
        await_results(state, deadline);
    }
}

/// Only for the kernels that have finished by now: a busy queue always has another.
fn await_results(state: &State, deadline: Option<Instant>) -> bool {
    let finished = |lane: &Lane| {
        let job = lane.jobs.front().filter(|job| job.harvested && job.kit.is_some())?;
        Some((lane.queue.id(), job.launch?.fields.index))
    };
    let awaited: Vec<_> = lock(&state.profiling.lanes).iter().filter_map(finished).collect();
    let is_awaited = |lane: &Lane| finished(lane).is_some_and(|job| awaited.contains(&job));
    state.profiling.wait_while(deadline, is_awaited)
}
