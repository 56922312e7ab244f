//! External correlation ids. The SDK has one for each context, and a record of ours has room for
//! one in all. So the record of a piece of work carries a ticket, under which each channel finds its
//! own. The record of a call, which must cost no lock, carries the id of one context: the owner.

use crate::abi::{Data, Status, request_kind, status};
use crate::boundary::{
    Outcome, entry, list, lock, required, status_of, store_if_wanted, this_thread,
};
use crate::context::{self, Context};
use crate::domain::{Numbering, Traced};
use crate::{hip_objects, registration, unsupported};
use ringtrace::{ExternalCorrelation, Record};
use std::collections::HashMap;
use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::sync::{Mutex, OnceLock};

type Callback = unsafe extern "C-unwind" fn(u64, u64, u32, u32, u64, *mut u64, Data) -> c_int;

/// The first context that buffers calls and has pushed an id, or 0.
static OWNER: AtomicU64 = AtomicU64::new(0);

struct Request {
    /// A bit for each request kind.
    kinds: u64,
    callback: Callback,
    data: Data,
}

/// Where one context's ids come from.
#[derive(Default)]
pub(crate) struct Ids {
    request: OnceLock<Request>,
    /// Spares the contexts that never push the lock.
    has_pushed: AtomicBool,
    /// By thread: each id, and whether it is on that thread's stack in ringtrace too.
    stacks: Mutex<HashMap<u64, Vec<(u64, bool)>>>,
    /// What was requested for the calls whose exit callbacks are to come, by correlation id.
    pub(crate) for_exits: Pending,
}

impl Ids {
    #[inline]
    pub(crate) fn is_requested(&self, traced: Traced) -> bool {
        self.request.get().is_some_and(|request| request.kinds >> traced.domain.request & 1 != 0)
    }

    /// A thread that has pushed nothing has the main thread's id, as in the SDK.
    pub(crate) fn pushed(&self, thread: u64) -> u64 {
        static MAIN_THREAD: OnceLock<u64> = OnceLock::new();
        if !self.has_pushed.load(Relaxed) {
            return 0;
        }
        let stacks = lock(&self.stacks);
        let main = MAIN_THREAD.get_or_init(|| std::process::id().into());
        let stack = stacks.get(&thread).or_else(|| stacks.get(main));
        stack.and_then(|stack| stack.last()).map_or(0, |&(id, _)| id)
    }
}

impl Context {
    /// The id for something that begins now: what the client answers, or else what it has pushed.
    pub(crate) fn choose_external(&self, traced: Traced, thread: u64, correlation: u64) -> u64 {
        let kind = traced.domain.request;
        let mut id = 0;
        // The SDK asks about a kernel as it is enqueued.
        let is_kernel = kind == request_kind::KERNEL_DISPATCH;
        let operation = if is_kernel { crate::abi::dispatch::ENQUEUE } else { traced.operation };
        let request = self.external.request.get().filter(|_| self.external.is_requested(traced));
        let is_answered = request.is_some_and(|&Request { callback, data, .. }| {
            // SAFETY: it is the client's function, with its own data.
            let mut ask = || unsafe {
                callback(thread, self.id, kind, operation, correlation, &mut id, data) == 0
            };
            if is_kernel { hip_objects::inside_callbacks(thread, correlation, ask) } else { ask() }
        });
        if is_answered {
            id
        } else if kind == request_kind::SCRATCH_MEMORY {
            // It changes on the runtime's own thread, and the SDK gives it no pushed id.
            0
        } else {
            self.external.pushed(thread)
        }
    }

    fn buffers_calls(&self) -> bool {
        let mut kinds = (0..).zip(&self.buffered).filter(|(_, service)| service.get().is_some());
        kinds.any(|(kind, _)| Numbering::Buffered.domain(kind).is_some_and(|it| it.is_calls()))
    }

    /// Whether the buffered calls of `thread` can be given an id of this context.
    fn reaches_calls(&self, thread: u64) -> bool {
        if !self.buffers_calls() {
            return false;
        }
        let owner = OWNER.compare_exchange(0, self.id, Relaxed, Relaxed).err().unwrap_or(self.id);
        let reaches = owner == self.id && thread == this_thread();
        if !reaches {
            ringtrace::warn(
                "buffered calls carry only the external ids that their own thread pushes, and only \
                 for the first context that does. Use the request service for the others",
            );
        }
        reaches
    }

