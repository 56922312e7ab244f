//! The way of a record into this thread's rings, and the ids that it carries.

use super::ffi_guard::catch_panic;
use super::interest::{Interest, interest};
use super::thread::{self, Thread};
use super::work;
use crate::wire::{Head, MAX_PAYLOAD, flag};
use crate::{Kind, clock};
use bytemuck::Pod;
use ringtrace_buffers::{Buffer, SLOT_BYTES, Slot, ThreadRings};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

static UNRECORDED: AtomicU64 = AtomicU64::new(0);

/// How many records reached no buffer because their hook interrupted another on the same thread,
/// as in a signal handler.
pub fn unrecorded() -> u64 {
    UNRECORDED.load(Relaxed)
}

#[cold]
pub(crate) fn count_unrecorded() {
    UNRECORDED.fetch_add(1, Relaxed);
}

/// False in a signal handler that has interrupted a write, where a record would count as lost.
pub fn can_emit() -> bool {
    thread::current().is_some_and(|thread| !thread.is_writing())
}

/// Writes a record to each buffer that has wanted it since `began`. Its payload is `fields`, then
/// as much of `tail` as fits. It never unwinds. Until now `head.length` is the work's
/// [ticket](crate::Work::ticket), or 0.
#[inline]
pub fn emit<P: Pod>(began: Interest, head: Head, fields: &P, tail: &[u8]) {
    match thread::current() {
        Some(thread) if head.length != 0 => {
            emit_with_ticket(thread, began, head, bytemuck::bytes_of(&{ *fields }), tail);
        }
        Some(thread) => emit_on(thread, began, head, fields, tail),
        None => count_unrecorded(),
    }
}

#[inline(always)]
pub(crate) fn emit_on<P: Pod>(
    thread: &Thread,
    began: Interest,
    mut head: Head,
    fields: &P,
    tail: &[u8],
) {
    const { assert!(size_of::<P>() <= MAX_PAYLOAD, "the payload is longer than a record") };
    let tail = &tail[..tail.len().min(MAX_PAYLOAD - size_of::<P>())];
    let length = size_of::<P>() + tail.len();
    let slots = (size_of::<Head>() + length).div_ceil(SLOT_BYTES);
    head.length = length as u32;
    head.header.slots = slots as u16;

    // While the word is unchanged, so is the route. A stop changes it before its grace period.
    let written = thread.reader.enter(
        #[inline(always)]
        |section| {
            interest(Kind(head.header.kind), head.header.operation) == Some(began)
                && thread.with_rings(
                    section,
                    #[inline(always)]
                    |rings| {
                        rings.write_at_once(
                            began.sole_buffer(),
                            slots,
                            #[inline(always)]
                            |reserved| fill(reserved, &head, bytemuck::bytes_of(fields), tail),
                        )
                    },
                )
        },
    );
    if !written {
        // Copies, so that the originals can stay in registers.
        emit_by_snapshot(thread, began, &{ head }, bytemuck::bytes_of(&{ *fields }), tail, 0, 0);
    }
}

#[inline(always)]
fn fill(reserved: &mut [Slot], head: &Head, fields: &[u8], tail: &[u8]) {
    if !(size_of::<Head>() + fields.len() + tail.len()).is_multiple_of(SLOT_BYTES) {
        reserved[reserved.len() - 1] = Slot::default();
    }
    let bytes: &mut [u8] = bytemuck::cast_slice_mut(reserved);
    let (for_head, payload) = bytes.split_at_mut(size_of::<Head>());
    for_head.copy_from_slice(bytemuck::bytes_of(head));
    let (for_fields, rest) = payload.split_at_mut(fields.len());
    for_fields.copy_from_slice(fields);
    rest[..tail.len()].copy_from_slice(tail);
}

#[inline(never)]
fn emit_with_ticket(thread: &Thread, began: Interest, mut head: Head, fields: &[u8], tail: &[u8]) {
    let ticket = head.length;
    let tail = &tail[..tail.len().min(MAX_PAYLOAD - fields.len())];
    let length = fields.len() + tail.len();
    head.length = length as u32;
    head.header.slots = (size_of::<Head>() + length).div_ceil(SLOT_BYTES) as u16;
    emit_by_snapshot(thread, began, &head, fields, tail, ticket, 0);
}

