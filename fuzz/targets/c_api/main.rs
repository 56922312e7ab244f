//! Makes any sequence of C API calls, with null pointers, stale handles and structs of other
//! releases among the arguments. A model says what each must return, and what must be delivered.
//!
//! No runtime is loaded, so the live records are markers, external ids, threads' names and a
//! tracer's own. The others come from a stored trace.

#![cfg_attr(fuzzing, no_main)]

#[allow(dead_code, unreachable_pub)]
#[path = "../../../capi/src/c_api/mod.rs"]
mod c_api;

mod arguments;
mod callbacks;
mod configuring;
mod model;
mod options;
mod process;
mod querying;
mod stored;
mod writing;

use model::Model;
use ringtrace_fuzz::Choices;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

ringtrace_fuzz::target!(check, seeds);

const MAX_CALLS: usize = 100;

const CALLS: [fn(&mut Model, &mut Choices<'_>); 34] = [
    configuring::create_context,
    configuring::create_buffer,
    configuring::route,
    configuring::add_callback,
    options::set_option,
    options::route_custom_kinds,
    options::add_callback,
    configuring::start,
    writing::write,
    writing::write_with,
    writing::mark,
    process::warn,
    writing::push_external,
    writing::pop_external,
    writing::begin_span,
    configuring::stop,
    writing::end_span,
    configuring::set_interval,
    configuring::flush_buffer,
    configuring::flush_context,
    configuring::remove_callback,
    options::remove_callback,
    configuring::destroy_context,
    configuring::destroy_buffer,
    querying::names,
    querying::register_kind,
    querying::register_fields,
    querying::catalog,
    querying::nulls,
    querying::runtime_objects,
    process::state,
    process::spawn,
    stored::read_trace,
    configuring::create_buffer_in_folder,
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

/// Every call in turn, twice. Zeros are sound arguments; the third byte of a route is its kind.
fn seeds() -> Vec<Vec<u8>> {
    let calls = |kind: u8| -> Vec<u8> {
        let call =
            move |call: u8| [call, 0, if matches!(call, 2 | 3) { kind } else { 0 }, 0, 0, 0, 0, 0];
        Vec::from_iter((0..CALLS.len() as u8).flat_map(call)).repeat(2)
    };
    let mut seeds: Vec<_> = (0..6).map(calls).collect();
    // The same with about a third of the arguments, and a few of the calls, changed to others.
    for number in 0..60u8 {
        let mut seed = calls(number % 6);
        for (at, byte) in seed.iter_mut().enumerate() {
            let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one((number, at));
            if (hash >> 8).is_multiple_of(if at.is_multiple_of(8) { 8 } else { 3 }) {
                *byte = hash as u8;
            }
        }
        seeds.push(seed);
    }
    seeds
}
