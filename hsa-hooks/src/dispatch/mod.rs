//! Timing kernels without changing the program. `docs/dispatch.md` gives the rules and their
//! reasons.
//!
//! A front end shows us each packet on its way to the GPU: [`plain`] on the program's own queue, or
//! [`intercept`] where packets must be added. The [`launcher`] gives a kernel a signal and a
//! [`ticket`]. Somebody later finds the signal done, and writes the record ([`harvest`]).

pub(crate) mod copies;
pub(crate) mod described_queues;
pub(crate) mod doorbells;
mod feeder;
mod forwarding;
pub(crate) mod graph_nodes;
mod harvest;
pub(crate) mod indices;
mod intercept;
pub(crate) mod internal_queues;
mod launcher;
mod missed;
mod plain;
mod poller;
mod profiled;
mod queue;
pub(crate) mod queue_calls;
pub(crate) mod queue_creation;
pub(crate) mod signal_calls;
mod signals;
mod switching;
mod ticket;

use crate::agents::Agents;
use crate::code_objects::CodeObjects;
use crate::handle_map::HandleMap;
use crate::process::{Uses, lock, per_process};
use crate::real;
use arc_swap::ArcSwap;
use copies::Copies;
use feeder::Feeder;
use forwarding::Forwarding;
use harvest::Effort;
use intercept::unused_events::UnusedEvents;
use internal_queues::InternalQueues;
use missed::Missed;
use poller::Poller;
pub(crate) use poller::gather;
pub(crate) use profiled::{Launch, Observer, QueueRef, Wrapper};
use queue::{Front, Queue};
use queue_creation::Creation;
use ringtrace_aql::abi::{Agent, Ptr, QueuePtr, Signal};
use ringtrace_core::{Kind, any_interest};
use signals::Signals;
use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicPtr, AtomicU64};
use std::sync::{Arc, Mutex, Once, OnceLock};
use std::time::{Duration, Instant};
use switching::Switching;

const NANOSECONDS: u64 = 1_000_000_000;

pub(crate) struct Dispatches {
    pub(crate) agents: Uses<Agents>,
    code_objects: Uses<CodeObjects>,
    /// Held across `hsa_shut_down`, and by our own threads while they use the runtime.
    pub(crate) shutdown_gate: Mutex<()>,
    observer: OnceLock<&'static dyn Observer>,
    /// Null, or a queue that `queues` or `closed` keeps alive.
    by_address: HandleMap<AtomicPtr<Queue>>,
    /// The same, by the handle of the doorbell.
    by_doorbell: HandleMap<AtomicPtr<Queue>>,
    queues: ArcSwap<Vec<Arc<Queue>>>,
    /// How many have ever been put in `queues`.
    queues_added: AtomicU64,
    /// Queues that the program left at a shutdown. The runtime may call their handlers until then.
    closed: Mutex<Vec<Arc<Queue>>>,
    signals: Signals,
    copies: Copies,
    creation: Creation,
    switching: Switching,
    forwarding: Forwarding,
    missed: Missed,
    poller: Poller,
    feeder: Feeder,
    internal_queues: InternalQueues,
    pub(crate) unused_events: UnusedEvents,
    /// Of the runtime's system clock, which counts `CLOCK_BOOTTIME`.
    ticks_per_second: AtomicU64,
}

per_process!(Dispatches);

impl Default for Dispatches {
    fn default() -> Self {
        // A forked child inherits these two, but none of the threads and queues that they tell of.
        switching::GATE.reset();
        forwarding::reset();
        Self {
            agents: Uses::default(),
            code_objects: Uses::default(),
            shutdown_gate: Mutex::default(),
            observer: OnceLock::new(),
            by_address: HandleMap::new(256),
            by_doorbell: HandleMap::new(256),
            queues: ArcSwap::default(),
            closed: Mutex::default(),
            signals: Signals::default(),
            copies: Copies::default(),
            creation: Creation::default(),
            switching: Switching::default(),
            forwarding: Forwarding::default(),
            missed: Missed::default(),
            queues_added: AtomicU64::new(0),
            poller: Poller::default(),
            feeder: Feeder::default(),
            internal_queues: InternalQueues::default(),
            unused_events: UnusedEvents::default(),
            ticks_per_second: AtomicU64::new(NANOSECONDS),
        }
    }
}

#[inline]
fn kernels_are_wanted() -> bool {
    any_interest([Kind::KERNEL_DISPATCH, Kind::KERNEL_SUBMIT])
}

/// Whether anybody wants kernels or copies.
#[inline]
pub(crate) fn work_is_wanted() -> bool {
    any_interest([Kind::KERNEL_DISPATCH, Kind::KERNEL_SUBMIT, Kind::MEMORY_COPY])
}

/// A GPU's tick on the runtime's system clock. It takes a lock, and at times a system call.
fn to_system_tick(agent: Agent, tick: u64) -> Option<u64> {
    // SAFETY: the agent is live, and the result is a `u64`.
    real::read(|result: Ptr| unsafe {
        real::hsa_amd_profiling_convert_tick_to_system_domain(agent, tick, result.cast())
    })
}

