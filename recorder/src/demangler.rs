//! Demangling by the C++ library that the runtime has loaded, which spares this one a demangler.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::ptr;

type Demangle =
    unsafe extern "C" fn(*const c_char, *mut c_char, *mut usize, *mut c_int) -> *mut c_char;

pub(crate) struct Demangler(Demangle);

impl Demangler {
    /// It takes the dynamic loader's lock, so it is no call for a hook.
    pub(crate) fn find() -> Option<Self> {
        // SAFETY: the names are C strings, a null handle searches every library, and a function
        // of that name has that type.
        let found = unsafe {
            let library = libc::dlopen(c"libstdc++.so.6".as_ptr(), libc::RTLD_LAZY);
            let function = libc::dlsym(library, c"__cxa_demangle".as_ptr());
            std::mem::transmute::<*mut c_void, Option<Demangle>>(function)
        };
        found.map(Self)
    }

    pub(crate) fn demangle(&self, symbol: &str) -> Option<String> {
        // It would take a plain name such as `f` for a type.
        let symbol = CString::new(symbol).ok().filter(|_| symbol.starts_with("_Z"))?;
        // SAFETY: with no buffer it returns null, or a C string from `malloc`.
        unsafe {
            let name = self.0(symbol.as_ptr(), ptr::null_mut(), ptr::null_mut(), &mut 0);
            if name.is_null() {
                return None;
            }
            let text = CStr::from_ptr(name).to_string_lossy().into_owned();
            libc::free(name.cast());
            Some(text)
        }
    }
}
