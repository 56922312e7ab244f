//! Each view shows each field of its record. The records are written here, with a different value
//! in every field, since no runtime makes them all.

use super::record::{ringtrace_batch_next, ringtrace_batch_t, ringtrace_record_t};
use super::status::ringtrace_status_t::{self, RINGTRACE_OK};
use super::{catalog, code_object, dispatch, marker, memory, profile};
use ringtrace::{Agent, Buffer, BufferOptions, Context, Definition, Kind, Pod};
use ringtrace_core::wire::{self, Head, flag};
use ringtrace_core::{define, emit, interest};
use std::ffi::{CStr, c_char};
use std::slice::from_raw_parts;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

type ViewFunction<T> =
    unsafe extern "C" fn(*const ringtrace_record_t, *mut T) -> ringtrace_status_t;

/// Writes one record, and has `check` look at its view while the batch is lent.
fn shows<T: 'static>(
    head: Head,
    fields: impl Pod,
    tail: &[u8],
    view: ViewFunction<T>,
    check: fn(T),
) {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    static CATALOG: LazyLock<Vec<u32>> = LazyLock::new(fill_catalog);
    let _lock = ONE_AT_A_TIME.lock();
    assert_eq!(*CATALOG, [1, 2, 1, 1]);
    let (sender, checked) = std::sync::mpsc::channel();
    let buffer = Buffer::new(BufferOptions::default(), move |batch| {
        // SAFETY: every view is plain data that begins with its size, and may be all zero.
        check(unsafe {
            let (mut batch, mut filled) = (ringtrace_batch_t::new(batch), std::mem::zeroed::<T>());
            (&raw mut filled).cast::<usize>().write(size_of::<T>());
            assert_eq!(view(ringtrace_batch_next(&mut batch), &mut filled), RINGTRACE_OK);
            filled
        });
        sender.send(()).unwrap();
    });
    let (context, kind) = (Context::new(), Kind(head.header.kind));
    context.route(kind, buffer.unwrap()).and_then(|()| context.start()).unwrap();
    emit(interest(kind, head.header.operation).unwrap(), head, &fields, tail);
    context.flush(Duration::from_secs(60)).and_then(|()| context.destroy()).unwrap();
    checked.try_recv().expect("the check passed");
}

fn fill_catalog() -> Vec<u32> {
    let agent = |node| {
        let mut agent = Agent::default();
        agent.node = node;
        Definition::Agent(agent)
    };
    let mut counter = ringtrace::Counter::default();
    (counter.name, counter.instances) = ("SQ_WAVES".into(), vec!["SE=0".into(), "SE=1".into()]);
    counter.doubt = "unlocked".into();
    let mut object = ringtrace::CodeObject::default();
    (object.hash, object.bytes, object.file) = (0xab, 99, Some("file:///a.co".into()));
    define([agent(0), agent(1), Definition::Counter(counter), Definition::CodeObject(object)])
}

/// Fields whose 32-bit words count from 1.
fn counting<P: Pod>() -> P {
    let words: Vec<u32> = (1..=size_of::<P>() as u32 / 4).collect();
    bytemuck::pod_read_unaligned(bytemuck::cast_slice(&words))
}

fn text(text: *const c_char) -> String {
    // SAFETY: the views' names end with a NUL.
    unsafe { CStr::from_ptr(text) }.to_str().unwrap().into()
}

/// Asserts that fields of the same name are equal in a view and in [`counting`] fields.
macro_rules! same {
    ($view:ident, $wire:ty: $($field:ident)+) => {
        $(assert_eq!($view.$field, counting::<$wire>().$field, stringify!($field));)+
    };
}

#[test]
fn dispatch() {
    let head = Head::new(Kind::KERNEL_SUBMIT, 0, flag::SIGNAL_MOVED);
    let fields = wire::Dispatch { agent: 2, workgroup: [4, 5, 6], ..counting() };
    shows(head, fields, &[], dispatch::ringtrace_record_dispatch, |it| {
        same!(it, wire::Dispatch: range index stream graph graph_node lds_bytes scratch_bytes grid);
        assert_eq!(
            (it.agent, it.workgroup, it.timed, it.signal_moved),
            (2, [4, 5, 6], false, true)
        );
        assert_eq!(text(it.name), "<unknown kernel>");
    });
}

#[test]
fn marker() {
    let head =
        Head::new(Kind::MARKER_API, ringtrace::operations::marker::RANGE_PUSH, flag::TRUNCATED);
    shows(head, wire::Marker { id: 3, outer: 4 }, b"step", marker::ringtrace_record_marker, |it| {
        assert_eq!((it.range, it.outer_range, it.subject, it.truncated), (3, 4, 0, true));
        // SAFETY: the view's own array.
        assert_eq!(unsafe { from_raw_parts(it.message.cast::<u8>(), it.message_bytes) }, b"step");
    });
}