impl Dispatches {
    pub(crate) fn open(&'static self, table_version: u32, ticks_per_second: Option<u64>) {
        self.internal_queues.listen();
        self.creation.open(table_version);
        doorbells::forget_profiler();
        indices::ANY_INTERCEPT_QUEUE.store(false, Relaxed);
        self.ticks_per_second
            .store(ticks_per_second.filter(|&rate| rate != 0).unwrap_or(NANOSECONDS), Relaxed);
        static FOLLOWING: Once = Once::new();
        FOLLOWING.call_once(|| ringtrace_core::after_reconfiguring(switching::follow_contexts));
        self.switch();
    }

    pub(crate) fn has_queues(&self) -> bool {
        !self.queues.load().is_empty()
    }

    /// Runs `work` while no hook is at work on a queue. It waits a second for that at most.
    pub(crate) fn with_queues_locked(&self, work: impl FnOnce()) {
        let deadline = Instant::now() + Duration::from_secs(1);
        let queues = self.queues.load_full();
        let mut guards = Vec::new();
        for queue in queues.iter() {
            guards.push(match &queue.front {
                Front::Plain(plain) => (plain.lock_until(deadline), None),
                Front::Intercept(_) => {
                    (None, queue.flow().and_then(|flow| flow.lock_until(deadline)))
                }
            });
        }
        work();
    }

    /// A GPU's tick in nanoseconds of `CLOCK_BOOTTIME`.
    fn to_ns(&self, agent: Agent, tick: u64) -> Option<u64> {
        to_system_tick(agent, tick).map(|tick| self.system_ns(tick))
    }

    fn system_ns(&self, tick: u64) -> u64 {
        let rate = self.ticks_per_second.load(Relaxed);
        (u128::from(tick) * u128::from(NANOSECONDS) / u128::from(rate)) as u64
    }

    /// The ids of the queue at `address` and of its GPU.
    pub(crate) fn ids_of(&self, address: u64) -> Option<(u32, u16)> {
        let queues = self.queues.load();
        queues.iter().find(|queue| queue.address == address).map(|it| (it.id, it.agent_id))
    }

    /// Our side of a queue, if we follow it.
    ///
    /// # Safety
    /// The program does not destroy the queue, or shut down, while the result is in use.
    #[inline]
    unsafe fn find(&self, queue: QueuePtr) -> Option<&Queue> {
        // SAFETY: a listed queue lives until it is destroyed. The acquire pairs with the release in `add`.
        unsafe { self.by_address.get(queue as u64)?.load(Acquire).as_ref() }
    }

    /// The queue whose doorbell `signal` is, if we follow it.
    ///
    /// # Safety
    /// As for [`find`](Self::find).
    #[inline]
    unsafe fn find_by_doorbell(&self, signal: Signal) -> Option<&Queue> {
        // SAFETY: a listed queue lives until it is destroyed. The acquire pairs with `add`'s release.
        unsafe { self.by_doorbell.get(signal.0)?.load(Acquire).as_ref() }
    }

    fn add(&'static self, queue: &Arc<Queue>) {
        self.queues.rcu(|queues| queues.iter().chain([queue]).cloned().collect::<Vec<_>>());
        let pointer = Arc::as_ptr(queue).cast_mut();
        // These pair with the acquires in `find` and `find_by_doorbell`.
        self.by_address.get_or_default(queue.address).store(pointer, Release);
        self.by_doorbell.get_or_default(queue.doorbell.0).store(pointer, Release);
        // Pairs with the acquire in `try_to_switch`.
        self.queues_added.fetch_add(1, Release);
        self.switch();
    }

    fn remove(&self, address: u64) -> Option<Arc<Queue>> {
        self.by_address.get(address)?.store(ptr::null_mut(), Relaxed);
        let others = |queues: &Arc<Vec<Arc<Queue>>>| {
            queues.iter().filter(|queue| queue.address != address).cloned().collect::<Vec<_>>()
        };
        let before = self.queues.rcu(others);
        let queue = before.iter().find(|queue| queue.address == address)?;
        self.by_doorbell.get_or_default(queue.doorbell.0).store(ptr::null_mut(), Relaxed);
        queue.release();
        Some(Arc::clone(queue))
    }

    /// Returns how many kernels and copies it found finished.
    fn harvest(&self, effort: Effort) -> usize {
        self.queues.load().iter().map(|queue| queue.harvest(effort)).sum::<usize>()
            + self.copies.harvest(effort)
    }

    /// Writes the record of every kernel and copy that has finished.
    pub(crate) fn harvest_all(&self) {
        self.harvest(Effort::Thorough);
    }

    fn any_in_flight(&self) -> bool {
        self.queues.load().iter().any(|queue| queue.has_kernels_in_flight())
            || self.copies.any_in_flight()
    }

    /// Gives back all that we have of the runtime's, which is about to shut down.
    pub(crate) fn close_all(&self) {
        let queues = self.queues.swap(Arc::default());
        for queue in queues.iter() {
            queue.harvest(Effort::Thorough);
            queue.release();
            queue.close();
        }
        lock(&self.closed).extend(queues.iter().cloned());
        self.copies.harvest(Effort::Thorough);
        self.copies.forget_all();
    }

    /// Forgets a runtime that has gone, without touching what was its.
    pub(crate) fn forget_all(&self) {
        for queue in self.by_address.values().chain(self.by_doorbell.values()) {
            queue.store(ptr::null_mut(), Relaxed);
        }
        for queue in self.queues.swap(Arc::default()).iter() {
            queue.abandon();
        }
        lock(&self.closed).clear();
        self.copies.forget_all();
        self.signals.forget_all();
        self.creation.forget_all();
        self.unused_events.forget_all();
    }
}
