//! Counters and thread trace for single kernels. `docs/counters.md` gives the rules.
//!
//! A tracer chooses a [`Profile`] for a kernel, whose `packets` are put around it in its queue's
//! stream of packets. The hardware counts for the whole GPU, so the `serializer` lets a measured
//! kernel run alone, which is its *turn*. Its `results` are read before the next turn begins.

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

use crate::agents::Agents;
use crate::dispatch::{self, Dispatches, Launch, Observer, Wrapper};
use crate::process::{PerProcess, Uses, lock, per_process};
use packets::{Packets, ProfilePackets};
use ringtrace_aql::abi::{Agent, QueuePtr, Status};
use ringtrace_aql::{Packet, PacketType};
use ringtrace_core::wire::{self, Head};
use ringtrace_core::{Event, Interest, interest, spawn_untraced, warn};
use serialized_queue::{Job, SerializedQueue};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{LazyLock, Mutex, Once, OnceLock};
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
    agents: Uses<Agents>,
    dispatches: Uses<Dispatches>,
    /// Never held while a tracer's code runs, or during a harvest.
    queues: Mutex<Vec<SerializedQueue>>,
    packets: Mutex<Packets>,
    /// Whether the thread could be started, once that has been tried.
    started: OnceLock<bool>,
    work: Event,
    /// aqlprofile keeps the agents of the first runtime that it meets, and crashes on any other.
    library_knows_runtime: AtomicBool,
    /// That runtime has gone, or the process is exiting: nothing more is built or freed.
    memory_is_gone: AtomicBool,
}

per_process!(Profiling);

impl Observer for Profiling {
    fn may_measure(&self) -> bool {
        profile::any_exists() || ringtrace_core::profile::is_active()
    }

    fn wrapper(&'static self, address: u64, agent: Agent) -> Box<dyn Wrapper> {
        Box::new(QueueWrapper {
            profiling: self,
            address,
            agent,
            jobs: Vec::new(),
            outgoing: Vec::new(),
        })
    }

    fn kernel_finished(&self, head: &Head, fields: &wire::Dispatch) {
        self.with_queue(fields.queue, |queue| queue.note_harvest(head, fields));
    }
}

/// Puts its turn, and whatever is to measure it, around each kernel of one queue.
struct QueueWrapper {
    profiling: &'static Profiling,
    address: u64,
    agent: Agent,
    /// These two are kept between batches, so that nothing is allocated for a kernel.
    jobs: Vec<Job>,
    outgoing: Vec<Packet>,
}

impl Wrapper for QueueWrapper {
    fn wrap<'a>(
        &'a mut self,
        packets: &'a [Packet],
        launches: &[Launch],
        index: u64,
    ) -> &'a [Packet] {
        let Self { profiling, address, agent, .. } = *self;
        let is_kernel = |packet: &Packet| packet.packet_type() == PacketType::Kernel;
        if !profiling.start_thread() {
            return packets;
        }
        let mut launches = launches.iter().copied().peekable();
        for (position, kernel) in packets.iter().enumerate().filter(|(_, it)| is_kernel(it)) {
            let launch = launches.next_if(|launch| launch.position == position);
            let profile_packets =
                launch.and_then(|launch| choose(profiling, agent, &launch, kernel));
            self.jobs.push(Job { launch, harvested: false, profile_packets });
        }

        let mut jobs = self.jobs.drain(..);
        let mut queues = lock(&profiling.queues);
        if jobs.len() != 0
            && !queues.iter().any(|queue| queue.address == address)
            && let Some(handle) = profiling.dispatches.queue_at(address)
        {
            queues.extend(SerializedQueue::new(handle, address));
        }
        let Some(queue) = queues.iter_mut().find(|queue| queue.address == address) else {
            drop(queues);
            if jobs.len() != 0 {
                warn("the runtime has no signals left, so a queue's kernels are not measured");
            }
            return packets;
        };
        self.outgoing.clear();
        for packet in packets {
            if is_kernel(packet)
                && let Some(job) = jobs.next()
            {
                queue.wrap(*packet, job, &mut self.outgoing);
            } else {
                self.outgoing.push(*packet);
            }
        }
        if queue.handle.is_relayed() {
            queue.relay(&self.outgoing, index);
            self.outgoing.clear();
        }
        drop(queues);
        profiling.work.notify();
        &self.outgoing
    }
}

fn choose(
    profiling: &'static Profiling,
    agent: Agent,
    launch: &Launch,
    kernel: &Packet,
) -> Option<(ProfilePackets, Interest)> {
    let profile = Profile::from_raw(ringtrace_core::profile::choose(&launch.head, &launch.fields)?);
    let profile_packets =
        lock(&profiling.packets).for_kernel(profiling, agent, profile, kernel.kernel_object);
    let profile_packets = match profile_packets {
        Ok(packets) => packets,
        Err(error) => {
            warn(&format!("kernels are not measured: {error}"));
            return None;
        }
    };
    let (kind, operation) = results::kind(&profile_packets.measure);
    let began = interest(kind, operation);
    if began.is_none() {
        warn("a profile was chosen, but no running context routes its records to a buffer");
    }
    Some((profile_packets, began?))
}

