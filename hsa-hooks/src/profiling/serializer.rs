//! The thread that lets a measured kernel run alone on its GPU.
//!
//! Turns go in the order in which the GPU reaches kernels, not that of their launches, so a kernel
//! that waits behind a barrier holds up nobody. Kernels that are not measured share a turn.

use super::serialized_queue::{Lane, Stage};
use super::{patience, results};
use crate::dispatch::QueueRef;
use crate::state::{State, lock};
use ringtrace_aql::abi::Agent;
use ringtrace_core::{contain, warn};
use std::collections::HashMap;
use std::time::{Duration, Instant};

/// The pause grows from the first to the second while nothing happens.
const SHORTEST_PAUSE: Duration = Duration::from_micros(20);
const LONGEST_PAUSE: Duration = Duration::from_millis(1);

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
struct Turns {
    watches: HashMap<Agent, Watch>,
    /// These three keep their room between rounds.
    agents: Vec<Agent>,
    finished: Vec<QueueRef>,
    scratch: results::Scratch,
    /// Kernels that took no turn are holding one up, and a harvest may find them finished.
    wants_harvest: bool,
    /// Said once the lanes are unlocked, since a warning reaches tracers' callbacks.
    complaint: Option<&'static str>,
}

pub(super) fn run(state: &'static State) {
    let (mut turns, mut pause) = (Turns::default(), SHORTEST_PAUSE);
    let profiling = &state.profiling;
    loop {
        profiling.work.wait_until(None, || lock(&profiling.lanes).iter().any(Lane::is_busy));
        // A panic must not end the thread, or the program's kernels would wait for ever.
        if contain(|| turns.round(state)) == Some(true) {
            pause = SHORTEST_PAUSE;
        } else {
            std::thread::sleep(pause);
            pause = (pause + pause / 4).min(LONGEST_PAUSE);
        }
    }
}

impl Turns {
    /// Returns whether anything happened.
    fn round(&mut self, state: &'static State) -> bool {
        let _runtime_stays_up = lock(&state.shutdown_gate);
        if std::mem::take(&mut self.wants_harvest) {
            state.dispatches.harvest_all();
        }
        let mut progressed = self.look(&mut lock(&state.profiling.lanes));
        while let Some(queue) = self.finished.pop() {
            self.end_turn(state, &queue);
            progressed = true;
        }
        let mut lanes = lock(&state.profiling.lanes);
        while let Some(agent) = self.agents.pop() {
            progressed |= self.give_turns(state, agent, &mut lanes);
        }
        drop(lanes);
        if let Some(complaint) = self.complaint.take() {
            let seconds = patience().as_secs_f64();
            warn(&format!(
                "kernels have waited {seconds} s for their turns, {complaint}. {REMEDY}"
            ));
        }
        progressed
    }

    fn look(&mut self, lanes: &mut [Lane]) -> bool {
        let mut progressed = false;
        for lane in lanes.iter_mut().filter(|lane| lane.is_busy()) {
            progressed |= lane.feed_relay();
            match (lane.stage, lane.steps_taken()) {
                (Stage::Idle, 1..) => lane.stage = Stage::Ready { since: Instant::now() },
                (Stage::Running { .. }, 2..) => self.finished.push(lane.queue.clone()),
                _ => {}
            }
            if !self.agents.contains(&lane.queue.agent()) {
                self.agents.push(lane.queue.agent());
            }
        }
        progressed
    }

    /// The job stays in its lane until its records are written, so that a flush waits for them.
    fn end_turn(&mut self, state: &State, queue: &QueueRef) {
        queue.harvest();
        let job = state.profiling.with_lane(queue.id(), |lane| {
            lane.jobs.front().filter(|_| lane.stage == Stage::Running { shared: false }).cloned()
        });
        if let Some(job) = job.flatten() {
            contain(|| results::deliver(&job, &mut self.scratch));
        }
        state.profiling.with_lane(queue.id(), Lane::end_turn);
        self.watches.entry(queue.agent()).or_default().stuck_since = None;
    }

    /// Returns whether any kernel was let run.
    fn give_turns(&mut self, state: &State, agent: Agent, lanes: &mut [Lane]) -> bool {
        let watch = self.watches.entry(agent).or_default();
        let unseen = kernels_without_turns(state, agent, lanes);
        if unseen < std::mem::replace(&mut watch.unseen_before, unseen) {
            watch.stuck_since = None;
        }
        let mut progressed = false;
        loop {
            let (mut running, mut alone, mut queued_behind) = (false, false, false);
            let mut next: Option<(Instant, usize)> = None;
            for (at, lane) in lanes.iter().enumerate().filter(|(_, l)| l.queue.agent() == agent) {
                match lane.stage {
                    Stage::Idle => {}
                    Stage::Ready { since } => next = next.into_iter().chain([(since, at)]).min(),
                    Stage::Running { shared } => {
                        running = true;
                        alone |= lane.is_measured() && !shared;
                        queued_behind |= lane.jobs.len() > 1;
                    }
                }
            }
            let occupied = running || unseen != 0;
            watch.given_up &= occupied;
            let blocked =
                next.map(|(_, at)| if lanes[at].is_measured() { occupied } else { alone });
            if let Some((_, at)) = next.filter(|_| blocked == Some(false) || watch.given_up) {
                lanes[at].open_gate(watch.given_up);
                (watch.stuck_since, progressed) = (None, true);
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
                for lane in lanes.iter_mut().filter(|lane| lane.queue.agent() == agent) {
                    if let Stage::Running { shared } = &mut lane.stage {
                        *shared = true;
                    }
                }
                continue;
            }
            return progressed;
        }
    }
}

/// Kernels in flight that were launched before profiling began.
fn kernels_without_turns(state: &State, agent: Agent, lanes: &[Lane]) -> u64 {
    let mut count = 0;
    state.dispatches.for_each_queue(|queue| {
        if queue.agent() == agent {
            let lane = lanes.iter().find(|lane| lane.queue.id() == queue.id());
            count += queue.in_flight().saturating_sub(lane.map_or(0, |lane| lane.tickets));
        }
    });
    count
}
