//! `libringtrace.so`: the C API, and the recorder that the `ringtrace` command preloads.

pub mod c_api;
mod recorder;

ringtrace::preloaded_library!();
ringtrace::tool!(recorder::start);
