//! The thread that lets a measured kernel run alone on its GPU.
//!
//! Kernels get their turns in the order in which the GPU reaches them, not that of their launches. So
//! a kernel that waits behind a barrier holds up nobody. Kernels that are not measured share a turn.

use super::Profiling;
use super::serialized_queue::{SerializedQueue, Stage};
use super::{patience, results};
use crate::dispatch::QueueRef;
use crate::process::lock;
use ringtrace_aql::abi::Agent;
use ringtrace_core::{catch_panic, warn};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The pause grows from the first to the second while nothing happens.
const MIN_PAUSE: Duration = Duration::from_micros(20);
const MAX_PAUSE: Duration = Duration::from_millis(1);

const REMEDY: &str = "If kernels wait on one another, measure only others (--kernel-regex). If \
                      they are just long, raise RINGTRACE_PROFILE_PATIENCE_MS";

/// How long a GPU's running kernels have kept others waiting.
#[derive(Default)]
struct Watch {
    stuck_since: Option<Instant>,
    /// Patience ran out, and the GPU has not been empty since.
    given_up: bool,
    unseen_before: u64,
}

#[derive(Default)]
struct Serializer {
    watches: HashMap<Agent, Watch>,
    /// These three keep their room between rounds.
    agents: Vec<Agent>,
    finished: Vec<QueueRef>,
    scratch: results::Scratch,
    /// Kernels that took no turn are holding one up, and a harvest may find them finished.
    wants_harvest: bool,
    /// Said once the queues are unlocked, since a warning reaches tracers' callbacks.
    complaint: Option<&'static str>,
}

pub(super) fn run(profiling: &'static Profiling) {
    let mut serializer = Serializer::default();
    let mut pause = MIN_PAUSE;
    loop {
        profiling
            .work
            .wait_until(None, || lock(&profiling.queues).iter().any(SerializedQueue::is_busy));
        // A panic must not end the thread, or the program's kernels would wait for ever.
        if catch_panic(|| serializer.round(profiling)) == Some(true) {
            pause = MIN_PAUSE;
        } else {
            std::thread::sleep(pause);
            pause = (pause + pause / 4).min(MAX_PAUSE);
        }
    }
}

impl Serializer {
    /// Returns whether anything happened.
    fn round(&mut self, profiling: &'static Profiling) -> bool {
        let _runtime_stays_up = lock(&profiling.dispatches.shutdown_gate);
        if std::mem::take(&mut self.wants_harvest) {
            profiling.dispatches.harvest_all();
        }
        let mut progressed = self.look(&mut lock(&profiling.queues));
        while let Some(queue) = self.finished.pop() {
            self.end_turn(profiling, &queue);
            progressed = true;
        }
        let mut queues = lock(&profiling.queues);
        while let Some(agent) = self.agents.pop() {
            progressed |= self.give_turns(profiling, agent, &mut queues);
        }
        drop(queues);
        if let Some(complaint) = self.complaint.take() {
            let seconds = patience().as_secs_f64();
            warn(&format!(
                "kernels have waited {seconds} s for their turns, {complaint}. {REMEDY}"
            ));
        }
        progressed
    }

    fn look(&mut self, queues: &mut [SerializedQueue]) -> bool {
        let mut progressed = false;
        for queue in queues.iter_mut().filter(|queue| queue.is_busy()) {
            progressed |= queue.feed_relay();
            match (queue.stage, queue.steps_taken()) {
                (Stage::Idle, 1..) => queue.stage = Stage::Ready { since: Instant::now() },
                (Stage::Running { .. }, 2..) => self.finished.push(queue.handle.clone()),
                _ => {}
            }
            if !self.agents.contains(&queue.handle.agent()) {
                self.agents.push(queue.handle.agent());
            }
        }
        progressed
    }

