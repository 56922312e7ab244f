//! Asking the dynamic loader about the program's libraries. Nothing here leaves a failure for the
//! program's next `dlerror`. All but [`mapped_file`] take a lock of the loader's.

use libc::{RTLD_LAZY, RTLD_NOLOAD, dl_phdr_info};
use ringtrace_aql::abi::Ptr;
use ringtrace_buffers::os::mappings;
use std::ffi::{CStr, CString, c_int};

/// A library's path and description. What that points to lasts only while it stays loaded.
pub(crate) type Found = (CString, dl_phdr_info);

/// The libraries whose file names begin with `prefix`, and that hold `address` if one is given.
pub(crate) fn find(prefix: &[u8], address: Option<usize>) -> Vec<Found> {
    type Search<'a> = (&'a [u8], Option<usize>, Vec<Found>);
    unsafe extern "C" fn visit(library: *mut dl_phdr_info, _: usize, search: Ptr) -> c_int {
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
        if file_name(path).starts_with(prefix) && address.is_none_or(holds) {
            found.push((path.into(), *library));
        }
        0
    }
    let mut search: Search = (prefix, address, Vec::new());
    // SAFETY: `visit` gets the search that it expects.
    unsafe { libc::dl_iterate_phdr(Some(visit), (&raw mut search).cast()) };
    search.2
}

pub(crate) fn file_name(path: &CStr) -> &[u8] {
    path.to_bytes().rsplit(|&byte| byte == b'/').next().unwrap_or_default()
}

/// Whether the library that holds `first` was loaded before the one that holds `second`, or is it.
pub(crate) fn is_no_later(first: usize, second: usize) -> bool {
    let all = find(b"", None);
    let position = |address| {
        let (_, holder) = find(b"", Some(address)).pop()?;
        all.iter().position(|(_, library)| library.dlpi_phdr == holder.dlpi_phdr)
    };
    position(first) <= position(second)
}

/// The path of the file that is mapped at `address`, as the kernel has it.
pub(crate) fn mapped_file(address: usize) -> Option<String> {
    mappings().ok()?.into_iter().find(|mapping| mapping.addresses.contains(&address))?.path
}

/// The path of the library or program that holds `address`.
pub(crate) fn holder_of(address: usize) -> Option<CString> {
    // SAFETY: `Dl_info` is plain data, and `dladdr` leaves a C string in it when it succeeds.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let found = libc::dladdr(std::ptr::without_provenance(address), &mut info) != 0;
        found.then(|| CStr::from_ptr(info.dli_fname).into())
    }
}

/// A handle of a library that is loaded already, which keeps it so until it is closed.
pub(crate) fn open(path: &CStr) -> Option<Ptr> {
    // SAFETY: the path is a C string, and `RTLD_NOLOAD` runs no constructor.
    quietly(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | RTLD_NOLOAD) })
}

/// Loads a library into the global scope, for good.
pub(crate) fn load(path: &CStr) -> Option<Ptr> {
    // SAFETY: the path is a C string. Its one caller loads what the program would have without us.
    quietly(unsafe { libc::dlopen(path.as_ptr(), RTLD_LAZY | libc::RTLD_GLOBAL) })
}

/// The global definition of `name` that ours hides.
pub(crate) fn next(name: &CStr) -> Option<Ptr> {
    // SAFETY: this handle is always good.
    unsafe { symbol(libc::RTLD_NEXT, name) }
}

/// `name` in a loaded library whose file name begins with `prefix`, in whatever scope. The library
/// stays loaded.
pub(crate) fn symbol_in(prefix: &[u8], name: &CStr) -> Option<Ptr> {
    // SAFETY: the handle is never closed.
    find(prefix, None).iter().find_map(|(path, _)| unsafe { symbol(open(path)?, name) })
}

/// Keeps the library that holds `address` from being unloaded.
pub(crate) fn keep_loaded(address: usize) {
    if let Some(path) = holder_of(address) {
        open(&path);
    }
}

/// # Safety
/// `library` is an open handle, `RTLD_NEXT` or `RTLD_DEFAULT`.
pub(crate) unsafe fn symbol(library: Ptr, name: &CStr) -> Option<Ptr> {
    // SAFETY: the handle is open or a pseudo-handle, and the name is a C string.
    quietly(unsafe { libc::dlsym(library, name.as_ptr()) })
}

fn quietly(result: Ptr) -> Option<Ptr> {
    if result.is_null() {
        // SAFETY: the call takes nothing, and its text is not used.
        unsafe { libc::dlerror() };
        return None;
    }
    Some(result)
}
