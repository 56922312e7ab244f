//! What the hooks of a runtime ask to be told of: flushes, starts and stops.

use crate::catch_panic;
use ringtrace_buffers::os::KeepErrno;
use std::time::Instant;

type Gatherer = fn(Option<Instant>) -> bool;

static GATHERERS: boxcar::Vec<Gatherer> = boxcar::Vec::new();
static REVIEWS: boxcar::Vec<fn()> = boxcar::Vec::new();

/// Has every flush and stop call `gather`, which writes the records of work that has finished
/// unnoticed. It returns false if the deadline came first.
pub fn before_flush(gather: Gatherer) {
    GATHERERS.push(gather);
}

pub(super) fn gather_finished_work(deadline: Option<Instant>) -> bool {
    crate::hot_path::thread_names::record_running();
    let mut done = true;
    for (_, gather) in GATHERERS.iter() {
        done &= gather(deadline);
    }
    done
}

/// Has every start and stop call `review`, with no lock held, before it returns. It is for hooks
/// that cost something to keep in place while nobody wants them.
pub fn after_reconfiguring(review: fn()) {
    REVIEWS.push(review);
}

pub(super) fn reconfigured() {
    let _errno = KeepErrno::save();
    for (_, review) in REVIEWS.iter() {
        catch_panic(review);
    }
}