    /// The job stays in its queue until its records are written, so that a flush waits for them.
    fn end_turn(&mut self, profiling: &Profiling, handle: &QueueRef) {
        handle.harvest();
        let unserialized = unserialized_launches(profiling, handle.agent());
        let ran_alone = |queue: &mut SerializedQueue| {
            let job =
                queue.jobs.front().filter(|_| queue.stage == Stage::Running { shared: false })?;
            Some((job.clone(), queue.unserialized_before == unserialized))
        };
        match profiling.with_queue(handle.id(), ran_alone).flatten() {
            Some((job, true)) => _ = catch_panic(|| results::deliver(&job, &mut self.scratch)),
            Some((job, false)) if job.profile_packets.is_some() => warn(
                "a kernel of a queue that cannot wait for its turn ran beside a measured one, whose \
                 results are dropped. Create a profile before the program's queues, or set \
                 RINGTRACE_QUEUES=intercept",
            ),
            _ => {}
        }
        profiling.with_queue(handle.id(), SerializedQueue::end_turn);
        self.watches.entry(handle.agent()).or_default().stuck_since = None;
    }

    /// Returns whether any kernel was let run.
    fn give_turns(
        &mut self,
        profiling: &Profiling,
        agent: Agent,
        queues: &mut [SerializedQueue],
    ) -> bool {
        let watch = self.watches.entry(agent).or_default();
        // Before the kernels in flight, so that each launch is in one count or the other.
        let unserialized = unserialized_launches(profiling, agent);
        let unseen = kernels_without_turns(profiling, agent, queues);
        if unseen < std::mem::replace(&mut watch.unseen_before, unseen) {
            watch.stuck_since = None;
        }
        let mut progressed = false;
        loop {
            let (mut running, mut alone, mut queued_behind) = (false, false, false);
            let mut next: Option<(Instant, usize)> = None;
            for (at, queue) in
                queues.iter().enumerate().filter(|(_, it)| it.handle.agent() == agent)
            {
                match queue.stage {
                    Stage::Idle => {}
                    Stage::Ready { since } => {
                        if next.is_none_or(|(earliest, _)| since < earliest) {
                            next = Some((since, at));
                        }
                    }
                    Stage::Running { shared } => {
                        running = true;
                        alone |= queue.is_measured() && !shared;
                        queued_behind |= queue.jobs.len() > 1;
                    }
                }
            }
            let occupied = running || unseen != 0;
            watch.given_up &= occupied;
            let is_blocked = |at: usize| if queues[at].is_measured() { occupied } else { alone };
            if let Some((_, at)) = next
                && (watch.given_up || !is_blocked(at))
            {
                queues[at].unserialized_before = unserialized;
                queues[at].open_gate(watch.given_up);
                watch.stuck_since = None;
                progressed = true;
                continue;
            }
            self.wants_harvest |= next.is_some() && unseen != 0;
            if next.is_none() && !queued_behind {
                watch.stuck_since = None;
            } else if watch.stuck_since.get_or_insert_with(Instant::now).elapsed() >= patience() {
                watch.stuck_since = None;
                if next.is_none() {
                    self.complaint = Some("behind one that is still running in the same queue");
                    return progressed;
                }
                self.complaint = Some("so they now run together, and their results are dropped");
                watch.given_up = true;
                for queue in queues.iter_mut().filter(|queue| queue.handle.agent() == agent) {
                    if let Stage::Running { shared } = &mut queue.stage {
                        *shared = true;
                    }
                }
                continue;
            }
            return progressed;
        }
    }
}

fn unserialized_launches(profiling: &Profiling, agent: Agent) -> u64 {
    let mut count = 0;
    profiling.dispatches.for_each_queue(|handle| {
        if handle.agent() == agent {
            count += handle.unserialized_launches();
        }
    });
    count
}

/// Kernels in flight that were launched before profiling began, or on a plain queue.
fn kernels_without_turns(profiling: &Profiling, agent: Agent, queues: &[SerializedQueue]) -> u64 {
    let mut count = 0;
    profiling.dispatches.for_each_queue(|handle| {
        if handle.agent() == agent {
            let queue = queues.iter().find(|queue| queue.handle.id() == handle.id());
            count += handle.in_flight().saturating_sub(queue.map_or(0, |queue| queue.tickets));
        }
    });
    count
}
