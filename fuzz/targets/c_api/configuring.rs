//! The calls on contexts and buffers.

use crate::arguments::{self, SizedStruct, or_null, pointer_and_count};
use crate::c_api::buffer::*;
use crate::c_api::call::{ringtrace_context_on_call, ringtrace_context_remove_callback};
use crate::c_api::context::*;
use crate::c_api::status::ringtrace_status_t::{self as Status, *};
use crate::callbacks::{Consumer, Listener, consume, data, listen};
use crate::model::{Buffer, Context, Model, Rule, expect, operation_count};
use ringtrace::Kind;
use ringtrace_fuzz::{Choices, Scratch};
use std::ffi::CString;
use std::os::unix::ffi::OsStrExt;
use std::sync::atomic::Ordering::Relaxed;

impl Context {
    /// All that may be wrong with adding `new` to these of its `rules`.
    fn faults<T>(&self, rules: &[Rule<T>], new: &Rule<T>) -> Vec<(bool, Status)> {
        let (count, chosen) = (operation_count(new.kind), new.operations.as_deref());
        let is_unknown = |operation: &u16| count.is_some_and(|count| *operation >= count);
        vec![
            self.is_missing(),
            self.is_locked(),
            (count.is_none(), RINGTRACE_ERROR_KIND_NOT_FOUND),
            (chosen.is_some_and(<[u16]>::is_empty), RINGTRACE_ERROR_INVALID_ARGUMENT),
            (
                chosen.unwrap_or_default().iter().any(is_unknown),
                RINGTRACE_ERROR_OPERATION_NOT_FOUND,
            ),
            (rules.iter().any(|old| old.kind == new.kind), RINGTRACE_ERROR_ALREADY_CONFIGURED),
        ]
    }

    fn destroy(&mut self) {
        expect(ringtrace_context_destroy(self.id()), &[self.is_missing()]);
        *self = Self { handle: self.handle, ..Self::default() };
    }
}

impl Buffer {
    fn assert_all_arrived(&self) {
        let consumer = self.consumer.as_ref().unwrap();
        let (delivered, dropped) =
            (consumer.delivered.load(Relaxed), consumer.dropped.load(Relaxed));
        let extra = (delivered + dropped).checked_sub(self.written).expect("a record was lost");
        assert!(extra <= self.optional, "{extra} records too many");
        assert!(self.may_drop || dropped == 0);
    }
}

pub(crate) fn create_context(model: &mut Model, choices: &mut Choices<'_>) {
    let mut made = ringtrace_context_t { handle: 0 };
    let place = or_null(choices, &mut made);
    // SAFETY: the pointer is good or null.
    let status = unsafe { ringtrace_context_create(place) };
    if expect(status, &[(place.is_null(), RINGTRACE_ERROR_INVALID_ARGUMENT)]) {
        assert!(model.contexts.iter().all(|old| old.handle != made.handle));
        model.contexts.push(Context { handle: made.handle, exists: true, ..Context::default() });
    }
}

pub(crate) fn create_buffer(model: &mut Model, choices: &mut Choices<'_>) {
    add_buffer(model, choices, None);
}

pub(crate) fn create_buffer_in_folder(model: &mut Model, choices: &mut Choices<'_>) {
    let parent = model.scratch.get_or_insert_with(Scratch::create).path();
    let folder = parent.join(model.buffers.len().to_string());
    std::fs::create_dir_all(&folder).unwrap();
    add_buffer(model, choices, Some(CString::new(folder.as_os_str().as_bytes()).unwrap()));
}

