//! `MARKER_CORE_RANGE_API`, in which a range is one operation from its opening to its close.
//!
//! The calls are followed even while the context is stopped, so that each pop finds its own push.
//! A finished range waits in its channel for the record of the call that closed it.

use crate::abi::{
    CallRecord, Correlation, MarkerCallData, address, buffer_kind, callback_kind, phase, sized,
};
use crate::boundary::lock;
use crate::context::Context;
use crate::domain::{Numbering, Traced};
use crate::services::Subject;
use ringtrace::operations::marker::{MARK, RANGE_POP, RANGE_PUSH, RANGE_START, RANGE_STOP};
use ringtrace::{Call, Error, Kind, Phase, clock};
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::ffi::{CStr, CString};
use std::sync::Mutex;

pub(crate) const BUFFERED: u32 = buffer_kind::MARKER_CORE_RANGE_API;
const CALLED_BACK: u32 = callback_kind::MARKER_CORE_RANGE_API;

/// The calls that finish a range. A mark is a range of no length.
pub(crate) const CLOSING_CALLS: [u16; 3] = [MARK, RANGE_POP, RANGE_STOP];

/// The SDK's operations.
const INSTANT: u32 = 0;
const THREAD_RANGE: u32 = 1;
const PROCESS_RANGE: u32 = 2;

/// Follows the markers from now on, if `context` asked for ranges.
pub(crate) fn follow(context: &'static Context) -> Result<(), Error> {
    if context.callback_for(CALLED_BACK).is_none()
        && context.buffered[BUFFERED as usize].get().is_none()
    {
        return Ok(());
    }
    let ranges = Ranges { context, pushed: Mutex::default(), started: Mutex::default() };
    let calls = [MARK, RANGE_PUSH, RANGE_POP, RANGE_START, RANGE_STOP];
    let part = ringtrace::Context::new();
    part.on_operations(Kind::MARKER_API, &calls, move |call| ranges.on_call(call))?;
    part.keep_running_at_exit()?;
    context.range_part.get_or_init(|| part);
    ringtrace::internal::start_unchecked(part)
}

/// One context's open ranges. No lock is held while its client is called.
struct Ranges {
    context: &'static Context,
    /// By thread, innermost last. `None` stands for one that began while the context was stopped.
    pushed: Mutex<HashMap<u32, Vec<Option<Range>>>>,
    /// By the id that the program was given.
    started: Mutex<HashMap<u64, Range>>,
}

struct Range {
    operation: u32,
    subject: Subject,
    /// A copy, since the program need not keep its text until the close.
    message: Option<CString>,
    start_ns: u64,
    user_data: u64,
}

impl Ranges {
    /// A start has its id only at its exit. A close is taken at its entry, before its record is written.
    fn on_call(&self, call: &Call<'_>) {
        let closed = match (call.operation, call.phase) {
            (RANGE_PUSH, Phase::Exit) => {
                let range = self.open(THREAD_RANGE, call);
                lock(&self.pushed).entry(call.thread).or_default().push(range);
                None
            }
            (RANGE_START, Phase::Exit) => {
                if let Some(id) = call.result
                    && let Some(range) = self.open(PROCESS_RANGE, call)
                {
                    lock(&self.started).insert(id as u64, range);
                }
                None
            }
            (MARK, Phase::Enter) => self.open(INSTANT, call),
            (RANGE_POP, Phase::Enter) => self.pop(call.thread),
            (RANGE_STOP, Phase::Enter) => {
                call.arguments.first().and_then(|id| lock(&self.started).remove(id))
            }
            _ => None,
        };
        if let Some(range) = closed {
            self.close(range, call.correlation);
        }
    }

    fn pop(&self, thread: u32) -> Option<Range> {
        let mut pushed = lock(&self.pushed);
        let Entry::Occupied(mut stack) = pushed.entry(thread) else { return None };
        let range = stack.get_mut().pop();
        if stack.get().is_empty() {
            stack.remove();
        }
        range?
    }

    fn open(&self, operation: u32, call: &Call<'_>) -> Option<Range> {
        if !self.context.is_running() {
            return None;
        }
        let traced = Traced { domain: Numbering::Callback.domain(CALLED_BACK)?, operation };
        let thread = u64::from(call.thread);
        let external = self.context.choose_external(traced, thread, call.correlation);
        let correlation =
            Correlation { internal: call.correlation, external, ancestor: call.parent };
        let text = call.arguments.first().filter(|&&text| text != 0);
        // SAFETY: the first argument is the program's C string, which lasts until its call returns.
        let message = text.map(|&text| unsafe {
            CStr::from_ptr(std::ptr::with_exposed_provenance(text as usize))
        });
        let subject = Subject { thread, correlation };
        let mut range = Range {
            operation,
            subject,
            message: message.map(CString::from),
            start_ns: 0,
            user_data: 0,
        };
        if self.context.retirement_buffer().is_some() {
            self.context.holds.hold(call.correlation);
        }
        self.call_back(&mut range, phase::ENTER);
        range.start_ns = clock::boottime_ns();
        Some(range)
    }

    /// `closing_call` is the correlation id of the call that closes it.
    fn close(&self, mut range: Range, closing_call: u64) {
        let Subject { thread, correlation } = range.subject;
        let record = CallRecord {
            kind: BUFFERED,
            operation: range.operation,
            correlation_id: correlation,
            start_timestamp: range.start_ns,
            end_timestamp: clock::boottime_ns(),
            thread_id: thread,
            ..sized()
        };
        let was_called_back = self.call_back(&mut range, phase::EXIT);
        let context = self.context;
        let channel = context.channels().find(|channel| channel.carries(BUFFERED, range.operation));
        match channel {
            Some(channel) if context.is_running() => channel.expect_range(closing_call, record),
            _ if context.retirement_buffer().is_some() => {
                context.end_call(correlation.internal, was_called_back)
            }
            _ => {}
        }
    }

    /// Returns whether the client wanted it.
    fn call_back(&self, range: &mut Range, phase: u32) -> bool {
        let service = self.context.callback_for(CALLED_BACK).filter(|_| !self.context.is_retired());
        let Some(service) = service else { return false };
        let message = range.message.as_ref().map_or(0, |message| address(message.as_ptr()));
        let data = MarkerCallData { args: [message, 0], ..sized() };
        service.call(range.subject, (range.operation, phase), data, &mut range.user_data);
        service.operations.has(range.operation)
    }
}
