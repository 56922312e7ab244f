//! `open`, `fopen` and `ioctl`.
//!
//! Stable Rust cannot define variadic functions, so `open` and `ioctl` name their optional
//! argument. On 64-bit Linux it arrives in the same register either way.

use std::ffi::{c_char, c_int, c_uint, c_ulong, c_void};
use std::os::fd::IntoRawFd;
use std::os::unix::fs::FileExt;

use super::{c_result, text_of};
use crate::driver::Driver;
use crate::{errno_of, kfd, mapping, topology};

const KFD: &str = "/dev/kfd";
const RENDER_NODE: &str = "/dev/dri/renderD";

pub(super) fn open_device() -> c_int {
    c_result(Driver::start().and_then(Driver::new_descriptor))
}

pub(super) fn open_render_node(gpu: Option<usize>) -> c_int {
    let open = |gpu| {
        let driver = Driver::start()?;
        let descriptor = driver.new_descriptor()?;
        driver.virtual_memory().note_render_node(descriptor, gpu);
        Ok(descriptor)
    };
    c_result(gpu.ok_or(libc::ENOENT).and_then(open))
}

fn gpu_of(render_node: &str) -> Option<usize> {
    topology::gpu_of_render_node(render_node.strip_prefix(RENDER_NODE)?.parse().ok()?)
}

pub(super) fn is_device(path: &str) -> bool {
    path == KFD || gpu_of(path).is_some()
}

/// A descriptor (or -1) if the path is ours to answer for.
fn open_ours(path: &str) -> Option<c_int> {
    if path == KFD {
        return Some(open_device());
    }
    if path.starts_with(RENDER_NODE) {
        return Some(open_render_node(gpu_of(path)));
    }
    let descriptor = topology::file(path)?.and_then(|contents| {
        let file = mapping::memory_file(c"soft-gpu-topology").map_err(errno_of)?;
        file.write_all_at(contents.as_bytes(), 0).map_err(errno_of)?;
        Ok(file.into_raw_fd())
    });
    Some(c_result(descriptor))
}

macro_rules! define_open {
    ($open:ident, $fopen:ident) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $open(path: *const c_char, flags: c_int, mode: c_uint) -> c_int {
            // SAFETY: libc's contract makes `path` a C string, and the arguments are passed on unchanged.
            unsafe {
                open_ours(text_of(path)).unwrap_or_else(|| {
                    real!($open: fn(*const c_char, c_int, ...) -> c_int)(path, flags, mode)
                })
            }
        }

        #[unsafe(no_mangle)]
        unsafe extern "C" fn $fopen(path: *const c_char, mode: *const c_char) -> *mut libc::FILE {
            // SAFETY: `path` and `mode` are C strings, and the stream takes over the new descriptor.
            unsafe {
                match open_ours(text_of(path)) {
                    Some(-1) => std::ptr::null_mut(),
                    Some(descriptor) => libc::fdopen(descriptor, mode),
                    None => {
                        real!($fopen: fn(*const c_char, *const c_char) -> *mut libc::FILE)(path, mode)
                    }
                }
            }
        }
    };
}

define_open!(open, fopen);
define_open!(open64, fopen64);

#[unsafe(no_mangle)]
unsafe extern "C" fn ioctl(descriptor: c_int, request: c_ulong, argument: *mut c_void) -> c_int {
    let [number, family, ..] = request.to_le_bytes();
    match Driver::running().filter(|driver| family == kfd::FAMILY && driver.owns(descriptor)) {
        // SAFETY: the driver's ABI makes `argument` the structure that belongs to the request.
        Some(driver) => c_result(unsafe { driver.ioctl(number, argument) }.map(|()| 0)),
        // SAFETY: the arguments are passed on unchanged.
        None => unsafe {
            real!(ioctl: fn(c_int, c_ulong, ...) -> c_int)(descriptor, request, argument)
        },
    }
}
