//! One RCCL call: its record, and what it launches.
//!
//! A transfer's record is written before the call that launches it, which may wait for other ranks
//! for ever. In a group, that call is the outermost `ncclGroupEnd`.

use super::communicators::{self, Creation};
use super::functions::Function;
use super::graphs;
use super::transfer::Transfer;
use crate::api::hip;
use crate::stacks::StackScope;
use ringtrace_core::{ActiveCall, KeepErrno, Kind, Origin, catch_panic, own_origin, warn};
use std::cell::{Cell, RefCell};

/// `ncclSuccess`, and `ncclInProgress`, with which a non-blocking communicator goes on by itself.
const SUCCESS: i64 = 0;
const IN_PROGRESS: i64 = 7;

/// A group with more transfers than this has been ended by a function that is not in the table.
const MAX_GROUP: usize = 1 << 16;

struct Nesting {
    /// RCCL is running. The calls that it makes of its own functions are not the program's.
    is_inside: Cell<bool>,
    groups: Cell<u32>,
}

/// What the thread's open group holds.
#[derive(Default)]
struct Group {
    /// Each with the graph that captures it, if any.
    transfers: Vec<(Transfer, Option<u64>)>,
    /// The communicators whose handles come at the group's end.
    children: Vec<Creation>,
}

thread_local! {
    static NESTING: Nesting = const { Nesting { is_inside: Cell::new(false), groups: Cell::new(0) } };
    static GROUP: RefCell<Group> = RefCell::default();
}

/// Does nothing on a thread that is ending.
fn with_group<R: Default>(change: impl FnOnce(&mut Group) -> R) -> R {
    let _errno = KeepErrno::save();
    let changed = catch_panic(|| GROUP.try_with(|group| change(&mut group.borrow_mut())).ok());
    changed.flatten().unwrap_or_default()
}

struct Inside<'a>(&'a Nesting);

impl Drop for Inside<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.0.is_inside.set(false);
    }
}

/// Traces `call`, which it makes exactly once.
///
/// # Safety
/// `arguments` are those of that call, which is of `function`.
#[inline(never)]
pub(super) unsafe fn trace(function: Function, arguments: &[u64], call: &mut dyn FnMut() -> i64) {
    // SAFETY: it has no destructor, so it lasts as long as its thread.
    let nesting = unsafe { &*NESTING.with(std::ptr::from_ref) };
    if nesting.is_inside.replace(true) {
        call();
        return;
    }
    let _inside = Inside(nesting);
    // SAFETY: the arguments are those of a call that is under way.
    let transfer = catch_panic(|| unsafe { Transfer::of(function, arguments) }).flatten();
    let creations = match transfer {
        Some(_) => Vec::new(),
        // SAFETY: the arguments are those of a call that is under way.
        None => unsafe { prepare(function, arguments) },
    };
    let launches = transfer.is_some() || function == Function::ncclGroupEnd;
    let stack = if launches { StackScope::enter() } else { None };
    let traced = ActiveCall::begin(Kind::RCCL_API, function as u16, arguments);
    let open = traced.as_ref().map(ActiveCall::show_as_open);
    let launcher = || traced.as_ref().map_or_else(own_origin, ActiveCall::origin);
    let result = match transfer {
        Some(transfer) => ask_for(transfer, nesting, launcher, call),
        // SAFETY: the creations are this call's.
        None => unsafe { make_other_call(function, creations, nesting, &launcher, call) },
    };
    drop(open);
    match traced {
        Some(traced) if stack.is_some() => traced.end_with_stack(arguments, Some(result), &[]),
        Some(traced) => traced.end(arguments, Some(result), &[]),
        None => {}
    }
}

