//! Finding and loading ROCm's libraries, as a program would.

use std::ffi::{CStr, CString, OsStr, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// A library that stays loaded.
pub(super) struct Library(NonNull<c_void>);

impl Library {
    /// The first of these files under `ROCM_PATH`, in the loader's path, or under `/opt/rocm`.
    /// The error is that of a file which is there and does not load, if there is one.
    pub(super) fn find(names: &[&str]) -> Result<Self, Option<String>> {
        let chosen = std::env::var_os("ROCM_PATH").filter(|prefix| !prefix.is_empty());
        let chosen = chosen.iter().flat_map(|prefix| {
            ["lib", "lib64", "lib/x86_64-linux-gnu"].map(|lib| Path::new(prefix).join(lib))
        });
        let mut refusal = None;
        for folder in chosen.chain([PathBuf::new(), "/opt/rocm/lib".into()]) {
            for path in names.iter().map(|name| folder.join(name)) {
                match Self::open(&path) {
                    Ok(library) => return Ok(library),
                    Err(why) if why.starts_with(&format!("{}: cannot open", path.display())) => {}
                    Err(why) => refusal = refusal.or(Some(why)),
                }
            }
            if refusal.is_some() {
                break;
            }
        }
        Err(refusal)
    }

    pub(super) fn open(path: &Path) -> Result<Self, String> {
        let path = CString::new(path.as_os_str().as_bytes()).map_err(|error| error.to_string())?;
        // SAFETY: the path ends in NUL, and a failed `dlopen` leaves a message for `dlerror`.
        unsafe {
            let handle = NonNull::new(libc::dlopen(path.as_ptr(), libc::RTLD_NOW));
            handle.map(Self).ok_or_else(|| CStr::from_ptr(libc::dlerror()).to_string_lossy().into())
        }
    }

    pub(super) fn symbol(&self, name: &CStr) -> Option<NonNull<c_void>> {
        // SAFETY: the handle is never closed, and the name ends in NUL.
        NonNull::new(unsafe { libc::dlsym(self.0.as_ptr(), name.as_ptr()) })
    }

    /// The file that one of its symbols is in. Its name carries the version.
    pub(super) fn path(&self, symbol: &CStr) -> Option<PathBuf> {
        let address = self.symbol(symbol)?;
        // SAFETY: `found` is plain data, and its name lasts as long as the library.
        let name = unsafe {
            let mut found: libc::Dl_info = std::mem::zeroed();
            if libc::dladdr(address.as_ptr(), &mut found) == 0 {
                return None;
            }
            CStr::from_ptr(found.dli_fname)
        };
        Path::new(OsStr::from_bytes(name.to_bytes())).canonicalize().ok()
    }
}