impl Profiling {
    fn start_thread(&'static self) -> bool {
        *self.started.get_or_init(|| {
            patience();
            let started = spawn_untraced("ringtrace-prof", move || serializer::run(self)).is_ok();
            if !started {
                warn(
                    "kernels are not measured: no thread could be started; raise the process limit",
                );
            }
            started
        })
    }

    fn with_queue<R>(&self, id: u32, work: impl FnOnce(&mut SerializedQueue) -> R) -> Option<R> {
        lock(&self.queues).iter_mut().find(|queue| queue.handle.id() == id).map(work)
    }

    /// Returns false if some queue is still `awaited` at the deadline.
    fn wait_while(
        &self,
        deadline: Option<Instant>,
        awaited: impl Fn(&SerializedQueue) -> bool,
    ) -> bool {
        while lock(&self.queues).iter().any(&awaited) {
            if deadline.is_some_and(|deadline| Instant::now() >= deadline) {
                return false;
            }
            std::thread::sleep(Duration::from_micros(100));
        }
        true
    }

    /// Waits a while for the results of a queue that is about to be destroyed, and takes it off the list.
    fn remove_queue(&self, address: u64) -> Option<SerializedQueue> {
        let owes = |queue: &SerializedQueue| {
            queue.address == address
                && queue.jobs.iter().rev().any(|job| job.profile_packets.is_some())
        };
        if self.started.get().is_some() && !self.wait_while(Some(Instant::now() + patience()), owes)
        {
            warn(
                "a queue was destroyed before its measured kernels finished, so they have no results",
            );
        }
        lock(&self.queues).extract_if(.., |queue| queue.address == address).next()
    }

    /// Gives back what we have of the runtime's, which is about to shut down.
    pub(crate) fn close(&self) {
        let queues = std::mem::take(&mut *lock(&self.queues));
        if queues.iter().any(SerializedQueue::is_busy) {
            // The GPU may still be using the signals and buffers, so they go with the runtime.
            self.abandon_memory();
        } else {
            for queue in queues {
                // SAFETY: the runtime is up, and the GPU has passed all this queue's packets.
                unsafe { queue.destroy() };
            }
        }
        *lock(&self.packets) = Packets::default();
        self.abandon_memory();
    }

    /// Forgets a runtime that has gone, without touching what was its.
    pub(crate) fn forget(&self) {
        self.abandon_memory();
        lock(&self.queues).clear();
        *lock(&self.packets) = Packets::default();
    }

    fn abandon_memory(&self) {
        self.memory_is_gone.fetch_or(self.library_knows_runtime.load(Relaxed), Relaxed);
    }
}

/// Has the queues show us their kernels, and each flush wait for their results.
pub(crate) fn install() {
    let profiling = Profiling::get_or_create();
    profiling.dispatches.set_observer(profiling);
    static GATHERING: Once = Once::new();
    GATHERING.call_once(|| ringtrace_core::before_flush(gather));
}

pub(crate) unsafe fn hsa_queue_destroy(handle: QueuePtr) -> Status {
    // Its packets refer to our signals and buffers, so those are kept until it has gone.
    let queue = Profiling::with(|profiling| profiling.remove_queue(handle as u64)).flatten();
    // SAFETY: the program's own call.
    let status = unsafe { dispatch::queue_calls::hsa_queue_destroy(handle) };
    if let Some(queue) = queue {
        // SAFETY: the runtime is up, and the queue and its relay have been destroyed.
        Profiling::with(|_| unsafe { queue.destroy() });
    }
    status
}

/// Has the records of all finished kernels written, their results included.
fn gather(deadline: Option<Instant>) -> bool {
    let harvested = dispatch::gather(deadline);
    Profiling::with(|profiling| await_results(profiling, deadline)).unwrap_or(true) && harvested
}

/// The same, before the runtime or aqlprofile goes.
pub(crate) fn collect_finished(profiling: &Profiling) {
    if ringtrace_core::profile::is_active() {
        let deadline = Some(Instant::now() + patience());
        dispatch::gather(deadline);
        await_results(profiling, deadline);
    }
}

/// Only for the kernels that have finished by now: a busy queue always has another.
fn await_results(profiling: &Profiling, deadline: Option<Instant>) -> bool {
    let finished = |queue: &SerializedQueue| {
        let job =
            queue.jobs.front().filter(|job| job.harvested && job.profile_packets.is_some())?;
        Some((queue.handle.id(), job.launch?.fields.index))
    };
    let awaited: Vec<_> = lock(&profiling.queues).iter().filter_map(finished).collect();
    let is_awaited =
        |queue: &SerializedQueue| finished(queue).is_some_and(|job| awaited.contains(&job));
    profiling.wait_while(deadline, is_awaited)
}