fn add_buffer(model: &mut Model, choices: &mut Choices<'_>, folder: Option<CString>) {
    let (size, sizes) = (choices.pick(&SizedStruct::SIZES), choices.any::<u8>());
    let bytes = |choice: u8| {
        [8192, 0, 1, 63, 10_000, 65_536, (1 << 30) + 1, u64::MAX][usize::from(choice % 8)]
    };
    let fields = [
        bytes(sizes),
        bytes(sizes / 8 + 1),
        choices.pick(&[0, 1, 999_999, 1_000_000, u64::MAX - 1, RINGTRACE_FOREVER]),
        choices.pick(&[RINGTRACE_FOREVER, 0, 1, u64::MAX - 1]),
        choices.pick(&[0, 1, 2, 1 << 32, 1 << 32 | 1]),
        // A field of a later release.
        u64::from(sizes >= 192),
    ];
    let mut options = SizedStruct::new(size, &fields);
    let [ring, watermark, interval, patience, modes, later] =
        std::array::from_fn(|at| options.field(at));
    let consumer =
        Box::new(Consumer { view_bytes: choices.pick(&SizedStruct::SIZES), ..Consumer::default() });
    let mut made = ringtrace_buffer_t { handle: 0 };
    let place = or_null(choices, &mut made);
    let is_invalid = !SizedStruct::is_allowed(size)
        || ring > 1 << 30
        || watermark > if ring == 0 { 1 << 20 } else { ring }
        || (1..1_000_000).contains(&interval)
        || modes as u32 > RINGTRACE_DISCARD
        || later != 0
        || place.is_null();
    let data = data(&*consumer);
    let options = options.pointer();
    // SAFETY: the pointers are good or null, the consumer lasts as long as the buffer, and nothing
    // else uses the folder.
    let status = unsafe {
        match &folder {
            Some(folder) => ringtrace_buffer_create_in_folder(
                folder.as_ptr(),
                options,
                Some(consume),
                data,
                place,
            ),
            None => ringtrace_buffer_create(options, Some(consume), data, place),
        }
    };
    if expect(status, &[(is_invalid, RINGTRACE_ERROR_INVALID_ARGUMENT)]) {
        consumer.handle.store(made.handle, Relaxed);
        let may_drop = modes as u32 == RINGTRACE_DISCARD || patience < u64::MAX - 1;
        model.buffers.push(Buffer {
            handle: made.handle,
            consumer: Some(consumer),
            written: 0,
            optional: 0,
            may_drop,
        });
    }
}

pub(crate) fn set_interval(model: &mut Model, choices: &mut Choices<'_>) {
    let buffer = &model.buffers[model.any_buffer(choices)];
    let interval = choices.pick(&[1_000_000, 0, 999_999, u64::MAX - 1, RINGTRACE_FOREVER]);
    let is_too_short = (interval < 1_000_000, RINGTRACE_ERROR_INVALID_ARGUMENT);
    expect(
        ringtrace_buffer_set_interval(buffer.id(), interval),
        &[buffer.is_missing(), is_too_short],
    );
}

pub(crate) fn route(model: &mut Model, choices: &mut Choices<'_>) {
    let (context, kind, to) =
        (model.any_context(choices), arguments::kind(choices), model.any_buffer(choices));
    let (context, buffer) = (&mut model.contexts[context], &model.buffers[to]);
    let new = Rule { kind, operations: arguments::selection(choices), to };
    let (operations, count) = pointer_and_count(&new.operations);
    // SAFETY: the array has that count.
    let status =
        unsafe { ringtrace_context_route(context.id(), kind, operations, count, buffer.id()) };
    if expect(status, &[context.faults(&context.routes, &new), vec![buffer.is_missing()]].concat())
    {
        context.routes.push(new);
        if kind == Kind::THREAD_NAME.0 {
            // Each flush and stop records the name of every thread that has written.
            model.buffers[to].optional += 1 << 32;
        }
    }
}

pub(crate) fn add_callback(model: &mut Model, choices: &mut Choices<'_>) {
    let (context, kind) = (model.any_context(choices), arguments::kind(choices));
    let context = &mut model.contexts[context];
    let new =
        Rule { kind, operations: arguments::selection(choices), to: Box::<Listener>::default() };
    let (operations, count) = pointer_and_count(&new.operations);
    let callback = (choices.any::<u8>() != 255).then_some(listen as _);
    // SAFETY: the array has that count, and the listener lasts until its callback is removed.
    let status = unsafe {
        ringtrace_context_on_call(context.id(), kind, operations, count, callback, data(&*new.to))
    };
    let is_invalid = (callback.is_none() || !Kind(kind).is_api(), RINGTRACE_ERROR_INVALID_ARGUMENT);
    if expect(status, &[context.faults(&context.callbacks, &new), vec![is_invalid]].concat()) {
        context.callbacks.push(new);
    }
}

