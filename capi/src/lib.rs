//! `libringtrace.so`: the C API, and the recorder that the `ringtrace` command preloads.

pub mod c_api;
mod python;

ringtrace::preloaded_library!();
ringtrace::tool!(@rank ringtrace::tool::RECORDER_RANK, ringtrace_recorder::start);