/// The way for several buffers, a full or missing ring, work that outlasted a change, and a
/// record with a `stack`.
#[cold]
#[inline(never)]
pub(super) fn emit_by_snapshot(
    thread: &Thread,
    began: Interest,
    head: &Head,
    fields: &[u8],
    tail: &[u8],
    ticket: u32,
    stack: u32,
) {
    let slots = usize::from(head.header.slots);
    let write = |rings: &mut ThreadRings, buffer: &Arc<Buffer>, serves_sdk: bool| {
        let mut head = *head;
        if serves_sdk && !Kind(head.header.kind).is_api() {
            if head.header.flags & flag::BY_KERNEL != 0 {
                return;
            }
            head.external = ticket.into();
        }
        let mut is_written = false;
        rings.write(buffer, slots, |reserved| {
            if stack != 0 {
                reserved.fill(Slot::default());
            }
            fill(reserved, &head, fields, tail);
            if stack != 0 {
                let Slot([.., last_word]) = &mut reserved[slots - 1];
                *last_word = stack.into();
            }
            is_written = true;
        });
        if !is_written {
            work::report_lost(Some(buffer.id()), &head, ticket);
        }
    };
    let (kind, operation, began) =
        (Kind(head.header.kind), head.header.operation, began.generation());
    let written = catch_panic(|| {
        thread.reader.enter(|section| {
            thread.with_cache(section, |cache| {
                for target in cache.snapshot.targets(kind, operation) {
                    if target.since <= began {
                        write(&mut cache.rings, &target.buffer, target.serves_sdk);
                    }
                }
                if cache.snapshot.generation != began {
                    for sink in cache.snapshot.route_late_record(kind, operation, began) {
                        write(&mut cache.rings, &sink.buffer, sink.serves_sdk);
                    }
                }
            })
        })
    });
    if written.flatten().is_none() {
        count_unrecorded();
    }
}

/// Who is starting some work, and when.
#[derive(Clone, Copy, Debug, Default)]
pub struct Origin {
    /// The thread's id.
    pub thread: u32,
    /// The work's correlation id.
    pub correlation: u64,
    /// The thread's external correlation id.
    pub external: u64,
    /// The tick.
    pub tick: u64,
    /// What the work is a part of.
    pub scope: Scope,
    /// The work's [ticket](crate::Work::ticket), or 0.
    pub ticket: u32,
}

/// The parts of the program that some work belongs to. Zero is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Scope {
    /// The id of the thread's innermost marker range.
    pub range: u64,
    /// The HIP stream, from 1.
    pub stream: u32,
    /// The executable HIP graph, from 1.
    pub graph: u32,
    /// The work's index in that graph, from 0.
    pub graph_node: u32,
    /// The stack of the call that starts the work, from 1.
    pub stack: u32,
}

/// Changes the scope that this thread's work gets from now on.
#[inline]
pub fn update_scope<R>(change: impl FnOnce(&mut Scope) -> R) -> Option<R> {
    let thread = thread::current()?;
    let mut scope = thread.scope.get();
    let result = change(&mut scope);
    thread.scope.set(scope);
    Some(result)
}

impl Origin {
    /// The head of an instant's record that comes from here.
    #[inline]
    pub fn head(&self, kind: Kind, operation: u16, flags: u16) -> Head {
        let Self { thread, correlation, external, tick, ticket, .. } = *self;
        Head {
            thread,
            correlation,
            external,
            start: tick,
            end: tick,
            length: ticket,
            ..Head::new(kind, operation, flags)
        }
    }
}

/// The calling thread now, as the launcher of work that shares its call's correlation id: that of
/// the HIP call, if it is in a traced one, whatever HSA calls are traced inside it.
#[inline]
pub fn origin() -> Origin {
    origin_with(|thread| match (thread.hip_call.get(), thread.call.get()) {
        (0, 0) => thread.new_correlation(),
        (0, call) | (call, _) => call,
    })
}

/// The calling thread now, as the writer of a record with a correlation id of its own.
#[inline]
pub fn own_origin() -> Origin {
    origin_with(Thread::new_correlation)
}

#[inline]
fn origin_with(correlation: impl FnOnce(&Thread) -> u64) -> Origin {
    let known = |thread: &Thread| Origin {
        thread: thread.id,
        correlation: correlation(thread),
        external: thread.external.get(),
        scope: thread.scope.get(),
        tick: 0,
        ticket: 0,
    };
    let origin = thread::current().map(known).unwrap_or_default();
    Origin { tick: clock::now(), ..origin }
}
