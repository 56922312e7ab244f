//! Numbered jobs on every core, whose results are added up in order.
//!
//! A thread does the part of a job that needs no other, and then takes its result through each
//! [`Stage`] when its turn there comes. So stages run beside one another, each sees the jobs in
//! order, and no more results exist than there are threads.

use std::num::NonZero;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::{panic, thread};

/// More would only wait for the stages, and take memory.
const MAX_THREADS: usize = 32;

/// Does jobs `0..count` until one fails, and returns the state of each thread.
pub(crate) fn run<W: Send, E: Send>(
    count: usize,
    new_worker: impl Fn() -> W + Sync,
    job: impl Fn(&mut W, usize) -> Result<(), E> + Sync,
) -> Result<Vec<W>, E> {
    // Relaxed, since it only hands out numbers.
    let next = AtomicUsize::new(0);
    let work = || {
        let mut worker = new_worker();
        loop {
            let number = next.fetch_add(1, Relaxed);
            if number >= count {
                return Ok(worker);
            }
            if let Err(error) = job(&mut worker, number) {
                next.fetch_max(count, Relaxed);
                return Err(error);
            }
        }
    };
    let threads = match count {
        0 | 1 => 1,
        _ => thread::available_parallelism().map_or(1, NonZero::get).min(MAX_THREADS).min(count),
    };
    thread::scope(|scope| {
        // The threads that there are do the jobs of any that cannot be started.
        let spawn = |_| thread::Builder::new().spawn_scoped(scope, work).ok();
        let others: Vec<_> = (1..threads).filter_map(spawn).collect();
        let mut results = vec![work()];
        for other in others {
            results.push(other.join().unwrap_or_else(|cause| panic::resume_unwind(cause)));
        }
        results.into_iter().collect()
    })
}

/// State that the jobs change one at a time, in the order of their numbers.
pub(crate) struct Stage<T> {
    /// With the number of the job that is next.
    state: Mutex<(usize, T)>,
    advanced: Condvar,
}

/// A job's right to a stage. Each job must take one. Dropping it lets the next job in, so that
/// an error or a panic blocks nobody.
pub(crate) struct Ticket<'a, T> {
    stage: &'a Stage<T>,
    job: usize,
}

impl<T> Stage<T> {
    pub(crate) fn new(state: T) -> Self {
        Self { state: Mutex::new((0, state)), advanced: Condvar::new() }
    }

    pub(crate) fn ticket(&self, job: usize) -> Ticket<'_, T> {
        Ticket { stage: self, job }
    }

    pub(crate) fn into_inner(self) -> T {
        self.state.into_inner().unwrap_or_else(PoisonError::into_inner).1
    }
}

impl<T> Ticket<'_, T> {
    pub(crate) fn enter(self, change: impl FnOnce(&mut T)) {
        change(&mut self.wait().1);
    }

    fn wait(&self) -> MutexGuard<'_, (usize, T)> {
        let mut state = self.stage.state.lock().unwrap_or_else(PoisonError::into_inner);
        while state.0 != self.job {
            state = self.stage.advanced.wait(state).unwrap_or_else(PoisonError::into_inner);
        }
        state
    }
}

impl<T> Drop for Ticket<'_, T> {
    fn drop(&mut self) {
        self.wait().0 += 1;
        self.stage.advanced.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stage_sees_the_jobs_in_order_and_an_error_ends_the_run() {
        for failing in [None, Some(300)] {
            let stage = Stage::new(Vec::new());
            let job = |(): &mut (), number| {
                let ticket = stage.ticket(number);
                if Some(number) == failing {
                    return Err(number);
                }
                ticket.enter(|seen| seen.push(number));
                Ok(())
            };
            assert_eq!(run(1000, || (), job).err(), failing);
            let seen = stage.into_inner();
            assert!(
                seen.is_sorted() && seen.starts_with(&Vec::from_iter(0..failing.unwrap_or(1000)))
            );
        }
    }
}
