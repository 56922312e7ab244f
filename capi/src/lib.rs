//! `libringtrace.so`, the library that the `ringtrace` command preloads.

mod recorder;

ringtrace::tool!(recorder::start);