pub(crate) fn remove_callback(model: &mut Model, choices: &mut Choices<'_>) {
    let (context, kind) = (model.any_context(choices), arguments::kind(choices));
    let context = &mut model.contexts[context];
    let is_unknown = (operation_count(kind).is_none(), RINGTRACE_ERROR_KIND_NOT_FOUND);
    expect(
        ringtrace_context_remove_callback(context.id(), kind),
        &[context.is_missing(), is_unknown],
    );
    context.callbacks.retain(|callback| callback.kind != kind);
    if kind == Kind::KERNEL_DISPATCH.0 {
        context.on_dispatch = None;
    }
}

pub(crate) fn start(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let context = &mut model.contexts[context];
    if expect(ringtrace_context_start(context.id()), &[context.is_missing()]) {
        model.starts += 1;
        context.since.get_or_insert(model.starts);
    }
}

pub(crate) fn stop(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    let (context, mut was_running) = (&mut model.contexts[context], false);
    // SAFETY: the pointer is good.
    let status = unsafe { ringtrace_context_is_running(context.id(), &mut was_running) };
    expect(status, &[context.is_missing()]);
    assert_eq!(was_running, context.since.take().is_some());
    expect(ringtrace_context_stop(context.id()), &[context.is_missing()]);
}

pub(crate) fn flush_buffer(model: &mut Model, choices: &mut Choices<'_>) {
    let buffer = &model.buffers[model.any_buffer(choices)];
    let timeout = choices.pick(&[RINGTRACE_FOREVER, u64::MAX - 1, 0, 1]);
    let status = ringtrace_buffer_flush(buffer.id(), timeout);
    if (timeout <= 1 && status == RINGTRACE_ERROR_TIMED_OUT)
        || !expect(status, &[buffer.is_missing()])
    {
        return;
    }
    buffer.assert_all_arrived();
    let size = choices.pick(&SizedStruct::SIZES);
    let mut stats = SizedStruct::new(size, &[]);
    // SAFETY: the struct has the size that it says.
    let status = unsafe { ringtrace_buffer_stats(buffer.id(), stats.pointer()) };
    if expect(status, &[SizedStruct::fault(size)]) && size > 8 {
        assert_eq!(stats.field(0), buffer.consumer.as_ref().unwrap().dropped.load(Relaxed));
    }
}

pub(crate) fn flush_context(model: &mut Model, choices: &mut Choices<'_>) {
    let context = &model.contexts[model.any_context(choices)];
    expect(ringtrace_context_flush(context.id(), RINGTRACE_FOREVER), &[context.is_missing()]);
    context.routes.iter().for_each(|route| model.buffers[route.to].assert_all_arrived());
}

pub(crate) fn destroy_context(model: &mut Model, choices: &mut Choices<'_>) {
    let context = model.any_context(choices);
    model.contexts[context].destroy();
}

pub(crate) fn destroy_buffer(model: &mut Model, choices: &mut Choices<'_>) {
    destroy_buffer_at(model, model.any_buffer(choices));
}

fn destroy_buffer_at(model: &mut Model, place: usize) {
    let buffer = &mut model.buffers[place];
    let uses_it = |context: &Context| {
        context.custom_buffer == Some(place) || context.routes.iter().any(|route| route.to == place)
    };
    let is_in_use = model.contexts.iter().any(|it| it.since.is_some() && uses_it(it));
    let faults = [buffer.is_missing(), (is_in_use, RINGTRACE_ERROR_CONFIGURATION_LOCKED)];
    if expect(ringtrace_buffer_destroy(buffer.id()), &faults) {
        buffer.assert_all_arrived();
        buffer.consumer = None;
        for context in &mut model.contexts {
            context.routes.retain(|route| route.to != place);
            context.custom_buffer.take_if(|to| *to == place);
            context.route_own_kinds();
        }
    }
}

pub(crate) fn destroy_all(model: &mut Model) {
    model.contexts.iter_mut().for_each(Context::destroy);
    (0..model.buffers.len()).for_each(|place| destroy_buffer_at(model, place));
}