    fn push(&self, thread: u64, id: u64) -> Outcome {
        let is_shared = self.reaches_calls(thread);
        if is_shared {
            ExternalCorrelation::push(id).map_err(status_of)?;
        }
        self.external.has_pushed.store(true, Relaxed);
        lock(&self.external.stacks).entry(thread).or_default().push((id, is_shared));
        Ok(())
    }

    /// As in the SDK, an empty stack gives 0.
    fn pop(&self, thread: u64) -> Outcome<u64> {
        let mut stacks = lock(&self.external.stacks);
        let Some(stack) = stacks.get_mut(&thread) else { return Ok(0) };
        let (id, is_shared) = stack.pop().unwrap_or_default();
        if stack.is_empty() {
            stacks.remove(&thread);
        }
        if is_shared && thread == this_thread() {
            ExternalCorrelation::pop().map_err(status_of)?;
        }
        Ok(id)
    }
}

/// What an id is kept under until its record comes.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Key {
    Call { correlation: u64 },
    Work { ticket: u64 },
}

pub(crate) fn new_ticket() -> u32 {
    static ISSUED: AtomicU64 = AtomicU64::new(0);
    // Never 0. One comes round again only after four billion others.
    (ISSUED.fetch_add(1, Relaxed) % u64::from(u32::MAX)) as u32 + 1
}

/// The ids of records that are still to come.
#[derive(Default)]
pub(crate) struct Pending(Mutex<HashMap<Key, u64>>);

impl Pending {
    pub(crate) fn keep(&self, key: Key, id: u64) {
        if id != 0 {
            lock(&self.0).insert(key, id);
        }
    }

    pub(crate) fn take(&self, key: Key) -> u64 {
        lock(&self.0).remove(&key).unwrap_or(0)
    }

    /// The id that `context` gave a record.
    #[inline(always)]
    pub(crate) fn of(&self, context: &Context, record: &Record<'_>, traced: Traced) -> u64 {
        match (record.kind().is_api(), record.external_correlation()) {
            (true, _) if context.external.is_requested(traced) => {
                self.take(Key::Call { correlation: record.correlation() })
            }
            (_, 0) => 0,
            (true, id) if OWNER.load(Relaxed) == context.id => id,
            (true, _) => 0,
            (false, ticket) => self.take(Key::Work { ticket }),
        }
    }
}

fn context_of_thread(context: u64, thread: u64) -> Outcome<&'static Context> {
    if thread == 0 { Err(status::ERROR_INVALID_ARGUMENT) } else { context::find(context) }
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_push_external_correlation_id(
    context: u64,
    thread: u64,
    id: u64,
) -> Status {
    entry(|| context_of_thread(context, thread)?.push(thread, id))
}

#[unsafe(no_mangle)]
extern "C" fn rocprofiler_pop_external_correlation_id(
    context: u64,
    thread: u64,
    id: Option<&mut u64>,
) -> Status {
    entry(|| {
        context_of_thread(context, thread)?.pop(thread).map(|popped| store_if_wanted(id, popped))
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_configure_external_correlation_id_request_service(
    context: u64,
    kinds: *const u32,
    count: usize,
    callback: Option<Callback>,
    data: Data,
) -> Status {
    entry(|| {
        registration::unlocked()?;
        let context = context::find(context)?;
        let callback = required(callback)?;
        // SAFETY: the client lends that many.
        let listed = unsafe { list(kinds, count) }?;
        let mut kinds = if listed.is_empty() { u64::MAX } else { 0 };
        for &kind in listed {
            // A kind that we do not trace is accepted: nothing of it will ever begin.
            if !(1..request_kind::NAMES.len() as u32).contains(&kind) {
                unsupported::supported_domain(Numbering::Request, kind)?;
            }
            kinds |= 1 << kind;
        }
        let stored = context.external.request.set(Request { kinds, callback, data });
        stored.map_err(|_| status::ERROR_SERVICE_ALREADY_CONFIGURED)
    })
}
