//! Finding the profiler that rocprofiler-register would have called, had it not found us first.

use super::REGISTER;
use crate::linker;
use ringtrace_aql::abi::Ptr;
use std::env;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::Path;

const ENTRY: &CStr = c"rocprofiler_set_api_table";

/// How the file name of AMD's rocprofiler-sdk begins, and the name by which the register opens it.
const SDK: &[u8] = b"librocprofiler-sdk";
const SDK_FILE: &str = "librocprofiler-sdk.so";

/// The `rocprofiler_set_api_table` that is to get a table after us.
pub(super) fn profiler() -> Option<Ptr> {
    let ourselves = profiler as *const () as usize;
    let next = linker::next(ENTRY);
    // Another tool passes it on in its turn. And where we take the SDK's place, AMD's must not
    // start the same clients again.
    if next.is_some_and(|next| !is_sdk(next.addr())) || is_sdk(ourselves) {
        return next;
    }
    let mut named = variable("ROCPROFILER_REGISTER_LIBRARY");
    let loaded = named.as_deref().and_then(linker::open).and_then(entry_of);
    // If that names us, or a tool that has passed the table to us, the register calls whether or
    // not the SDK has a client. A table that came too soon would make the SDK settle without one.
    if loaded.is_some_and(|it| !is_sdk(it.addr()) && linker::is_no_later(it.addr(), ourselves)) {
        if !sdk_has_client() {
            return None;
        }
        named = None;
    }
    match named {
        _ if next.is_some() => next,
        Some(path) if !linker::file_name(&path).starts_with(SDK) => load(&path),
        Some(path) => linker::symbol_in(SDK, ENTRY).or_else(|| load(&path)),
        None => linker::symbol_in(SDK, ENTRY).or_else(load_default),
    }
}

fn is_sdk(address: usize) -> bool {
    !linker::find(SDK, Some(address)).is_empty()
}

/// The register's other reasons to call a profiler. `rocprofiler_force_configure` sets the first.
fn sdk_has_client() -> bool {
    variable("ROCPROFILER_REGISTER_FORCE_LOAD").is_some()
        || variable("ROCP_TOOL_LIBRARIES").is_some()
        // SAFETY: this handle is always good.
        || unsafe { linker::symbol(libc::RTLD_DEFAULT, c"rocprofiler_configure") }.is_some()
}

fn variable(name: &str) -> Option<CString> {
    CString::new(env::var_os(name)?.into_vec()).ok().filter(|value| !value.is_empty())
}

fn entry_of(library: Ptr) -> Option<Ptr> {
    // SAFETY: nobody closes our handles.
    unsafe { linker::symbol(library, ENTRY) }
}

fn load(path: &CStr) -> Option<Ptr> {
    linker::open(path).or_else(|| linker::load(path)).and_then(entry_of)
}

/// From the loader's path, or else from beside the register.
fn load_default() -> Option<Ptr> {
    let registers = linker::find(REGISTER, None);
    let beside = registers
        .iter()
        .map(|(path, _)| Path::new(OsStr::from_bytes(path.to_bytes())).with_file_name(SDK_FILE));
    let mut paths = [SDK_FILE.into()].into_iter().chain(beside);
    paths.find_map(|path| load(&CString::new(path.into_os_string().into_vec()).ok()?))
}
