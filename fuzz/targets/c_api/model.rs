//! What the library should hold, after the calls so far.

use crate::c_api::buffer::ringtrace_buffer_t;
use crate::c_api::context::ringtrace_context_t;
use crate::c_api::custom::{ringtrace_kind_register_with_fields, ringtrace_span_t};
use crate::c_api::field::{RINGTRACE_FIELD_TEXT, RINGTRACE_FIELD_UNSIGNED, ringtrace_field_t};
use crate::c_api::status::ringtrace_last_error;
use crate::c_api::status::ringtrace_status_t::{self as Status, *};
use crate::callbacks::{Consumer, Listener};
use ringtrace::Kind;
use ringtrace_fuzz::{Choices, Scratch};
use std::collections::BTreeSet;
use std::ffi::CStr;
use std::sync::LazyLock;

/// The number and payload's size of three kinds of two operations. The first names no fields, the
/// second has only text, and the third has the longest payload and one number.
pub(crate) static OWN_KINDS: LazyLock<[(u16, usize); 3]> = LazyLock::new(|| {
    let field =
        |holds, bytes| vec![ringtrace_field_t { name: c"it".as_ptr(), holds, offset: 0, bytes }];
    let kinds = [
        (c"MIDDLING", 100, Vec::new()),
        (c"EMPTY", 0, field(RINGTRACE_FIELD_TEXT, 0)),
        (c"LONGEST", 8144, field(RINGTRACE_FIELD_UNSIGNED, 4)),
    ];
    kinds.map(|(name, bytes, fields)| {
        let (status, kind) = register(name, bytes, &fields);
        assert_eq!(status, RINGTRACE_OK);
        (kind, bytes)
    })
});

/// Registers a kind of two operations. Its number is 0 if that fails.
pub(crate) fn register(name: &CStr, bytes: usize, fields: &[ringtrace_field_t]) -> (Status, u16) {
    let operations = [c"one".as_ptr(), c"two".as_ptr()];
    let mut kind = 0;
    // SAFETY: each array has its count, and each field's name is null or a C string.
    let status = unsafe {
        ringtrace_kind_register_with_fields(
            name.as_ptr(),
            operations.as_ptr(),
            operations.len(),
            bytes,
            fields.as_ptr(),
            fields.len(),
            &mut kind,
        )
    };
    (status, kind)
}

pub(crate) fn has_text(kind: u16) -> bool {
    kind == OWN_KINDS[1].0
}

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
    /// Where the tracers' kinds go that have no route of their own.
    pub(crate) custom_buffer: Option<usize>,
    pub(crate) keeps_late_work: bool,
    pub(crate) callbacks: Vec<Rule<Box<Listener>>>,
    pub(crate) on_definitions: Option<Box<Listener>>,
    pub(crate) on_work: Option<Box<Listener>>,
    pub(crate) on_dispatch: Option<Box<Listener>>,
}

impl Context {
    pub(crate) fn id(&self) -> ringtrace_context_t {
        ringtrace_context_t { handle: self.handle }
    }

    pub(crate) fn is_missing(&self) -> (bool, Status) {
        (!self.exists, RINGTRACE_ERROR_CONTEXT_NOT_FOUND)
    }

    pub(crate) fn is_locked(&self) -> (bool, Status) {
        (self.since.is_some(), RINGTRACE_ERROR_CONFIGURATION_LOCKED)
    }

    pub(crate) fn route_own_kinds(&mut self) {
        let Some(to) = self.custom_buffer else { return };
        for (kind, _) in *OWN_KINDS {
            if self.routes.iter().all(|route| route.kind != kind) {
                self.routes.push(Rule { kind, operations: None, to });
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Buffer {
    pub(crate) handle: u64,
    /// Freed at the buffer's destruction, so that the sanitizer sees any later callback.
    pub(crate) consumer: Option<Box<Consumer>>,
    pub(crate) written: u64,
    /// How many more records it may get, which the model cannot foresee.
    pub(crate) optional: u64,
    pub(crate) may_drop: bool,
}

impl Buffer {
    pub(crate) fn id(&self) -> ringtrace_buffer_t {
        ringtrace_buffer_t { handle: self.handle }
    }

    pub(crate) fn is_missing(&self) -> (bool, Status) {
        (self.consumer.is_none(), RINGTRACE_ERROR_BUFFER_NOT_FOUND)
    }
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
    /// Holds the folders of the buffers whose rings are files.
    pub(crate) scratch: Option<Scratch>,
}

impl Model {
    pub(crate) fn new() -> Self {
        LazyLock::force(&OWN_KINDS);
        Self {
            contexts: vec![Context::default()],
            buffers: vec![Buffer::default()],
            spans: vec![],
            externals: vec![],
            ranges: 0,
            starts: 0,
            scratch: None,
        }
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

    /// The same for a span, which a context that keeps late work may get from one of its past runs.
    pub(crate) fn note_span(&mut self, kind: u16, operation: u16, began: u64) {
        self.note_record(kind, operation, began);
        let has_stopped = |it: &Context| it.since.is_none_or(|at| at > began);
        for context in self.contexts.iter().filter(|it| it.keeps_late_work && has_stopped(it)) {
            for route in context.routes.iter().filter(|route| route.covers(kind, operation)) {
                self.buffers[route.to].optional += 1;
            }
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
