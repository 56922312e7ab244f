//! Showing tracers each piece of work that is not a call, as it begins.

use super::callback::Callback;
use super::thread;
use crate::wire::Head;
use crate::{Kind, Origin};
use std::rc::Rc;
use std::sync::OnceLock;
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
}

pub(crate) type WorkCallback = Callback<dyn Fn(&mut Work) + Send + Sync>;

/// Whether a running context has such a callback. It is only a hint: the snapshot decides.
static ANY_CALLBACK: AtomicBool = AtomicBool::new(false);

pub(crate) fn announce(any_callback: bool) {
    ANY_CALLBACK.store(any_callback, Relaxed);
}

/// Takes the id of the buffer that will lack the record, or `None` if all will.
type OnLost = fn(Option<u64>, &Work);

static ON_LOST: OnceLock<OnLost> = OnceLock::new();

/// Has `notify` told of each record that will never come, on the thread that would have written it.
/// It is for the one tracer of a library that keeps something for each record.
pub fn on_lost_record(notify: OnLost) {
    ON_LOST.get_or_init(|| notify);
}

/// Says that work which has [begun](Origin::begin_work) gets no record after all.
pub fn work_failed(head: &Head) {
    report_lost(None, head);
}

#[cold]
pub(crate) fn report_lost(buffer: Option<u64>, head: &Head) {
    if let Some(notify) = ON_LOST.get() {
        let _errno = crate::KeepErrno::save();
        let Head { thread, correlation, external: external_correlation, header, .. } = *head;
        let (kind, operation) = (Kind(header.kind), header.operation);
        notify(buffer, &Work { kind, operation, thread, correlation, external_correlation });
    }
}

/// Whether [`Origin::begin_work`] has anybody to show the work to.
#[inline]
pub fn any_work_callback() -> bool {
    ANY_CALLBACK.load(Relaxed)
}

impl Origin {
    /// Shows the work that comes from here to the tracers, and takes the external id that they leave.
    #[inline]
    #[must_use]
    pub fn begin_work(mut self, kind: Kind, operation: u16) -> Self {
        if ANY_CALLBACK.load(Relaxed) {
            let Self { thread, correlation, external: external_correlation, .. } = self;
            self.external =
                show(Work { kind, operation, thread, correlation, external_correlation });
        }
        self
    }
}

#[inline(never)]
fn show(mut work: Work) -> u64 {
    if let Some(thread) = thread::current() {
        thread.reader.enter(|section| {
            let snapshot = thread.with_cache(section, |cache| Rc::clone(&cache.snapshot));
            for callback in snapshot.iter().flat_map(|snapshot| &snapshot.work_callbacks) {
                callback.run(thread, section, |callback| callback(&mut work));
            }
        });
    }
    work.external_correlation
}
