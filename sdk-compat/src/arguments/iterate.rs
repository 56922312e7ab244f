//! Showing a client a call's arguments one by one: each with its name, address and text.

use super::{Argument, Kept};
use crate::abi::{
    CallbackRecord, Data, ExtendedCallRecord, Header, Status, callback_kind, category, status,
};
use crate::boundary::{Outcome, entry, required};
use crate::domain::{Domain, Numbering};
use crate::unsupported;
use ringtrace::ArgumentType::{self, Float, Pointer, Signed, Structure, Text, Unsigned};
use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int};
use std::mem::offset_of;
use std::ptr;

type Name = *const c_char;
type CallbackVisitor = unsafe extern "C-unwind" fn(
    u32,
    u32,
    u32,
    *const u8,
    i32,
    Name,
    Name,
    Name,
    i32,
    Data,
) -> c_int;
type RecordVisitor =
    unsafe extern "C-unwind" fn(u32, u32, u32, *const u8, i32, Name, Name, Name, Data) -> c_int;

const DIM3: ArgumentType = Structure { bytes: 12, alignment: 4 };

/// One argument, as both types of visitor get it.
struct Shown {
    number: u32,
    value: *const u8,
    indirections: i32,
    type_name: Name,
    name: Name,
    text: Name,
}

/// The SDK gives C++'s mangled name of the type. We know only its layout.
fn mangled(of_type: ArgumentType) -> &'static CStr {
    match of_type {
        Unsigned(1) => c"h",
        Unsigned(2) => c"t",
        Unsigned(4) => c"j",
        Unsigned(_) => c"m",
        Signed(4) => c"i",
        Signed(_) => c"l",
        Float => c"f",
        Text => c"PKc",
        DIM3 => c"4dim3",
        Structure { .. } => c"9structure",
        _ => c"Pv",
    }
}

/// # Safety
/// `bytes` are the argument's, and if it is text, it is null or still the program's C string.
unsafe fn text(argument: &Argument, bytes: &[u8]) -> CString {
    const COPY_KINDS: [&str; 5] =
        ["HostToHost", "HostToDevice", "DeviceToHost", "DeviceToDevice", "Default"];
    let word = bytes.iter().take(8).rev().fold(0, |word, &byte| word << 8 | u64::from(byte));
    let text = match argument.of_type {
        Signed(4) if argument.name == c"kind" && word < 5 => COPY_KINDS[word as usize].into(),
        Signed(4) => (word as i32).to_string(),
        Signed(_) => (word as i64).to_string(),
        Float => f32::from_bits(word as u32).to_string(),
        Text if word == 0 => "(null)".into(),
        Text => {
            let start = ptr::with_exposed_provenance(word as usize);
            // SAFETY: a text that is not null is a C string, which lasts until the callback returns.
            return unsafe { CStr::from_ptr(start) }.into();
        }
        Pointer => format!("{word:#x}"),
        DIM3 => {
            let [x, y, z]: [u32; 3] = bytemuck::pod_read_unaligned(bytes);
            format!("{{z={z}, y={y}, x={x}}}")
        }
        Structure { alignment: 8, .. } => {
            let words = bytes.chunks_exact(8).map(bytemuck::pod_read_unaligned::<u64>);
            format!("{:?}", words.collect::<Vec<_>>())
        }
        Structure { .. } => format!("{bytes:?}"),
        _ => word.to_string(),
    };
    CString::new(text).unwrap_or_default()
}

/// Visits the arguments that are `known`, until `visit` returns other than 0.
///
/// # Safety
/// `union` holds the arguments of this operation.
unsafe fn walk(
    domain: &Domain,
    operation: u32,
    union: *const u8,
    known: impl Fn(&Argument) -> bool,
    mut visit: impl FnMut(Shown) -> c_int,
) -> Outcome {
    // Kineto reads the texts after the iteration, so they last until the thread's next.
    thread_local!(static TEXTS: Cell<Vec<CString>> = const { Cell::new(Vec::new()) });
    let found = domain.operations.get(operation as usize);
    let arguments = &found.ok_or(status::ERROR_OPERATION_NOT_FOUND)?.arguments;
    let mut texts = Vec::with_capacity(arguments.len());
    for (argument, number) in arguments.iter().zip(0..).filter(|(argument, _)| known(argument)) {
        let value = union.wrapping_add(argument.offset);
        // SAFETY: the union holds this operation's arguments, so `value` has this one's bytes.
        texts.push(unsafe { text(argument, std::slice::from_raw_parts(value, argument.bytes)) });
        let shown = Shown {
            number,
            value,
            indirections: matches!(argument.of_type, Pointer | Text).into(),
            type_name: mangled(argument.of_type).as_ptr(),
            name: argument.name.as_ptr(),
            text: texts[texts.len() - 1].as_ptr(),
        };
        if visit(shown) != 0 {
            break;
        }
    }
    // Fails only while the thread is ending.
    let _ = TEXTS.try_with(|last| last.set(texts));
    Ok(())
}

/// The address `offset` bytes into a payload.
fn inside(payload: u64, offset: usize) -> Outcome<*const u8> {
    required((payload != 0).then(|| ptr::with_exposed_provenance(payload as usize + offset)))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_callback_tracing_kind_operation_args(
    record: CallbackRecord,
    visit: Option<CallbackVisitor>,
    _max_dereferences: i32,
    data: Data,
) -> Status {
    let CallbackRecord { kind, operation, payload, .. } = record;
    entry(|| {
        let visit = required(visit)?;
        let domain = unsupported::supported_domain(Numbering::Callback, kind)?;
        if !domain.is_calls() && kind != callback_kind::MARKER_CORE_RANGE_API {
            return Err(unsupported::refuse("iterating the arguments of what is not a call"));
        }
        // SAFETY: each call's payload is its size and then its arguments. The visitor is the
        // client's, with its own data.
        unsafe {
            let show = |Shown { number, value, indirections, type_name, name, text }| {
                visit(kind, operation, number, value, indirections, type_name, name, text, 0, data)
            };
            walk(domain, operation, inside(payload, size_of::<u64>())?, |_| true, show)
        }
    })
}

#[unsafe(no_mangle)]
unsafe extern "C" fn rocprofiler_iterate_buffer_tracing_record_args(
    header: Header,
    visit: Option<RecordVisitor>,
    data: Data,
) -> Status {
    let Header { kind, payload, .. } = header;
    entry(|| {
        let visit = required(visit.filter(|_| header.category == category::TRACING))?;
        let domain = unsupported::supported_domain(Numbering::Buffered, kind)?;
        if domain.extended != kind {
            return Err(unsupported::refuse("iterating the arguments of a kind without _EXT"));
        }
        // SAFETY: that kind's payload is such a record. The visitor is the client's, with its own
        // data.
        unsafe {
            let operation = (*inside(payload, 0)?.cast::<ExtendedCallRecord>())._call.operation;
            let show = |Shown { number, value, indirections, type_name, name, text }| {
                visit(kind, operation, number, value, indirections, type_name, name, text, data)
            };
            let known = |it: &Argument| !matches!(it.kept, Kept::Nothing | Kept::Pieces);
            let union = inside(payload, offset_of!(ExtendedCallRecord, args))?;
            walk(domain, operation, union, known, show)
        }
    })
}
