//! The calls that look things up, and those that are refused for want of a runtime.

use crate::arguments::{self, SizedStruct, or_null};
use crate::c_api::buffer::{ringtrace_buffer_create_in_folder, ringtrace_buffer_t};
use crate::c_api::catalog::*;
use crate::c_api::custom::ringtrace_kind_register;
use crate::c_api::dispatch::ringtrace_agent_info;
use crate::c_api::field::*;
use crate::c_api::history::ringtrace_history_create;
use crate::c_api::kinds::*;
use crate::c_api::process::*;
use crate::c_api::profile_choice::*;
use crate::c_api::registry::*;
use crate::c_api::status::ringtrace_status_string;
use crate::c_api::status::ringtrace_status_t::*;
use crate::c_api::stored::{ringtrace_stored_elf_acquire, ringtrace_trace_read};
use crate::callbacks::consume;
use crate::model::{Model, OWN_KINDS, expect, operation_count, register};
use ringtrace::Kind;
use ringtrace_fuzz::Choices;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr;

/// Counts down the `u16` at `left`, and stops the iteration at zero.
unsafe extern "C" fn count_down(_: u16, name: *const c_char, left: *mut c_void) -> c_int {
    // SAFETY: the library's string, and our own number.
    let (name, left) = unsafe { (CStr::from_ptr(name), &mut *left.cast::<u16>()) };
    assert!(!name.is_empty());
    *left -= 1;
    (*left == 0).into()
}

pub(crate) fn names(_: &mut Model, choices: &mut Choices<'_>) {
    let (kind, operation) = (arguments::kind(choices), arguments::operation(choices));
    let (count, name) = (operation_count(kind), ringtrace_operation_name(kind, operation));
    assert_eq!(ringtrace_kind_name(kind).is_null(), count.is_none());
    assert_eq!(name.is_null(), count.is_none_or(|count| operation >= count));
    let wanted = 1 + choices.below(20) as u16;
    let (mut found, mut left) = (operation, wanted);
    // SAFETY: the pointers are good or null, and `count_down` takes a `u16`.
    unsafe {
        let status = ringtrace_operation_find(kind, name, &mut found);
        expect(status, &[(name.is_null(), RINGTRACE_ERROR_INVALID_ARGUMENT)]);
        assert_eq!(found, operation);
        let status = ringtrace_iterate_operations(kind, Some(count_down), (&raw mut left).cast());
        expect(status, &[(count.is_none(), RINGTRACE_ERROR_KIND_NOT_FOUND)]);
        assert_eq!(left, wanted.saturating_sub(count.unwrap_or(0)));
        left = wanted;
        expect(ringtrace_iterate_kinds(Some(count_down), (&raw mut left).cast()), &[]);
        assert!(!CStr::from_ptr(ringtrace_status_string(choices.any())).is_empty());
    }
}

/// A kind lasts as long as the process, so no name here makes a new one.
pub(crate) fn register_kind(_: &mut Model, choices: &mut Choices<'_>) {
    let name = choices.pick(&[c"MIDDLING", c"HSA_API", c"", c"\xff"]);
    let bytes = choices.pick(&[100, 0, 8144, 8145, usize::MAX]);
    let mut operations = vec![c"one", c"two", c"three"];
    operations[1] = choices.pick(&[c"two", c"one", c"", c"\xff", c"other"]);
    operations.truncate(choices.pick(&[2, 0, 1, 3]));
    let pointers: Box<[_]> = operations.iter().map(|name| name.as_ptr()).collect();
    let mut kind = 0;
    let place = or_null(choices, &mut kind);
    let is_bad = |name: &CStr| name.to_str().map_or(true, str::is_empty);
    let is_invalid = is_bad(name)
        || operations.is_empty()
        || operations.get(1).is_some_and(|&second| is_bad(second) || second == c"one")
        || bytes > 8144
        || place.is_null();
    let is_other = (name, bytes, &operations[..]) != (c"MIDDLING", 100, &[c"one", c"two"]);
    // SAFETY: the pointers are good or null, and the array has that count.
    let status = unsafe {
        ringtrace_kind_register(name.as_ptr(), pointers.as_ptr(), pointers.len(), bytes, place)
    };
    let faults = [
        (is_invalid, RINGTRACE_ERROR_INVALID_ARGUMENT),
        (is_other, RINGTRACE_ERROR_ALREADY_CONFIGURED),
    ];
    assert_eq!(if expect(status, &faults) { OWN_KINDS[0].0 } else { 0 }, kind);
}

/// Only the field that `LONGEST` has already is accepted.
pub(crate) fn register_fields(_: &mut Model, choices: &mut Choices<'_>) {
    let name = choices.pick(&[Some(c"it"), Some(c"other"), Some(c""), None]);
    let holds = choices.pick(&[RINGTRACE_FIELD_UNSIGNED, RINGTRACE_FIELD_FLOAT, 0, 99]);
    let offset = choices.pick(&[0, 8140, 8141, usize::MAX]);
    let bytes = choices.pick(&[4, 8, 0, 3, usize::MAX]);
    let count = choices.pick(&[1, 0, 2, 65]);
    let pointer = name.map_or(ptr::null(), CStr::as_ptr);
    let fields = Vec::from_iter((0..count).map(|_| ringtrace_field_t {
        name: pointer,
        holds,
        offset,
        bytes,
    }));
    let is_bad = name.is_none_or(CStr::is_empty)
        || matches!(holds, 0 | 99)
        || !matches!(bytes, 4 | 8)
        || offset.saturating_add(bytes) > 8144;
    let is_other =
        (count, name, holds, offset, bytes) != (1, Some(c"it"), RINGTRACE_FIELD_UNSIGNED, 0, 4);
    let is_invalid = count > 1 || (count == 1 && is_bad);
    let faults = [
        (is_invalid, RINGTRACE_ERROR_INVALID_ARGUMENT),
        (is_other && !is_invalid, RINGTRACE_ERROR_ALREADY_CONFIGURED),
    ];
    let (status, kind) = register(c"LONGEST", 8144, &fields);
    assert_eq!(if expect(status, &faults) { OWN_KINDS[2].0 } else { 0 }, kind);
}

