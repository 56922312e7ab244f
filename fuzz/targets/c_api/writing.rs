//! The calls that make records.

use crate::arguments::{self, SizedStruct, or_null};
use crate::c_api::custom::*;
use crate::c_api::status::ringtrace_status_t::{self as Status, *};
use crate::callbacks::FILLING;
use crate::model::{Model, OWN_KINDS, Span, expect, has_text, operation_count};
use ringtrace::Kind;
use ringtrace::operations::{external, marker};
use ringtrace::tool::roctx::exports::{roctxMarkA, roctxRangePop, roctxRangePushA};
use ringtrace_fuzz::Choices;
use std::sync::atomic::Ordering::Relaxed;

/// All that may be wrong with beginning such a record.
fn faults(kind: u16, operation: u16) -> Vec<(bool, Status)> {
    let count = operation_count(kind);
    vec![
        (count.is_none(), RINGTRACE_ERROR_KIND_NOT_FOUND),
        (!Kind(kind).is_custom(), RINGTRACE_ERROR_INVALID_ARGUMENT),
        (count.is_some_and(|count| operation >= count), RINGTRACE_ERROR_OPERATION_NOT_FOUND),
    ]
}

/// A payload for `kind`, and whether its size is wrong.
fn payload(kind: u16, choices: &mut Choices<'_>) -> (Vec<u8>, (bool, Status)) {
    let right = OWN_KINDS.iter().find(|own| own.0 == kind).map_or(0, |own| own.1);
    let bytes = choices.pick(&[right, right, right, right + 1, right.saturating_sub(1)]);
    (vec![FILLING; bytes], (bytes != right, RINGTRACE_ERROR_INVALID_ARGUMENT))
}

/// A `ringtrace_details_t`, with the text that it points to.
struct Details {
    raw: SizedStruct,
    _text: Vec<u8>,
    is_invalid: (bool, Status),
}

fn details(kind: u16, choices: &mut Choices<'_>) -> Details {
    let size = choices.pick(&SizedStruct::SIZES);
    let text = vec![FILLING; choices.pick(&[0, 5, 300, 8144, 8145])];
    let (start, end) = choices.pick(&[(0, 0), (1, 2), (0, 1), (2, 1), (1, u64::MAX)]);
    let address = text.as_ptr().expose_provenance() as u64;
    let raw = SizedStruct::new(size, &[address, text.len() as u64, start, end]);
    let [_, bytes, start, end] = std::array::from_fn(|at| raw.field(at));
    let is_invalid = !SizedStruct::is_allowed(size)
        || bytes > if has_text(kind) { 8144 } else { 0 }
        || ![(0, 0), (1, 2)].contains(&(start, end));
    Details { raw, _text: text, is_invalid: (is_invalid, RINGTRACE_ERROR_INVALID_ARGUMENT) }
}

pub(crate) fn write_with(model: &mut Model, choices: &mut Choices<'_>) {
    let kind = arguments::kind(choices);
    let operation = arguments::operation(choices);
    let (payload, is_misfit) = payload(kind, choices);
    let mut details = details(kind, choices);
    // SAFETY: the payload has that length, and the details have the size that they say.
    let status = unsafe {
        ringtrace_write_with(
            kind,
            operation,
            payload.as_ptr().cast(),
            payload.len(),
            details.raw.pointer(),
        )
    };
    if expect(status, &[faults(kind, operation), vec![is_misfit, details.is_invalid]].concat()) {
        model.note_record(kind, operation, model.starts);
    }
}

pub(crate) fn write(model: &mut Model, choices: &mut Choices<'_>) {
    let (kind, operation) = (arguments::kind(choices), arguments::operation(choices));
    let (payload, is_misfit) = payload(kind, choices);
    let faults = [faults(kind, operation), vec![is_misfit]].concat();
    // Enough to fill the smallest ring.
    for _ in 0..choices.pick(&[1, 3, if payload.len() > 1000 { 5 } else { 50 }]) {
        // SAFETY: the payload has that length.
        let status =
            unsafe { ringtrace_write(kind, operation, payload.as_ptr().cast(), payload.len()) };
        if expect(status, &faults) {
            model.note_record(kind, operation, model.starts);
        }
    }
}

