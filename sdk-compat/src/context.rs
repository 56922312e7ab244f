//! A client's context: the services that it asked for, and whether they run.
//!
//! Its *parts* are the contexts of ringtrace that carry those services out. It is *retired* when its
//! client's finalisation begins, and *closed* when that has ended.

use crate::abi::{Status, buffer_kind, hip_graph, status};
use crate::boundary::{Outcome, entry, required, status_of};
use crate::channel::Channel;
use crate::retirement::Holds;
use crate::services::{BufferService, CallbackService};
use crate::{buffer, code_objects, external, registration};
use std::cell::Cell;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

/// The graphs' kind is the last.
const CALLBACK_KINDS: usize = hip_graph::KIND as usize + 1;

/// A context's handle is its index here, plus one.
static CONTEXTS: boxcar::Vec<Context> = boxcar::Vec::new();

thread_local! {
    /// While this thread is [`flushing`], whether a stop has been deferred.
    static STOP_DEFERRED: Cell<Option<bool>> = const { Cell::new(None) };
}

pub(crate) struct Context {
    pub(crate) id: u64,
    client: u32,
    /// By callback kind.
    pub(crate) callbacks: [OnceLock<CallbackService>; CALLBACK_KINDS],
    /// By buffer kind.
    pub(crate) buffered: [OnceLock<BufferService>; buffer_kind::NAMES.len()],
    pub(crate) external: external::Ids,
    pub(crate) holds: Holds,
    pub(crate) channels: boxcar::Vec<Channel>,
    /// Set when the clients have initialised. They start in this order.
    pub(crate) parts: OnceLock<Vec<ringtrace::Context>>,
    /// The part that follows [ranges](crate::ranges), which runs until the context is retired.
    pub(crate) range_part: OnceLock<ringtrace::Context>,
    should_run: AtomicBool,
    /// Its client is being finalised, so it may not start again.
    retired: AtomicBool,
    /// Its client is gone.
    closed: AtomicBool,
}

pub(crate) fn all() -> impl Iterator<Item = &'static Context> {
    CONTEXTS.iter().map(|(_, context)| context)
}

pub(crate) fn of_client(client: u32) -> impl Iterator<Item = &'static Context> {
    all().filter(move |context| context.client == client)
}

pub(crate) fn find(id: u64) -> Outcome<&'static Context> {
    let found = CONTEXTS.get((id as usize).wrapping_sub(1));
    found.filter(|_| !registration::is_forked_child()).ok_or(status::ERROR_CONTEXT_NOT_FOUND)
}

/// Runs a flush, which may call buffers' callbacks on this thread. A stop in one of them would wait
/// for hooks that wait for its delivery lock, so it is carried out afterwards.
pub(crate) fn flushing(flush: impl FnOnce() -> Outcome) -> Outcome {
    if STOP_DEFERRED.get().is_some() {
        return flush();
    }
    STOP_DEFERRED.set(Some(false));
    let flushed = flush();
    if STOP_DEFERRED.take() == Some(true) {
        for context in all().filter(|context| !context.is_running()) {
            context.sync_parts();
        }
    }
    flushed
}

impl Context {
    fn new(id: u64, client: u32) -> Self {
        Self {
            id,
            client,
            callbacks: [const { OnceLock::new() }; CALLBACK_KINDS],
            buffered: [const { OnceLock::new() }; buffer_kind::NAMES.len()],
            external: external::Ids::default(),
            holds: Holds::default(),
            channels: boxcar::Vec::new(),
            parts: OnceLock::new(),
            range_part: OnceLock::new(),
            should_run: AtomicBool::new(false),
            retired: AtomicBool::new(false),
            closed: AtomicBool::new(false),
        }
    }

    pub(crate) fn channels(&self) -> impl Iterator<Item = &Channel> {
        self.channels.iter().map(|(_, channel)| channel)
    }

    pub(crate) fn is_running(&self) -> bool {
        // Pair with the stores in `set_running` and `retire`, so that the last thread to act on the
        // parts sees the last request.
        self.should_run.load(SeqCst) && !self.retired.load(SeqCst)
    }

    pub(crate) fn is_retired(&self) -> bool {
        self.retired.load(Relaxed)
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.closed.load(Relaxed)
    }

    fn set_running(&'static self, to_run: bool) -> Outcome {
        // Pairs with the load in `is_running`.
        self.should_run.store(to_run, SeqCst);
        self.try_sync_parts()
    }

    /// Starts or stops the parts. No lock orders this, since a stop waits for callbacks, which may
    /// themselves start and stop. So it repeats until no other request has come in between.
    fn try_sync_parts(&'static self) -> Outcome {
        let Some(parts) = self.parts.get() else { return Ok(()) };
        loop {
            let to_run = self.is_running();
            if to_run {
                code_objects::announce_all(self);
                for &part in parts {
                    ringtrace::internal::start_unchecked(part).map_err(status_of)?;
                }
            } else if STOP_DEFERRED.get().is_some() {
                STOP_DEFERRED.set(Some(true));
            } else {
                let range_part = self.range_part.get().filter(|_| self.is_retired());
                let mut all = parts.iter().rev().chain(range_part);
                all.try_for_each(|part| part.stop()).map_err(status_of)?;
            }
            if self.is_running() == to_run {
                return Ok(());
            }
        }
    }

    /// Starts or stops the parts, as the client last asked.
    pub(crate) fn sync_parts(&'static self) {
        // The parts are never destroyed, so this cannot fail.
        let _ = self.try_sync_parts();
    }

    /// Stops the context for good.
    pub(crate) fn retire(&'static self) {
        // Pairs with the load in `is_running`.
        self.retired.store(true, SeqCst);
        self.sync_parts();
    }

    /// Delivers all that it has recorded. It fails inside a callback.
    pub(crate) fn flush(&self) -> Outcome {
        flushing(|| {
            self.channels().try_for_each(Channel::flush)?;
            self.retire_ids();
            Ok(())
        })
    }

    /// After this, none of its callbacks is entered, and its buffers are gone.
    pub(crate) fn close(&'static self) {
        self.closed.store(true, Relaxed);
        self.retire();
        for buffer in buffer::of_client(self.client) {
            buffer.close();
        }
        // This waits for a delivery that began before. Inside a callback nothing can.
        let _ = self.flush();
    }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_create_context(id: Option<&mut u64>) -> Status {
    entry(|| {
        let id = required(id)?;
        if *id != 0 {
            return Err(status::ERROR_CONTEXT_ID_NOT_ZERO);
        }
        let client = registration::unlocked()?;
        *id = CONTEXTS.push_with(|index| Context::new(index as u64 + 1, client)) as u64 + 1;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_start_context(id: u64) -> Status {
    entry(|| match find(id)? {
        context if context.is_retired() => Err(status::ERROR_CONFIGURATION_LOCKED),
        context => context.set_running(true),
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_stop_context(id: u64) -> Status {
    entry(|| find(id)?.set_running(false))
}

fn answer(id: u64, out: Option<&mut i32>, holds: fn(&Context) -> bool) -> Status {
    entry(|| {
        let found = find(id);
        *required(out)? = found.is_ok_and(holds).into();
        found.map(drop)
    })
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_active(id: u64, active: Option<&mut i32>) -> Status {
    answer(id, active, Context::is_running)
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_context_is_valid(id: u64, valid: Option<&mut i32>) -> Status {
    answer(id, valid, |_| true)
}
