//! Whether work gets call stacks, and the way of a record that has one.

use super::emit::{count_unrecorded, emit, emit_by_snapshot};
use super::interest::Interest;
use super::thread;
use crate::wire::{Head, MAX_PAYLOAD, STACK_BYTES, flag};
use bytemuck::Pod;
use ringtrace_buffers::SLOT_BYTES;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Written under the configuration lock. It publishes nothing but itself.
static WANTED: AtomicBool = AtomicBool::new(false);

pub(crate) fn announce(are_wanted: bool) {
    WANTED.store(are_wanted, Relaxed);
}

/// Whether a running context has asked for stacks.
#[inline(always)]
pub fn stacks_are_wanted() -> bool {
    WANTED.load(Relaxed)
}

/// As [`emit`] with no tail, for a record that carries `stack` unless that is 0.
#[inline(always)]
pub fn emit_with_stack<P: Pod>(began: Interest, head: Head, fields: &P, stack: u32) {
    if stack == 0 {
        emit(began, head, fields, &[]);
    } else {
        write(began, head, bytemuck::bytes_of(fields), &[], stack);
    }
}

#[cold]
#[inline(never)]
pub(super) fn write(began: Interest, mut head: Head, fields: &[u8], tail: &[u8], stack: u32) {
    let Some(thread) = thread::current() else { return count_unrecorded() };
    let ticket = head.length;
    let tail = &tail[..tail.len().min(MAX_PAYLOAD - STACK_BYTES - fields.len())];
    let length = fields.len() + tail.len();
    head.length = length as u32;
    head.header.slots = (size_of::<Head>() + length + STACK_BYTES).div_ceil(SLOT_BYTES) as u16;
    head.header.flags |= flag::STACK;
    emit_by_snapshot(thread, began, &head, fields, tail, ticket, stack);
}