pub(crate) fn begin_span(model: &mut Model, choices: &mut Choices<'_>) {
    let (kind, operation) = (arguments::kind(choices), arguments::operation(choices));
    let mut raw = ringtrace_span_t { internal: [0; 8] };
    let place = or_null(choices, &mut raw);
    let is_null = (place.is_null(), RINGTRACE_ERROR_INVALID_ARGUMENT);
    // SAFETY: the pointer is good or null.
    let status = unsafe { ringtrace_span_begin(kind, operation, place) };
    let has_begun = expect(status, &[faults(kind, operation), vec![is_null]].concat());
    model.spans.push(Span { raw, kind, operation, began: has_begun.then_some(model.starts) });
}

pub(crate) fn end_span(model: &mut Model, choices: &mut Choices<'_>) {
    let place = choices.below(model.spans.len().max(1));
    let Some(span) = model.spans.get_mut(place) else { return };
    let (payload, is_misfit) = payload(span.kind, choices);
    let mut faults = vec![is_misfit, (span.began.is_none(), RINGTRACE_ERROR_INVALID_ARGUMENT)];
    let first = payload.as_ptr().cast();
    let status = if choices.below(2) == 0 {
        // SAFETY: the pointers are good, and the payload has that length.
        unsafe { ringtrace_span_end(&mut span.raw, first, payload.len()) }
    } else {
        let mut details = details(span.kind, choices);
        faults.push(details.is_invalid);
        // SAFETY: the payload has that length, and the details have the size that they say.
        unsafe {
            ringtrace_span_end_with(&mut span.raw, first, payload.len(), details.raw.pointer())
        }
    };
    if expect(status, &faults) {
        let Span { kind, operation, .. } = *span;
        let began = span.began.take().unwrap();
        model.note_span(kind, operation, began);
    }
}

pub(crate) fn push_external(model: &mut Model, choices: &mut Choices<'_>) {
    let id = choices.any();
    expect(ringtrace_external_push(id), &[]);
    model.externals.push(id);
    model.note_record(Kind::EXTERNAL_CORRELATION.0, external::PUSH, model.starts);
}

pub(crate) fn pop_external(model: &mut Model, choices: &mut Choices<'_>) {
    let (mut id, innermost) = (0, model.externals.pop());
    let place = or_null(choices, &mut id);
    // SAFETY: the pointer is good or null.
    let status = unsafe { ringtrace_external_pop(place) };
    if expect(status, &[(innermost.is_none(), RINGTRACE_ERROR_INVALID_ARGUMENT)]) {
        assert!(place.is_null() || Some(id) == innermost);
        model.note_record(Kind::EXTERNAL_CORRELATION.0, external::POP, model.starts);
    }
}

pub(crate) fn mark(model: &mut Model, choices: &mut Choices<'_>) {
    let operation = choices.pick(&[marker::MARK, marker::RANGE_PUSH, marker::RANGE_POP]);
    let length = choices.pick(&[5, 0, 1, 4096, 4097, 9000]);
    let mut message = [vec![choices.any::<u8>(); length], vec![0]].concat();
    let message = if choices.any::<u8>() == 255 {
        std::ptr::null()
    } else {
        message.as_mut_ptr().cast_const().cast()
    };
    // SAFETY: the message is null or ends in a NUL.
    unsafe {
        match operation {
            marker::MARK => roctxMarkA(|| {}, message),
            marker::RANGE_PUSH => {
                assert_eq!(roctxRangePushA(|| {}, message), model.ranges as i32);
                model.ranges += 1;
            }
            _ => {
                assert_eq!(roctxRangePop(|| {}), model.ranges as i32 - 1);
                model.ranges = model.ranges.saturating_sub(1);
            }
        }
    }
    model.note_record(Kind::MARKER_API.0, operation, model.starts);
    for context in &model.contexts {
        for callback in &context.callbacks {
            let is_due = context.since.is_some() && callback.covers(Kind::MARKER_API.0, operation);
            assert_eq!(callback.to.0.swap(0, Relaxed), 2 * u64::from(is_due));
        }
    }
}

/// Empties this thread's stacks, for the next input.
pub(crate) fn close_all(model: &mut Model) {
    while !model.externals.is_empty() {
        pop_external(model, &mut Choices(&[]));
    }
    while model.ranges != 0 {
        mark(model, &mut Choices(&[2]));
    }
}