pub(crate) fn catalog(_: &mut Model, choices: &mut Choices<'_>) {
    let kind = arguments::kind(choices);
    let operation = arguments::operation(choices);
    let index = choices.pick(&[0, 1, 2, 1 << 20, usize::MAX]);
    let size = choices.pick(&SizedStruct::SIZES);
    let result = || SizedStruct::new(size, &[]);
    let info = ringtrace::catalog().kind(Kind(kind));
    let function = info.and_then(|info| info.operations.get(usize::from(operation)));
    let is_unknown = (info.is_none(), RINGTRACE_ERROR_KIND_NOT_FOUND);
    let is_past = |count: usize| (index >= count, RINGTRACE_ERROR_INVALID_ARGUMENT);
    let mut field = ringtrace_field_t { name: ptr::null(), holds: 0, offset: 0, bytes: 0 };
    // SAFETY: the pointers are good, and each struct has the size that it says.
    unsafe {
        let faults = [is_past(ringtrace_definition_count()), SizedStruct::fault(size)];
        expect(ringtrace_definition_get(index, result().pointer()), &faults);

        let faults = [is_unknown, is_past(info.map_or(0, |info| info.fields.len()))];
        if expect(ringtrace_kind_field(kind, index, &mut field), &faults) {
            assert_eq!(CStr::from_ptr(field.name).to_str(), Ok(&*info.unwrap().fields[index].name));
        }

        let faults = [
            is_unknown,
            (function.is_none(), RINGTRACE_ERROR_OPERATION_NOT_FOUND),
            is_past(function.map_or(0, |function| function.argument_types.len())),
            SizedStruct::fault(size),
        ];
        expect(ringtrace_operation_argument(kind, operation, index, result().pointer()), &faults);
    }
}

/// Null pointers that no other call tries. Handlers and profiles would outlast the input, so those
/// functions get nothing else.
pub(crate) fn nulls(_: &mut Model, _: &mut Choices<'_>) {
    let mut buffer = ringtrace_buffer_t { handle: 0 };
    let mut profile = ringtrace_profile_t { handle: 0 };
    let data = ptr::null_mut();
    // SAFETY: the pointers are good or null.
    let statuses = unsafe {
        [
            ringtrace_at_exit(None, data),
            ringtrace_on_fork_child(None, data),
            ringtrace_spawn_untraced(c"name".as_ptr(), None, data),
            ringtrace_buffer_create_in_folder(
                ptr::null(),
                ptr::null(),
                Some(consume),
                data,
                &mut buffer,
            ),
            ringtrace_definition_get(0, ptr::null_mut()),
            ringtrace_kind_field(OWN_KINDS[2].0, 0, ptr::null_mut()),
            ringtrace_history_create(ptr::null_mut()),
            ringtrace_trace_read(c".".as_ptr(), None, data),
            ringtrace_stored_elf_acquire(ptr::null(), 1, &mut ptr::null()),
            ringtrace_profile_counters(ptr::null(), 1, ptr::null(), &mut profile),
            ringtrace_profile_thread_trace(ptr::null(), ptr::null_mut()),
        ]
    };
    assert_eq!(statuses, [RINGTRACE_ERROR_INVALID_ARGUMENT; 11]);
}

pub(crate) fn runtime_objects(_: &mut Model, choices: &mut Choices<'_>) {
    extern "C" fn visit(_: *const ringtrace_executable_t, _: *mut c_void) -> c_int {
        unreachable!("there is no executable without a runtime");
    }
    let mut result = SizedStruct::new(choices.pick(&SizedStruct::SIZES), &[]);
    let (handle, mut elf) = (u64::from(choices.any::<u32>()), ptr::null());
    // SAFETY: the pointers are good or null.
    let statuses = unsafe {
        ringtrace_elf_release(elf);
        [
            ringtrace_agent_info(handle as u32, result.pointer()),
            ringtrace_kernel_find(handle, result.pointer()),
            ringtrace_elf_acquire(handle, or_null(choices, &mut elf)),
            ringtrace_code_object_find(handle, Some(visit), ptr::null_mut()),
            ringtrace_executables_iterate(None, ptr::null_mut()),
            ringtrace_executables_add_callback(None, ptr::null_mut()),
            ringtrace_executables_remove_callback(None, ptr::null_mut()),
            ringtrace_profile_prepare(ringtrace_profile_t { handle }, handle as u32),
        ]
    };
    assert_eq!(statuses, [RINGTRACE_ERROR_INVALID_ARGUMENT; 8]);
    expect(ringtrace_profile_release(ringtrace_profile_t { handle }), &[]);
}
