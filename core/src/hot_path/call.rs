//! A traced call from entry to exit: its id, its two timestamps, its callbacks and its record.

use super::emit::{Origin, count_unrecorded, emit_on};
use super::ffi_guard::catch_panic;
use super::interest::{Interest, interest};
use super::open_calls::OpenRcclCall;
use super::snapshot::Listener;
use super::stacks;
use super::thread::{self, Entered, Thread};
use crate::wire::{self, Head, flag};
use crate::{Kind, clock};
use bytemuck::Pod;
use std::rc::Rc;

/// Which end of a call a callback is at.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Before the runtime is called.
    Enter,
    /// After it has returned.
    Exit,
}

/// A call, as a synchronous callback sees it.
#[derive(Debug)]
#[non_exhaustive]
pub struct Call<'a> {
    /// Which API.
    pub kind: Kind,
    /// Which function of it.
    pub operation: u16,
    /// Which end of the call.
    pub phase: Phase,
    /// The calling thread's id.
    pub thread: u32,
    /// The id that the call's record has, and the work that it launches.
    pub correlation: u64,
    /// The correlation id of the traced call that it was made in, or 0.
    pub parent: u64,
    /// The thread's external correlation id, or 0.
    pub external_correlation: u64,
    /// The arguments, each widened to 64 bits. A structure passed by value appears as its
    /// address. Pointers are the program's own, and are good only during the callback.
    pub arguments: &'a [u64],
    /// On exit, what the function returned, if it returns anything and the runtime shows it.
    pub result: Option<i64>,
    /// Zero on entry. What the callback leaves here then, it finds here on exit.
    pub user_data: u64,
}

impl Call<'_> {
    /// The entry of a call, with no ids and no arguments.
    #[doc(hidden)]
    pub fn blank(kind: Kind, operation: u16) -> Self {
        Self {
            kind,
            operation,
            phase: Phase::Enter,
            thread: 0,
            correlation: 0,
            parent: 0,
            external_correlation: 0,
            arguments: &[],
            result: None,
            user_data: 0,
        }
    }

    /// The function's name.
    pub fn name(&self) -> &'static str {
        self.info().map_or("", |info| &info.name)
    }

    /// The argument called `name`.
    pub fn argument(&self, name: &str) -> Option<u64> {
        let index = self.info()?.arguments.iter().position(|argument| *argument == name)?;
        self.arguments.get(index).copied()
    }

    fn info(&self) -> Option<&'static crate::catalog::OperationInfo> {
        crate::live_catalog().kind(self.kind)?.operations.get(usize::from(self.operation))
    }
}

/// A call between its entry and its exit. Calls on a thread end in the reverse of their order.
/// If an exception unwinds through one, dropping it leaves no record and no exit callback.
pub struct ActiveCall {
    thread: &'static Thread,
    interest: Interest,
    kind: Kind,
    operation: u16,
    /// How many entries of the thread's `entered` stack are this call's.
    callbacks: u32,
    correlation: u64,
    parent: u64,
    /// For a HIP call, the one that it was made in.
    hip_parent: u64,
    start: u64,
}

impl ActiveCall {
    /// Runs the enter callbacks and starts the clock. `None` if the call is not to be traced.
    #[inline(always)]
    pub fn begin(kind: Kind, operation: u16, arguments: &[u64]) -> Option<Self> {
        let thread = thread::current().filter(|thread| !thread.untraced.get())?;
        let interest = interest(kind, operation)?;
        let correlation = thread.new_correlation();
        let parent = thread.call.replace(correlation);
        let hip_parent =
            if kind == Kind::HIP_API { thread.hip_call.enter(correlation, operation) } else { 0 };
        let mut callbacks = 0;
        if interest.callbacks() {
            callbacks = run_enter(thread, kind, operation, parent, arguments);
        }
        let start = clock::now();
        Some(Self {
            thread,
            interest,
            kind,
            operation,
            callbacks,
            correlation,
            parent,
            hip_parent,
            start,
        })
    }

    /// The call's correlation id.
    pub fn correlation(&self) -> u64 {
        self.correlation
    }

    /// The call's start, as the origin of other records. It spares a reading of the clock.
    #[inline(always)]
    pub fn origin(&self) -> Origin {
        Origin {
            thread: self.thread.id,
            correlation: self.correlation,
            external: self.thread.external.get(),
            tick: self.start,
            scope: self.thread.scope.get(),
            ticket: 0,
        }
    }

    /// Puts an RCCL call among the [open ones](crate::open_calls), as any HIP call is.
    #[inline(always)]
    pub fn show_as_open(&self) -> OpenRcclCall {
        self.thread.rccl_call.enter(self.correlation, self.operation);
        OpenRcclCall(&self.thread.rccl_call)
    }

    /// Stops the clock, writes the record with the `recorded` arguments, and runs the exit
    /// callbacks.
    #[inline(always)]
    pub fn end(self, arguments: &[u64], result: Option<i64>, recorded: &[u64]) {
        let fields = wire::ApiCall { result: result.unwrap_or(0), parent: self.parent };
        let flags = if result.is_none() { flag::NO_RESULT } else { 0 };
        let tail = bytemuck::cast_slice(recorded);
        self.end_at(clock::now(), arguments, result, flags, &fields, tail);
    }

