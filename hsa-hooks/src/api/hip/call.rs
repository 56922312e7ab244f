//! One HIP call, by whichever route we learn of it: its record, and the stream and graph of the
//! work that it starts.
//!
//! With direct dispatch, which is HIP's default, the calling thread writes every packet before the
//! call returns: for graphs too, and behind a host callback. So the thread's scope is enough.

use super::abi::{Names, types};
use super::catalog::{FUNCTIONS, Info, MAX_WORDS, Role};
use super::{ids, late_reports};
use crate::api::rccl::graphs;
use crate::dispatch::copies::pieces::OneCopy;
use crate::dispatch::{graph_nodes, signal_calls, work_is_wanted};
use crate::stacks::StackScope;
use ringtrace_core::{ActiveCall, Kind, catch_panic, update_scope};
use std::cell::Cell;
use std::mem::replace;

/// A call between its entry and its exit.
pub(super) struct Entered {
    traced: Option<ActiveCall>,
    outer: Option<OuterScope>,
    copy: Option<OneCopy>,
    stack: Option<StackScope>,
}

impl Entered {
    /// # Safety
    /// `arguments` are those of a call of `operation` that is under way, or are none.
    #[inline(always)]
    pub(super) unsafe fn begin(operation: u16, arguments: &[u64]) -> Self {
        let info = &FUNCTIONS[usize::from(operation)];
        if info.role == Role::Destroy {
            catch_panic(late_reports::wait_for_due_handlers);
        }
        // SAFETY: the arguments are those of a call that is under way.
        let target = unsafe { target(info, arguments) };
        let stack = if info.role.takes_stack() { StackScope::enter() } else { None };
        let traced = ActiveCall::begin(Kind::HIP_API, operation, arguments);
        let copy = (info.role == Role::Copy && target.is_some()).then(OneCopy::begin);
        let outer = target.and_then(OuterScope::enter);
        if let Some(step) = info.graph_step {
            graphs::before(step, arguments);
        }
        Self { traced, outer, copy, stack }
    }

    /// # Safety
    /// `operation` and `arguments` are the same as at the beginning, and the call has not yet
    /// returned to the program.
    #[inline(always)]
    pub(super) unsafe fn end(self, operation: u16, arguments: &[u64], result: Option<i64>) {
        let info = &FUNCTIONS[usize::from(operation)];
        drop(self.copy);
        drop(self.outer);
        if let Some(traced) = self.traced {
            let mut words = [0; MAX_WORDS];
            // SAFETY: the call has not returned, so what its arguments point to is still there.
            let count = unsafe { key_arguments(info, arguments, &mut words) };
            if info.role.takes_stack() && self.stack.is_some() {
                traced.end_with_stack(arguments, result, &words[..count]);
            } else {
                traced.end(arguments, result, &words[..count]);
            }
        }
        drop(self.stack);
        if let Some(step) = info.graph_step {
            // SAFETY: the call has not returned.
            unsafe { graphs::after(step, arguments, result) };
        }
        match info.role {
            Role::Wait => signal_calls::after_wait(),
            Role::Create if result.is_none_or(|result| result == 0) => {
                if let Some(&pointer) = arguments.first() {
                    // SAFETY: it is null, or the program's variable for the handle.
                    ids::stream_created(unsafe { types::Out.fields[0].read(pointer) });
                }
            }
            Role::Destroy => _ = catch_panic(late_reports::wait_for_due_handlers),
            _ => {}
        }
    }
}

/// Fills `words` with what the call's record keeps, and returns how many that is.
///
/// # Safety
/// As for [`Entered::end`].
#[inline(always)]
unsafe fn key_arguments(info: &Info, arguments: &[u64], words: &mut [u64; MAX_WORDS]) -> usize {
    if !info.keeps_arguments() || arguments.len() != info.arguments.len() {
        return 0;
    }
    let mut count = 0;
    info.for_each_argument(
        #[inline(always)]
        |index, argument| {
            if argument.fields.is_empty() {
                words[count] = arguments[index];
                count += 1;
            }
            for field in argument.fields {
                // SAFETY: the argument is the address of such a structure, which HIP uses too.
                words[count] = unsafe { field.read(arguments[index]) };
                count += 1;
            }
        },
    );
    count
}

/// Where a call's work goes.
#[derive(Clone, Copy)]
struct Target {
    stream: u32,
    graph: u32,
    graph_node: u32,
}

/// `None` if the call starts no work, or nobody wants it.
///
/// # Safety
/// As for [`Entered::begin`].
#[inline(always)]
unsafe fn target(info: &Info, arguments: &[u64]) -> Option<Target> {
    thread_local!(static CONFIGURED: Cell<Option<u64>> = const { Cell::new(None) });
    if info.role != Role::Destroy && !work_is_wanted() || arguments.len() != info.arguments.len() {
        return None;
    }
    let (mut stream, mut graph) = (None, None);
    info.for_each_argument(
        #[inline(always)]
        |index, argument| match (argument.names, argument.fields.last()) {
            (Names::Stream, _) => stream = Some(arguments[index]),
            (Names::StreamInside, Some(field)) => {
                // SAFETY: the argument is the address of such a structure, which HIP is about to read.
                stream = Some(unsafe { field.read(arguments[index]) });
            }
            (Names::Graph, _) => graph = Some(arguments[index]),
            (Names::Nothing | Names::StreamInside, _) => {}
        },
    );
    let (stream, graph) = match info.role {
        Role::Work | Role::Copy => (stream.unwrap_or(0), graph),
        Role::Configured => (CONFIGURED.take()?, None),
        Role::Kept | Role::Create | Role::Wait | Role::Other => (stream?, None),
        Role::Configure => {
            CONFIGURED.set(stream);
            return None;
        }
        Role::Destroy => {
            if let Some(handle) = stream {
                ids::stream_destroyed(handle);
            }
            if let Some(handle) = graph {
                ids::GRAPHS.forget(handle);
            }
            return None;
        }
    };
    Some(Target {
        stream: ids::stream(stream, info.name.ends_with("_spt")),
        graph: graph.map_or(0, |handle| ids::GRAPHS.of(handle)),
        graph_node: 0,
    })
}

/// What the thread's scope was, and is again when this is dropped.
struct OuterScope(Target);

impl OuterScope {
    #[inline(always)]
    fn enter(target: Target) -> Option<Self> {
        if target.graph != 0 {
            graph_nodes::begin_launch();
        }
        swap_scope(target).map(Self)
    }
}

impl Drop for OuterScope {
    #[inline(always)]
    fn drop(&mut self) {
        swap_scope(self.0);
    }
}

#[inline(always)]
fn swap_scope(target: Target) -> Option<Target> {
    update_scope(|scope| Target {
        stream: replace(&mut scope.stream, target.stream),
        graph: replace(&mut scope.graph, target.graph),
        graph_node: replace(&mut scope.graph_node, target.graph_node),
    })
}
