//! Finding the functions of the ROCTx libraries that the program has loaded.

use crate::linker;
use ringtrace_aql::abi::Ptr;
use std::ffi::CStr;

/// How their files' names begin. Python wheels carry copies with other endings.
pub(super) const OLDER: &[u8] = b"libroctx64";
const NEWER: &[u8] = b"librocprofiler-sdk-roctx";

/// Whether `address` is in one of them.
pub(super) fn is_roctx(address: usize) -> bool {
    [OLDER, NEWER].iter().any(|prefix| !linker::find(prefix, Some(address)).is_empty())
}

/// A symbol of a loaded library, which this does not keep loaded.
pub(super) fn symbol(path: &CStr, name: &CStr) -> Option<Ptr> {
    let library = linker::open(path)?;
    // SAFETY: the handle is ours, and is not used after it is closed.
    unsafe {
        let address = linker::symbol(library, name);
        libc::dlclose(library);
        address
    }
}

/// The definition of `name` that ours hides, or 0. It stays loaded.
pub(super) fn next(name: &CStr) -> usize {
    // A Python module's library is not in the global scope.
    let mut local = [NEWER, OLDER].into_iter().flat_map(|prefix| linker::find(prefix, None));
    let found = linker::next(name).or_else(|| local.find_map(|(path, _)| symbol(&path, name)));
    let address = found.map_or(0, Ptr::expose_provenance);
    linker::keep_loaded(address);
    address
}
