//! The calls about the process: its clocks, threads, warnings and runtimes.

use crate::arguments::SizedStruct;
use crate::c_api::clock::*;
use crate::c_api::process::*;
use crate::c_api::status::ringtrace_status_t::*;
use crate::model::{Model, expect};
use ringtrace_fuzz::Choices;
use std::ffi::{CStr, c_char, c_void};
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{Sender, channel};

/// A name, and whether it must be refused. There are few, since the catalog keeps every warning.
fn name(choices: &mut Choices<'_>) -> (*const c_char, bool) {
    let name = choices.pick(&[Some(c"HSA"), Some(c"longer than a thread's"), Some(c"\xff"), None]);
    (name.map_or(ptr::null(), CStr::as_ptr), name.is_none_or(|name| name.to_str().is_err()))
}

pub(crate) fn warn(model: &mut Model, choices: &mut Choices<'_>) {
    let (message, is_bad) = name(choices);
    let watching =
        || model.contexts.iter().filter_map(|it| Some((it, it.on_definitions.as_ref()?)));
    for (_, listener) in watching() {
        listener.0.store(0, Relaxed);
    }
    // SAFETY: the message is null or a C string.
    if expect(unsafe { ringtrace_warn(message) }, &[(is_bad, RINGTRACE_ERROR_INVALID_ARGUMENT)]) {
        for (context, listener) in watching() {
            assert_eq!(listener.0.load(Relaxed) != 0, context.since.is_some());
        }
    }
}

pub(crate) fn spawn(_: &mut Model, choices: &mut Choices<'_>) {
    unsafe extern "C" fn answer(sender: *mut c_void) {
        // SAFETY: it is the box below, which is ours once the thread has started.
        unsafe { Box::from_raw(sender.cast::<Sender<()>>()) }.send(()).unwrap();
    }
    let (name, is_bad) = name(choices);
    let (sender, answers) = channel::<()>();
    let sender = Box::into_raw(Box::new(sender));
    // SAFETY: the name is null or a C string, and `answer` takes this box.
    let status = unsafe { ringtrace_spawn_untraced(name, Some(answer), sender.cast()) };
    if expect(status, &[(is_bad, RINGTRACE_ERROR_INVALID_ARGUMENT)]) {
        answers.recv().unwrap();
    } else {
        // SAFETY: no thread has taken the box.
        drop(unsafe { Box::from_raw(sender) });
    }
}

pub(crate) fn state(_: &mut Model, choices: &mut Choices<'_>) {
    expect(ringtrace_hook_runtime(), &[]);
    // SAFETY: the name is null or a C string.
    assert!(!unsafe { ringtrace_runtime_is_hooked(name(choices).0) });
    assert_eq!(ringtrace_unrecorded(), 0);

    let size = choices.pick(&SizedStruct::SIZES);
    let mut sample = SizedStruct::new(size, &[]);
    let before_ns = ringtrace_now_ns();
    // SAFETY: the struct has the size that it says.
    let status = unsafe { ringtrace_clock_sample(sample.pointer()) };
    if expect(status, &[SizedStruct::fault(size)]) && size >= 24 {
        assert!((before_ns..=ringtrace_now_ns()).contains(&sample.field(1)));
    }
}
