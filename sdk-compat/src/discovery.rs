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
        let search = |path: &CString| open_client(path, libc::RTLD_NOLOAD).ok();
        candidates.extend(loaded_libraries().iter().filter_map(search));
    }
    let mut seen = std::collections::HashSet::new();
    candidates.retain(|&candidate| seen.insert(candidate as usize));
    candidates
}

fn load(path: &CStr) -> Option<Configure> {
    let warn = |cause: &String| {
        let path = path.to_string_lossy();
        ringtrace::warn(&format!(
            "the tool {path} is left out: {cause}. Check ROCP_TOOL_LIBRARIES"
        ));
    };
    open_client(path, libc::RTLD_LOCAL).inspect_err(warn).ok()
}

/// A client stays open, since it is called until the process ends. Any other library is closed
/// again, so that the program can still unload it.
fn open_client(path: &CStr, flags: c_int) -> Result<Configure, String> {
    // SAFETY: the path is a C string, and names a library that the user asked for or has loaded.
    let handle = unsafe { libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | flags) };
    if handle.is_null() {
        return Err(take_error());
    }
    client_in(handle).ok_or_else(|| {
        // SAFETY: the handle is ours, and nothing has been taken from it.
        unsafe { libc::dlclose(handle) };
        "it defines no rocprofiler_configure".into()
    })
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
