//! Makes any sequence of C API calls, with null pointers, stale handles and structs of other
//! releases among the arguments. A model says what each must return, and what must be delivered.
//!
//! No runtime is loaded, so the records are markers, external ids and a tracer's own.

#![cfg_attr(fuzzing, no_main)]

#[allow(dead_code, unreachable_pub)]
#[path = "../../../capi/src/c_api/mod.rs"]
mod c_api;

mod arguments;
mod callbacks;
mod configuring;
mod model;
mod querying;
mod writing;

use model::Model;
use ringtrace_fuzz::Choices;

ringtrace_fuzz::target!(check, seeds);

const MAX_CALLS: usize = 100;

const CALLS: [fn(&mut Model, &mut Choices<'_>); 20] = [
    configuring::create_context,
    configuring::create_buffer,
    configuring::route,
    configuring::add_callback,
    configuring::start,
    writing::write,
    writing::mark,
    writing::push_external,
    writing::pop_external,
    writing::begin_span,
    configuring::stop,
    writing::end_span,
    configuring::flush_buffer,
    configuring::flush_context,
    configuring::remove_callback,
    configuring::destroy_context,
    configuring::destroy_buffer,
    querying::names,
    querying::register_kind,
    querying::runtime_objects,
];

fn check(input: &[u8]) {
    let (mut model, mut choices) = (Model::new(), Choices(input));
    for _ in 0..MAX_CALLS {
        if choices.0.is_empty() {
            break;
        }
        // Each call has eight bytes, so that a change to one leaves the others as they are.
        let mut own = Choices(choices.bytes(8));
        own.pick(&CALLS)(&mut model, &mut own);
    }
    writing::close_all(&mut model);
    configuring::destroy_all(&mut model);
}

/// Every call in turn. Zeros are sound arguments; the third byte of a route is its kind.
fn seeds() -> Vec<Vec<u8>> {
    let calls = |kind: u8| {
        let call =
            move |call: u8| [call, 0, if matches!(call, 2 | 3) { kind } else { 0 }, 0, 0, 0, 0, 0];
        (0..CALLS.len() as u8).flat_map(call).collect()
    };
    (0..6).map(calls).collect()
}
