//! Finding the clients: every `rocprofiler_configure` that the process has or is told to load.

use crate::abi::{ClientId, ConfigureResult};
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;

pub(crate) type Configure =
    unsafe extern "C-unwind" fn(u32, *const c_char, u32, *mut ClientId) -> *const ConfigureResult;

/// The clients, each once, in the order of their priority.
pub(crate) fn find_clients(forced: Option<Configure>) -> Vec<Configure> {
    let mut candidates = Vec::from_iter(forced);
    let listed = std::env::var_os("ROCP_TOOL_LIBRARIES").unwrap_or_default();
    let paths = listed.as_bytes().split(|&byte| byte == b':').filter(|path| !path.is_empty());
    candidates.extend(paths.filter_map(|path| load(&CString::new(path).ok()?)));
    // Opening a library may run its constructors early, so that waits for a sign of a client.
    if let Some(first) = client_in(libc::RTLD_DEFAULT) {
        candidates.push(first);
        let open = |path: &CString| open(path, libc::RTLD_NOLOAD).ok();
        candidates.extend(loaded_libraries().iter().filter_map(open).filter_map(client_in));
    }
    let mut seen = std::collections::HashSet::new();
    candidates.retain(|&candidate| seen.insert(candidate as usize));
    candidates
}

fn load(path: &CStr) -> Option<Configure> {
    let lacks_it = || "it defines no rocprofiler_configure".to_owned();
    let found = open(path, libc::RTLD_LOCAL).and_then(|it| client_in(it).ok_or_else(lacks_it));
    let warn = |cause: &String| {
        let path = path.to_string_lossy();
        ringtrace::warn(&format!(
            "the tool {path} is left out: {cause}. Check ROCP_TOOL_LIBRARIES"
        ));
    };
    found.inspect_err(warn).ok()
}

/// The handle is never closed, since a client is called until the process ends.
fn open(path: &CStr, flags: c_int) -> Result<*mut c_void, String> {
    // SAFETY: the path is a C string, and names a library that the user asked for or has loaded.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) };
    if handle.is_null() { Err(take_error()) } else { Ok(handle) }
}

/// Also keeps the program from finding our failure.
fn take_error() -> String {
    // SAFETY: the result is null, or a C string that lasts until the thread's next such call.
    unsafe { libc::dlerror().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into()) }
        .unwrap_or_default()
}

fn client_in(handle: *mut c_void) -> Option<Configure> {
    // SAFETY: the handle is open, and any function of this name has this signature.
    let found = unsafe {
        let address = libc::dlsym(handle, c"rocprofiler_configure".as_ptr());
        std::mem::transmute::<*mut c_void, Option<Configure>>(address)
    };
    take_error();
    found
}

fn loaded_libraries() -> Vec<CString> {
    unsafe extern "C" fn note(
        info: *mut libc::dl_phdr_info,
        _: usize,
        paths: *mut c_void,
    ) -> c_int {
        // SAFETY: the loader describes a loaded object, and `paths` is the vector below.
        unsafe { (*paths.cast::<Vec<CString>>()).push(CStr::from_ptr((*info).dlpi_name).into()) };
        0
    }
    let mut paths: Vec<CString> = Vec::new();
    // SAFETY: the callback has the signature that is expected.
    unsafe { libc::dl_iterate_phdr(Some(note), (&raw mut paths).cast()) };
    paths.retain(|path| !path.is_empty());
    paths
}
