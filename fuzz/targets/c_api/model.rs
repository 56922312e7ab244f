//! What the library should hold, after the calls so far.

use crate::c_api::custom::{ringtrace_kind_register, ringtrace_span_t};
use crate::c_api::status::ringtrace_last_error;
use crate::c_api::status::ringtrace_status_t::{self as Status, *};
use crate::callbacks::{Consumer, Listener};
use ringtrace::Kind;
use ringtrace_fuzz::Choices;
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::LazyLock;

/// The number and payload's size of three kinds of two operations: the least, middling and most.
pub(crate) static OWN_KINDS: LazyLock<[(u16, usize); 3]> = LazyLock::new(|| {
    [(c"MIDDLING", 100), (c"EMPTY", 0), (c"LONGEST", 8144)].map(|(name, bytes)| {
        let (operations, mut kind) = ([c"one".as_ptr(), c"two".as_ptr()], 0);
        // SAFETY: the pointers are good.
        let status = unsafe {
            ringtrace_kind_register(name.as_ptr(), operations.as_ptr(), 2, bytes, &mut kind)
        };
        assert_eq!(status, RINGTRACE_OK);
        (kind, bytes)
    })
});

/// A route or a callback.
pub(crate) struct Rule<T> {
    pub(crate) kind: u16,
    /// `None` is all.
    pub(crate) operations: Option<Vec<u16>>,
    pub(crate) to: T,
}

impl<T> Rule<T> {
    pub(crate) fn covers(&self, kind: u16, operation: u16) -> bool {
        self.kind == kind && self.operations.as_ref().is_none_or(|it| it.contains(&operation))
    }
}

#[derive(Default)]
pub(crate) struct Context {
    pub(crate) handle: u64,
    pub(crate) exists: bool,
    /// While it runs, the number of its start.
    pub(crate) since: Option<u64>,
    /// To places in [`Model::buffers`].
    pub(crate) routes: Vec<Rule<usize>>,
    pub(crate) callbacks: Vec<Rule<Box<Listener>>>,
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) handle: u64,
    /// Freed at the buffer's destruction, so that the sanitizer sees any later callback.
    pub(crate) consumer: Option<Box<Consumer>>,
    pub(crate) written: u64,
    pub(crate) may_drop: bool,
}

pub(crate) struct Span {
    pub(crate) raw: ringtrace_span_t,
    pub(crate) kind: u16,
    pub(crate) operation: u16,
    /// How many starts there had been when it began. `None` once it has ended.
    pub(crate) began: Option<u64>,
}

/// The first context and the first buffer have handles that were never given out.
pub(crate) struct Model {
    pub(crate) contexts: Vec<Context>,
    pub(crate) buffers: Vec<Buffer>,
    pub(crate) spans: Vec<Span>,
    pub(crate) externals: Vec<u64>,
    pub(crate) ranges: usize,
    pub(crate) starts: u64,
}

impl Model {
    pub(crate) fn new() -> Self {
        LazyLock::force(&OWN_KINDS);
        let (contexts, buffers) = (vec![Context::default()], vec![Buffer::default()]);
        Self { contexts, buffers, spans: vec![], externals: vec![], ranges: 0, starts: 0 }
    }

    /// A context's place, counted from the newest.
    pub(crate) fn any_context(&self, choices: &mut Choices<'_>) -> usize {
        self.contexts.len() - 1 - choices.below(self.contexts.len())
    }

    pub(crate) fn any_buffer(&self, choices: &mut Choices<'_>) -> usize {
        self.buffers.len() - 1 - choices.below(self.buffers.len())
    }

    /// Notes a record of work that began after `began` starts. Each buffer gets it once at most.
    pub(crate) fn note_record(&mut self, kind: u16, operation: u16, began: u64) {
        let running = self.contexts.iter().filter(|it| it.since.is_some_and(|at| at <= began));
        let routes = running.flat_map(|it| &it.routes).filter(|it| it.covers(kind, operation));
        for buffer in BTreeSet::from_iter(routes.map(|route| route.to)) {
            self.buffers[buffer].written += 1;
        }
    }
}

/// How many operations a kind has, if there is such a kind.
pub(crate) fn operation_count(kind: u16) -> Option<u16> {
    ringtrace::catalog().kind(Kind(kind)).map(|info| info.operations.len() as u16)
}

/// Checks that a call failed for one of the `faults` that hold, or worked if none does. Returns
/// whether it worked.
#[track_caller]
pub(crate) fn expect(status: Status, faults: &[(bool, Status)]) -> bool {
    let allowed: Vec<_> = faults.iter().filter(|fault| fault.0).map(|fault| fault.1).collect();
    if status == RINGTRACE_OK && allowed.is_empty() {
        return true;
    }
    // SAFETY: the text is this thread's, and always ends in a NUL.
    let cause = unsafe { CStr::from_ptr(ringtrace_last_error()) };
    assert!(
        allowed.contains(&status) && !cause.is_empty(),
        "{status:?} {cause:?}, not {allowed:?}"
    );
    false
}
