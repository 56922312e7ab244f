//! The calls that give a context an option, or one of the callbacks that belong to no kind.

use crate::c_api::catalog::*;
use crate::c_api::context::*;
use crate::c_api::profile_choice::{ringtrace_context_on_dispatch, ringtrace_profile_t};
use crate::c_api::record::ringtrace_record_t;
use crate::c_api::stack::ringtrace_context_capture_stacks;
use crate::c_api::status::ringtrace_status_t::*;
use crate::c_api::work::*;
use crate::callbacks::{Listener, count, data};
use crate::model::{Model, expect};
use ringtrace_fuzz::Choices;
use std::ffi::c_void;

extern "C" fn on_work(_: *mut ringtrace_work_t, _: *mut c_void) {
    unreachable!("there is no work without a runtime");
}

extern "C" fn choose(_: *const ringtrace_record_t, _: *mut c_void) -> ringtrace_profile_t {
    unreachable!("there is no kernel without a runtime");
}

pub(crate) fn set_option(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let context = &mut model.contexts[context];
    let option = choices.below(3);
    let status = match option {
        0 => ringtrace_context_keep_late_work(context.id()),
        1 => ringtrace_context_keep_running_at_exit(context.id()),
        _ => ringtrace_context_capture_stacks(context.id()),
    };
    if expect(status, &[context.is_missing(), context.is_locked()]) {
        context.keeps_late_work |= option == 0;
    }
}

pub(crate) fn route_custom_kinds(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let to = model.any_buffer(choices);
    let context = &mut model.contexts[context];
    let buffer = &model.buffers[to];
    let faults = [
        context.is_missing(),
        context.is_locked(),
        buffer.is_missing(),
        (context.custom_buffer.is_some(), RINGTRACE_ERROR_ALREADY_CONFIGURED),
    ];
    if expect(ringtrace_context_route_custom_kinds(context.id(), buffer.id()), &faults) {
        context.custom_buffer = Some(to);
        context.route_own_kinds();
    }
}

pub(crate) fn add_callback(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let context = &mut model.contexts[context];
    let id = context.id();
    let mut faults = vec![context.is_missing(), context.is_locked()];
    let which = choices.below(3);
    let is_given = choices.below(8) != 7;
    let listener = Box::<Listener>::default();
    let data = data(&*listener);
    // SAFETY: the listener lasts until its callback is removed.
    let (status, slot) = unsafe {
        match which {
            0 => (
                ringtrace_context_on_definitions(id, is_given.then_some(count), data),
                &mut context.on_definitions,
            ),
            1 => (
                ringtrace_context_on_work(id, is_given.then_some(on_work), data),
                &mut context.on_work,
            ),
            _ => (
                ringtrace_context_on_dispatch(id, is_given.then_some(choose), data),
                &mut context.on_dispatch,
            ),
        }
    };
    faults.push((!is_given, RINGTRACE_ERROR_INVALID_ARGUMENT));
    faults.push((slot.is_some(), RINGTRACE_ERROR_ALREADY_CONFIGURED));
    if expect(status, &faults) {
        *slot = Some(listener);
    }
}

pub(crate) fn remove_callback(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let context = &mut model.contexts[context];
    let faults = [context.is_missing()];
    if choices.below(2) == 0 {
        expect(ringtrace_context_remove_definitions_callback(context.id()), &faults);
        context.on_definitions = None;
    } else {
        expect(ringtrace_context_remove_work_callback(context.id()), &faults);
        context.on_work = None;
    }
}