#[test]
fn copy() {
    let head = Head::new(Kind::MEMORY_COPY, 0, flag::DEVICE_TIMED);
    let fields = wire::MemoryCopy { source: 1, destination: 2, ..counting() };
    shows(head, fields, &[], memory::ringtrace_record_copy, |it| {
        same!(it, wire::MemoryCopy: source_address destination_address bytes range extent engine);
        same!(it, wire::MemoryCopy: stream graph graph_node);
        assert_eq!((it.source, it.destination, it.timed), (1, 2, true));
    });
}

#[test]
fn allocation() {
    let head = Head::new(Kind::MEMORY_ALLOCATION, 0, 0);
    let fields = wire::Allocation { agent: 2, ..counting() };
    shows(head, fields, &[], memory::ringtrace_record_allocation, |it| {
        same!(it, wire::Allocation: address bytes range stream);
        assert_eq!(it.agent, 2);
    });
}

#[test]
fn scratch() {
    let head = Head::new(Kind::SCRATCH_MEMORY, 0, 0);
    let fields = wire::Scratch { bytes: 7, agent: 2, flags: wire::Scratch::USE_ONCE, queue: 0 };
    shows(head, fields, &[], memory::ringtrace_record_scratch, |it| {
        assert_eq!(
            (it.bytes, it.agent, it.queue, it.use_once, it.alternate),
            (7, 2, 0, true, false)
        );
    });
}

#[test]
fn migration() {
    let (head, flags) = (Head::new(Kind::PAGE_MIGRATION, 0, 0), wire::Migration::WRITE);
    let fields = wire::Migration { agent: 2, source: 1, trigger: 1, flags, ..counting() };
    shows(head, fields, &[], memory::ringtrace_record_migration, |it| {
        same!(it, wire::Migration: address bytes error dropped);
        assert_eq!((it.agent, it.source, text(it.trigger.as_ptr())), (2, 1, "PREFETCH".into()));
        assert_eq!((it.write, it.migrated, it.incomplete), (true, false, false));
    });
}

#[test]
fn code_object() {
    let head = Head::new(Kind::CODE_OBJECT, 0, 0);
    let fields = wire::CodeObjectLoad { code_object: 1, agent: 2, size: 7, ..counting() };
    shows(head, fields, &[], code_object::ringtrace_record_code_object, |it| {
        same!(it, wire::CodeObjectLoad: load executable base delta);
        assert_eq!((it.code_object, it.agent, it.loaded_bytes, it.elf_bytes), (1, 2, 7, 99));
        assert_eq!((it.hash[15], text(it.file)), (0xab, "file:///a.co".into()));
        let hashes = (0..catalog::ringtrace_definition_count()).filter_map(|index| {
            // SAFETY: a definition may be all zero, and has the size that it says.
            let entry = unsafe {
                let mut entry = std::mem::zeroed::<catalog::ringtrace_definition_t>();
                entry.size = size_of_val(&entry);
                assert_eq!(catalog::ringtrace_definition_get(index, &mut entry), RINGTRACE_OK);
                entry
            };
            (entry.defines == catalog::RINGTRACE_DEFINITION_CODE_OBJECT).then_some(entry.hash)
        });
        assert_eq!(hashes.collect::<Vec<_>>(), [it.hash]);
    });
}

#[test]
fn counter() {
    let head = Head::new(Kind::COUNTER, 0, 0);
    let fields = wire::CounterValue { counter: 1, value: 5.0, ..counting() };
    shows(head, fields, bytemuck::bytes_of(&[2.0, 3.0]), profile::ringtrace_record_counter, |it| {
        assert_eq!((text(it.name), it.value, it.instance_count), ("SQ_WAVES".into(), 5.0, 2));
        // SAFETY: the view's own arrays.
        let second = unsafe { (text(*it.instance_names.add(1)), *it.instances.add(1)) };
        assert_eq!(second, ("SE=1".into(), 3.0));
        assert_eq!(text(it.doubt), "unlocked");
    });
    shows(head, fields, &[], dispatch::ringtrace_record_dispatch, |it| {
        same!(it, wire::Dispatch: index);
    });
}

#[test]
fn thread_trace() {
    let (head, fields) = (Head::new(Kind::THREAD_TRACE, 0, 0), counting::<wire::ThreadTrace>());
    shows(head, fields, b"bits", profile::ringtrace_record_thread_trace, |it| {
        same!(it, wire::ThreadTrace: offset total_bytes shader_engine);
        // SAFETY: the view's own array.
        assert_eq!(unsafe { from_raw_parts(it.data, it.data_bytes) }, b"bits");
        assert!(it.buffer_full);
    });
}