    /// The same for a call whose record carries the stack in its thread's scope.
    #[cold]
    #[inline(never)]
    pub fn end_with_stack(self, arguments: &[u64], result: Option<i64>, recorded: &[u64]) {
        let Self { thread, interest, kind, operation, correlation, parent, start, .. } = self;
        let stack = thread.scope.get().stack;
        if stack == 0 || !interest.records() {
            return self.end(arguments, result, recorded);
        }
        let fields = wire::ApiCall { result: result.unwrap_or(0), parent };
        let flags = if result.is_none() { flag::NO_RESULT } else { 0 };
        let head = thread.sign(Head::new(kind, operation, flags), correlation, start, clock::now());
        let tail = bytemuck::cast_slice(recorded);
        stacks::write(interest, head, bytemuck::bytes_of(&fields), tail, stack);
        if self.callbacks != 0 {
            run_exit(thread, kind, operation, parent, arguments, result, self.callbacks as usize);
        }
    }

    /// The same for an instant with a payload of its own, which spares a reading of the clock.
    #[inline(always)]
    pub(crate) fn end_at_once<P: Pod>(
        self,
        arguments: &[u64],
        result: Option<i64>,
        flags: u16,
        fields: &P,
        tail: &[u8],
    ) {
        let start = self.start;
        self.end_at(start, arguments, result, flags, fields, tail);
    }

    #[inline(always)]
    fn end_at<P: Pod>(
        self,
        end: u64,
        arguments: &[u64],
        result: Option<i64>,
        flags: u16,
        fields: &P,
        tail: &[u8],
    ) {
        let Self { thread, interest, kind, operation, callbacks, correlation, start, .. } = self;
        if interest.records() {
            let head = thread.sign(Head::new(kind, operation, flags), correlation, start, end);
            emit_on(thread, interest, head, fields, tail);
        }
        if callbacks != 0 {
            run_exit(thread, kind, operation, self.parent, arguments, result, callbacks as usize);
        }
    }
}

impl Drop for ActiveCall {
    #[inline]
    fn drop(&mut self) {
        self.thread.call.set(self.parent);
        if self.kind == Kind::HIP_API {
            self.thread.hip_call.set(self.hip_parent);
        }
        if self.callbacks != 0
            && let Ok(mut entered) = self.thread.entered.try_borrow_mut()
        {
            let outer = entered.len().saturating_sub(self.callbacks as usize);
            entered.truncate(outer);
        }
    }
}

fn describe<'a>(
    thread: &Thread,
    kind: Kind,
    operation: u16,
    parent: u64,
    arguments: &'a [u64],
) -> Call<'a> {
    Call {
        kind,
        operation,
        phase: Phase::Enter,
        thread: thread.id,
        correlation: thread.call.get(),
        parent,
        external_correlation: thread.external.get(),
        arguments,
        result: None,
        user_data: 0,
    }
}

/// Returns how many callbacks it entered.
#[inline(never)]
fn run_enter(thread: &Thread, kind: Kind, operation: u16, parent: u64, arguments: &[u64]) -> u32 {
    // Calls made inside a callback are untraced, so only a signal handler can find this busy.
    let Ok(mut entered) = thread.entered.try_borrow_mut() else { return 0 };
    let outer = entered.len();
    catch_panic(|| {
        thread.reader.enter(|section| {
            let snapshot = thread.with_cache(section, |cache| Rc::clone(&cache.snapshot));
            let Some(snapshot) = snapshot else { return count_unrecorded() };
            for Listener { callback, since } in
                snapshot.route(kind, operation).iter().flat_map(|route| &route.callbacks)
            {
                let mut call = describe(thread, kind, operation, parent, arguments);
                callback.run(thread, section, |callback| callback(&mut call));
                entered
                    .push(Entered { listener: (callback.id, *since), user_data: call.user_data });
            }
        })
    });
    (entered.len() - outer) as u32
}

/// Runs, in reverse, those of the last `count` entered callbacks that have been wanted ever since.
#[inline(never)]
fn run_exit(
    thread: &Thread,
    kind: Kind,
    operation: u16,
    parent: u64,
    arguments: &[u64],
    result: Option<i64>,
    count: usize,
) {
    catch_panic(|| {
        thread.reader.enter(|section| {
            let entered = thread.entered.try_borrow().ok()?;
            let snapshot = thread.with_cache(section, |cache| Rc::clone(&cache.snapshot))?;
            let wanted = &snapshot.route(kind, operation)?.callbacks;
            for &Entered { listener, user_data } in entered.iter().rev().take(count) {
                let same = |now: &&Listener| (now.callback.id, now.since) == listener;
                if let Some(Listener { callback, .. }) = wanted.iter().find(same) {
                    let entering = describe(thread, kind, operation, parent, arguments);
                    let mut call = Call { phase: Phase::Exit, result, user_data, ..entering };
                    callback.run(thread, section, |callback| callback(&mut call));
                }
            }
            Some(())
        })
    });
}
