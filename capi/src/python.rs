//! The two functions behind the Python package's `ringtrace.range`. Through `ctypes` a range would
//! cost several times as much. They use only CPython's stable ABI, and link nothing of it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::ptr;
use std::sync::OnceLock;

type Object = *mut c_void;

const METH_O: c_int = 0x8;
const METH_FASTCALL: c_int = 0x80;

/// CPython's `PyMethodDef`.
#[repr(C)]
struct Method {
    name: *const c_char,
    function: *const (),
    flags: c_int,
    doc: *const c_char,
}

// SAFETY: it points only to constants.
unsafe impl Sync for Method {}

static METHODS: [Method; 2] = [
    Method { name: c"push".as_ptr(), function: push as _, flags: METH_O, doc: ptr::null() },
    Method { name: c"pop".as_ptr(), function: pop as _, flags: METH_FASTCALL, doc: ptr::null() },
];

#[repr(C)]
struct Python {
    bytes_as_string: unsafe extern "C" fn(Object) -> *const c_char,
    /// With an empty format, it gives a new reference to `None`.
    build_value: unsafe extern "C" fn(*const c_char, ...) -> Object,
}

static PYTHON: OnceLock<Python> = OnceLock::new();

unsafe extern "C" {
    fn roctxRangePushA(message: *const c_char) -> c_int;
    fn roctxRangePop() -> c_int;
}

/// The `PyMethodDef` of `push(name: bytes)` for 0, and of `pop(*ignored)` for 1. Null outside Python.
#[unsafe(no_mangle)]
extern "C" fn _ringtrace_python_method(index: usize) -> *const c_void {
    // SAFETY: the name is a C string.
    let find = |name: &CStr| unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    let functions = [c"PyBytes_AsString", c"Py_BuildValue"].map(find);
    let Some(method) = METHODS.get(index).filter(|_| !functions.contains(&ptr::null_mut())) else {
        return ptr::null();
    };
    // SAFETY: CPython declares the two functions with these signatures.
    PYTHON.get_or_init(|| unsafe { transmute::<[Object; 2], Python>(functions) });
    ptr::from_ref(method).cast()
}

unsafe extern "C" fn push(_: Object, name: Object) -> Object {
    let Some(python) = PYTHON.get() else { return ptr::null_mut() };
    // SAFETY: CPython calls this with the GIL and a live object, whose bytes end with a NUL.
    unsafe {
        let message = (python.bytes_as_string)(name);
        if message.is_null() {
            return ptr::null_mut();
        }
        roctxRangePushA(message);
        (python.build_value)(c"".as_ptr())
    }
}

unsafe extern "C" fn pop(_: Object, _arguments: *const Object, _count: isize) -> Object {
    let Some(python) = PYTHON.get() else { return ptr::null_mut() };
    // SAFETY: CPython calls this with the GIL.
    unsafe {
        roctxRangePop();
        (python.build_value)(c"".as_ptr())
    }
}
