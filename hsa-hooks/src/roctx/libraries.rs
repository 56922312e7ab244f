//! Finding the ROCTx libraries that the program has loaded. We never load one.

use libc::{RTLD_LAZY, RTLD_NODELETE, RTLD_NOLOAD};
use ringtrace_aql::abi::Ptr;
use std::ffi::{CStr, CString, c_int};

/// How their files' names begin. Python wheels carry copies with other endings.
pub(super) const OLDER: &[u8] = b"libroctx64";
const NEWER: &[u8] = b"librocprofiler-sdk-roctx";

/// The paths of the loaded libraries whose names begin so, and that hold `address` if one is given.
pub(super) fn find(prefix: &[u8], address: Option<usize>) -> Vec<CString> {
    type Search<'a> = (&'a [u8], Option<usize>, Vec<CString>);
    unsafe extern "C" fn visit(library: *mut libc::dl_phdr_info, _: usize, search: Ptr) -> c_int {
        // SAFETY: the loader lends a library's name and headers, and `search` is the one below.
        let (library, path, segments, (prefix, address, found)) = unsafe {
            let library = &*library;
            if library.dlpi_name.is_null() || library.dlpi_phdr.is_null() {
                return 0;
            }
            let segments = std::slice::from_raw_parts(library.dlpi_phdr, library.dlpi_phnum.into());
            (library, CStr::from_ptr(library.dlpi_name), segments, &mut *search.cast::<Search>())
        };
        let holds = |address: usize| {
            let offset = (address as u64).wrapping_sub(library.dlpi_addr);
            segments.iter().any(|segment| offset.wrapping_sub(segment.p_vaddr) < segment.p_memsz)
        };
        let name = path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default();
        if name.starts_with(prefix) && address.is_none_or(holds) {
            found.push(path.into());
        }
        0
    }
    let mut search: Search = (prefix, address, Vec::new());
    // SAFETY: `visit` keeps nothing that it is lent.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.2
}

/// A symbol of a loaded library, or null.
pub(super) fn symbol(path: &CStr, name: &CStr) -> Ptr {
    // SAFETY: both are C strings, and `RTLD_NOLOAD` loads nothing.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD);
        let mut address = std::ptr::null_mut();
        if !library.is_null() {
            address = libc::dlsym(library, name.as_ptr());
            libc::dlclose(library);
        }
        // Our failure is not for the program to find.
        libc::dlerror();
        address
    }
}

/// The definition of `name` that ours hides, or 0. It stays loaded.
pub(super) fn next(name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    let global = unsafe { libc::dlsym(libc::RTLD_NEXT, name.as_ptr()) };
    // A Python module's library is not in the global scope.
    let local = [NEWER, OLDER].into_iter().flat_map(|prefix| find(prefix, None));
    let mut all = [global].into_iter().chain(local.map(|path| symbol(&path, name)));
    let address = all.find(|address| !address.is_null()).unwrap_or_default();
    keep_loaded(address);
    address.expose_provenance()
}

/// Keeps the library that holds `address` from being unloaded.
pub(super) fn keep_loaded(address: Ptr) {
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves a C string in it when it succeeds.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        if libc::dladdr(address, &mut info) != 0 {
            libc::dlopen(info.dli_fname, RTLD_LAZY | RTLD_NOLOAD | RTLD_NODELETE);
        }
        libc::dlerror();
    }
}
