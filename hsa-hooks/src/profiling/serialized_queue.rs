//! One queue's kernels, as they wait for their turns.
//!
//! Each kernel goes to the GPU as: *ready*, *gate*, [start, markers], kernel, [read, stop], *done*.
//! The first and the last are barriers that count `progress` down. The gate waits for `go` to be 0
//! and then decrements it, which shuts it for the next kernel.

use super::packets::ProfilePackets;
use crate::dispatch::{Launch, QueueRef};
use crate::real;
use ringtrace_aql::abi::Signal;
use ringtrace_aql::aqlprofile::Enabler;
use ringtrace_aql::{Packet, SignalMemory};
use ringtrace_core::Interest;
use ringtrace_core::profile::Hold;
use ringtrace_core::wire::{self, Head};
use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Instant;

const FIRST_PROGRESS: i64 = i64::MAX;

/// A kernel between its submission and the end of its turn.
#[derive(Clone)]
pub(super) struct Job {
    /// Its record: that of its submission, and from its harvest on that of its dispatch.
    pub(super) launch: Option<Launch>,
    pub(super) harvested: bool,
    /// What measures it, and who wanted the results when it was launched.
    pub(super) profile_packets: Option<(ProfilePackets, Interest)>,
}

/// Where the oldest job stands.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Stage {
    /// There is none, or the GPU has not reached it.
    Idle,
    Ready {
        since: Instant,
    },
    /// `shared`: another kernel was let run beside it, so its results are worthless.
    Running {
        shared: bool,
    },
}

pub(super) struct SerializedQueue {
    pub(super) handle: QueueRef,
    pub(super) address: u64,
    pub(super) jobs: VecDeque<Job>,
    pub(super) stage: Stage,
    /// How many of the jobs still count among the queue's kernels in flight.
    pub(super) tickets: u64,
    /// The kernels that the GPU's plain queues had had when this turn began.
    pub(super) unserialized_before: u64,
    progress: Signal,
    go: Signal,
    jobs_done: i64,
    /// The one that this queue has been sent.
    enabler: Option<Arc<Enabler>>,
    /// Packets that the relay has no room for yet, each with the program's read index after it.
    /// A kernel grows more than the relay allows for, and the handler must not wait.
    backlog: VecDeque<(Packet, u64)>,
    hold: Option<Hold>,
}

impl SerializedQueue {
    pub(super) fn new(queue: QueueRef, address: u64) -> Option<Self> {
        let progress = real::new_polled_signal(FIRST_PROGRESS)?;
        let Some(go) = real::new_polled_signal(1) else {
            // SAFETY: the signal is ours, and has not been used.
            unsafe { real::hsa_signal_destroy(progress) };
            return None;
        };
        Some(Self {
            jobs: VecDeque::with_capacity(queue.size()),
            handle: queue,
            address,
            stage: Stage::Idle,
            tickets: 0,
            unserialized_before: 0,
            progress,
            go,
            jobs_done: 0,
            enabler: None,
            backlog: VecDeque::new(),
            hold: None,
        })
    }

    /// Appends `kernel` to `outgoing`, with all that goes around it.
    pub(super) fn wrap(&mut self, kernel: Packet, job: Job, outgoing: &mut Vec<Packet>) {
        let step = Packet::barrier(Signal(0), self.progress);
        // A kernel that waited for another queue inside its turn would hold that queue up.
        let ready = Packet::barrier(kernel.dependency(), self.progress);
        outgoing.extend([ready, Packet::barrier(self.go, self.go)]);
        if let Some((profile_packets, _)) = &job.profile_packets {
            if self.enabler.is_none() {
                outgoing.push(self.enabler.insert(Arc::clone(&profile_packets.enabler)).packet());
            }
            outgoing.push(profile_packets.measure.start());
            let markers = profile_packets.markers.as_deref().unwrap_or_default();
            outgoing.extend(markers.iter().map(|marker| marker.packet()));
            outgoing.push(kernel.with_barrier_bit());
            profile_packets.measure.finish(outgoing);
        } else {
            outgoing.push(kernel);
        }
        outgoing.push(step);
        self.tickets += u64::from(job.launch.is_some_and(|launch| launch.timed));
        self.jobs.push_back(job);
        self.hold.get_or_insert_with(Hold::begin);
    }

    /// Takes over what became of the program's packet at `index`, for a queue that is relayed.
    pub(super) fn relay(&mut self, packets: &[Packet], index: u64) {
        let progress = |position: usize| index + u64::from(position + 1 == packets.len());
        self.backlog.extend(packets.iter().enumerate().map(|(at, &packet)| (packet, progress(at))));
        self.hold.get_or_insert_with(Hold::begin);
        self.feed_relay();
    }

    /// Returns whether any packet went on.
    pub(super) fn feed_relay(&mut self) -> bool {
        let before = self.backlog.len();
        // SAFETY: this is removed before its queue is destroyed. While there is a backlog it
        // has a hold, so the handler feeds the relay only through this, which we have locked.
        let push = |(packet, progress): &_| unsafe { self.handle.try_relay(packet, *progress) };
        while self.backlog.front().is_some_and(push) {
            self.backlog.pop_front();
        }
        if self.jobs.is_empty() && self.backlog.is_empty() {
            self.hold = None;
        }
        self.backlog.len() != before
    }

    pub(super) fn is_busy(&self) -> bool {
        self.hold.is_some()
    }

    /// Whether the oldest job is to be measured.
    pub(super) fn is_measured(&self) -> bool {
        self.jobs.front().is_some_and(|job| job.profile_packets.is_some())
    }

    /// 1 once the GPU has reached the oldest job, and more once it has finished it.
    pub(super) fn steps_taken(&self) -> i64 {
        // SAFETY: this is removed before its signals are destroyed or their runtime has gone.
        FIRST_PROGRESS - unsafe { SignalMemory::of(self.progress) }.value() - 2 * self.jobs_done
    }

    pub(super) fn open_gate(&mut self, shared: bool) {
        self.stage = Stage::Running { shared };
        // SAFETY: this is removed before its signals are destroyed or their runtime has gone.
        unsafe { real::hsa_signal_store_screlease(self.go, 0) };
    }

    /// Notes a kernel's times, if it is the one whose turn it is.
    pub(super) fn note_harvest(&mut self, head: &Head, fields: &wire::Dispatch) {
        if let Some(Job { launch: Some(launch), harvested, .. }) = self.jobs.front_mut()
            && launch.fields.index == fields.index
        {
            launch.head = *head;
            launch.fields = *fields;
            *harvested = true;
            self.tickets -= u64::from(std::mem::take(&mut launch.timed));
        }
    }

    pub(super) fn end_turn(&mut self) {
        let launch = self.jobs.pop_front().and_then(|job| job.launch);
        self.tickets -= u64::from(launch.is_some_and(|launch| launch.timed));
        self.jobs_done += 1;
        self.stage = Stage::Idle;
        self.feed_relay();
    }

    /// # Safety
    /// The runtime is up, and the GPU will run none of the queue's packets.
    pub(super) unsafe fn destroy(self) {
        for signal in [self.progress, self.go] {
            // SAFETY: the signal is ours, its runtime is up, and the GPU will not touch it again.
            unsafe { real::hsa_signal_destroy(signal) };
        }
    }
}
