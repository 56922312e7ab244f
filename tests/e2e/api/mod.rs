//! The tracers' API from C and through the examples. `api/tests` has the rest of the Rust face.

mod examples;
mod link_flags;
mod linking;
mod plain_c;
mod prometheus;
mod runtime;
mod stored;

use std::path::{Path, PathBuf};

use ringtrace_tests::{Runtime, checkout, library};

pub(crate) fn libringtrace() -> PathBuf {
    library("ringtrace-capi")
}

/// What a compiler needs to build against the C API.
fn c_flags() -> Vec<String> {
    let library = libringtrace();
    let folder = library.parent().unwrap().display();
    let include = format!("-I{}", checkout().join("capi/include").display());
    vec![include, format!("-L{folder}"), format!("-Wl,-rpath,{folder}"), "-lringtrace".into()]
}

pub(crate) fn linked(runtime: &Runtime, source: impl AsRef<Path>, more: &[&str]) -> PathBuf {
    let flags = c_flags();
    let flags = flags.iter().map(String::as_str).chain(more.iter().copied());
    runtime.program_with(source, &flags.collect::<Vec<_>>())
}
