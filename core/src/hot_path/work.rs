//! Showing tracers each piece of work that is not a call, as it begins.

use super::callback::Callback;
use super::thread;
use crate::wire::{Head, flag};
use crate::{Kind, Origin};
use std::rc::Rc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// A kernel, copy, allocation or change of scratch memory that is about to begin.
#[derive(Debug)]
#[non_exhaustive]
pub struct Work {
    /// The kind of the record that it will get.
    pub kind: Kind,
    /// That record's operation.
    pub operation: u16,
    /// The id of the thread that asked for it, or 0 if that is unknown.
    pub thread: u32,
    /// Its record's correlation id.
    pub correlation: u64,
    /// Its record's external correlation id. The callback may put another here.
    pub external_correlation: u64,
    /// A number that the SDK layer may put here. Buffers that serve it get this in place of the
    /// external id, and no other buffer sees it.
    #[doc(hidden)]
    pub ticket: u32,
    /// It is a copy that a kernel makes.
    #[doc(hidden)]
    pub by_kernel: bool,
}

impl Work {
    /// With no ids.
    #[doc(hidden)]
    pub fn blank(kind: Kind, operation: u16) -> Self {
        Self {
            kind,
            operation,
            thread: 0,
            correlation: 0,
            external_correlation: 0,
            ticket: 0,
            by_kernel: false,
        }
    }

    fn of(head: &Head, ticket: u32) -> Self {
        Self {
            thread: head.thread,
            correlation: head.correlation,
            external_correlation: head.external,
            ticket,
            by_kernel: head.header.flags & flag::BY_KERNEL != 0,
            ..Self::blank(Kind(head.header.kind), head.header.operation)
        }
    }
}

pub(crate) type WorkCallback = Callback<dyn Fn(&mut Work) + Send + Sync>;

/// Whether a running context has such a callback. It is only a hint: the snapshot decides.
static ANY_CALLBACK: AtomicBool = AtomicBool::new(false);

/// Whether any buffer gets the copies that kernels make. It too is only a hint.
static KERNEL_COPIES: AtomicBool = AtomicBool::new(false);

pub(crate) fn announce(any_callback: bool, kernel_copies: bool) {
    ANY_CALLBACK.store(any_callback, Relaxed);
    KERNEL_COPIES.store(kernel_copies, Relaxed);
}

/// Whether anybody wants records of the copies that kernels make.
#[inline]
pub fn kernel_copies_are_wanted() -> bool {
    KERNEL_COPIES.load(Relaxed)
}

/// Takes the id of the buffer that will lack the record, or `None` if all will.
type OnLost = Box<dyn Fn(Option<u64>, &Work) + Send + Sync>;

static ON_LOST: boxcar::Vec<OnLost> = boxcar::Vec::new();

/// Has `notify` told of each record that will never come, on the thread that would have written it.
/// It is for a tracer that keeps something for each record.
pub fn on_lost_record(notify: OnLost) {
    ON_LOST.push(notify);
}

/// Says that work which has [begun](Origin::begin_work) gets no record after all.
pub fn work_failed(head: &Head) {
    report_lost(None, head, head.length);
}

#[cold]
pub(crate) fn report_lost(buffer: Option<u64>, head: &Head, ticket: u32) {
    for (_, notify) in ON_LOST.iter() {
        let _errno = crate::KeepErrno::save();
        notify(buffer, &Work::of(head, ticket));
    }
}

/// Whether [`Origin::begin_work`] has anybody to show the work to.
#[inline]
pub fn any_work_callback() -> bool {
    ANY_CALLBACK.load(Relaxed)
}

impl Origin {
    /// Shows the work that comes from here to the tracers, and takes the ids that they leave.
    #[inline]
    #[must_use]
    pub fn begin_work(self, kind: Kind, operation: u16) -> Self {
        self.begin(kind, operation, 0)
    }

    /// The same for a copy that a kernel makes.
    #[must_use]
    pub fn begin_kernel_copy(self, direction: u16) -> Self {
        self.begin(Kind::MEMORY_COPY, direction, flag::BY_KERNEL)
    }

    #[inline]
    fn begin(mut self, kind: Kind, operation: u16, flags: u16) -> Self {
        if ANY_CALLBACK.load(Relaxed) {
            let work = show(Work::of(&self.head(kind, operation, flags), 0));
            self.external = work.external_correlation;
            self.ticket = work.ticket;
        }
        self
    }
}

#[inline(never)]
fn show(mut work: Work) -> Work {
    if let Some(thread) = thread::current() {
        thread.reader.enter(|section| {
            let snapshot = thread.with_cache(section, |cache| Rc::clone(&cache.snapshot));
            for callback in snapshot.iter().flat_map(|snapshot| &snapshot.work_callbacks) {
                callback.run(thread, section, |callback| callback(&mut work));
            }
        });
    }
    work
}