/// What comes before a call that asks for no transfer. It may start the tool.
///
/// # Safety
/// As for [`trace`].
#[inline(never)]
unsafe fn prepare(function: Function, arguments: &[u64]) -> Vec<Creation> {
    use Function::*;
    let _errno = KeepErrno::save();
    match function {
        ncclCommInitRank
        | ncclCommInitRankConfig
        | ncclCommInitAll
        | ncclCommSplit
        | ncclCommShrink => {
            // SAFETY: the arguments are those of a call that is under way.
            catch_panic(|| unsafe { Creation::begin(function, arguments) }).unwrap_or_default()
        }
        ncclCommDestroy | ncclCommAbort => {
            catch_panic(|| communicators::forget(arguments[0]));
            Vec::new()
        }
        _ => Vec::new(),
    }
}

#[inline(always)]
fn launch(transfer: &Transfer, launcher: impl FnOnce() -> Origin) {
    catch_panic(
        #[inline(always)]
        || {
            transfer.launch(0, || {
                let mut origin = launcher();
                origin.scope.stream = hip::stream_number(transfer.stream);
                origin
            })
        },
    );
}

#[inline(always)]
fn ask_for(
    transfer: Transfer,
    nesting: &Nesting,
    launcher: impl FnOnce() -> Origin,
    call: &mut dyn FnMut() -> i64,
) -> i64 {
    let graph = graphs::capturing(transfer.stream);
    let is_launched = nesting.groups.get() == 0 && graph.is_none();
    if is_launched {
        launch(&transfer, launcher);
    }
    let result = call();
    match (is_launched, matches!(result, SUCCESS | IN_PROGRESS)) {
        (true, false) => transfer.take_back(),
        (false, true) => put_off(transfer, graph, nesting),
        _ => {}
    }
    result
}

#[inline(never)]
fn put_off(transfer: Transfer, graph: Option<u64>, nesting: &Nesting) {
    if nesting.groups.get() == 0 {
        return graphs::capture(&[(transfer, graph)]);
    }
    let is_too_large = with_group(|group| {
        group.transfers.push((transfer, graph));
        group.transfers.len() > MAX_GROUP
    });
    if is_too_large {
        nesting.groups.set(0);
        with_group(std::mem::take);
        warn(
            "an RCCL group was not seen to end, as after ncclGroupSimulateEnd, so 65,536 \
             collectives have no records",
        );
    }
}

/// # Safety
/// `creations` are those that this call begins.
#[inline(never)]
unsafe fn make_other_call(
    function: Function,
    mut creations: Vec<Creation>,
    nesting: &Nesting,
    launcher: &dyn Fn() -> Origin,
    call: &mut dyn FnMut() -> i64,
) -> i64 {
    let groups = nesting.groups.get();
    let mut transfers = Vec::new();
    if function == Function::ncclGroupEnd {
        nesting.groups.set(groups.saturating_sub(1));
        if groups == 1 {
            Group { transfers, children: creations } = with_group(std::mem::take);
        }
    }
    let launched = || transfers.iter().filter(|(_, graph)| graph.is_none()).map(|it| &it.0);
    // They share one id and one time, even if the call itself is not traced.
    let mut origin = None;
    for transfer in launched() {
        launch(transfer, || *origin.get_or_insert_with(launcher));
    }

    let result = call();
    if !matches!(result, SUCCESS | IN_PROGRESS) {
        launched().for_each(Transfer::take_back);
    } else if function == Function::ncclGroupStart {
        nesting.groups.set(groups.saturating_add(1));
    } else {
        graphs::capture(&transfers);
        let is_in_group = nesting.groups.get() != 0;
        for creation in creations {
            if is_in_group && creation.is_child() {
                with_group(|group| group.children.push(creation));
                continue;
            }
            let _errno = KeepErrno::save();
            // SAFETY: this call has stored the handle, and has succeeded.
            catch_panic(|| unsafe { creation.finish(result == SUCCESS && !is_in_group) });
        }
    }
    if transfers.capacity() != 0 {
        // The next group needs no allocation.
        transfers.clear();
        with_group(|group| group.transfers = transfers);
    }
    result
}
