//! libdrm, answered function by function because the real one insists on a character device.

use std::ffi::{c_char, c_int};

use super::files::open_device;
use crate::clock::TICK_NS;

struct Device {
    descriptor: c_int,
}

/// The start of libdrm's `amdgpu_gpu_info`.
#[repr(C)]
struct GpuInfo {
    chip: [u32; 3],
    family: u32,
    unused: [u32; 14],
    counter_khz: u32,
}

#[unsafe(no_mangle)]
extern "C" fn drmOpenRender(_minor: c_int) -> c_int {
    open_device()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmClose(descriptor: c_int) -> c_int {
    // SAFETY: the caller gives up its descriptor.
    unsafe { libc::close(descriptor) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    _descriptor: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut *mut Device,
) -> c_int {
    // A descriptor of its own, because the caller goes on to close the one that it passed.
    let descriptor = open_device();
    if descriptor < 0 {
        return -libc::ENODEV;
    }
    (*major, *minor) = (3, 57);
    *device = Box::into_raw(Box::new(Device { descriptor }));
    0
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_device_deinitialize(device: Option<Box<Device>>) -> c_int {
    // SAFETY: the device owns its descriptor.
    device.map_or(0, |device| unsafe { libc::close(device.descriptor) })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_get_fd(device: &Device) -> c_int {
    device.descriptor
}

/// Tools recognise the stand-in by the first two words.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: *const Device) -> *const c_char {
    c"ringtrace soft-gpu (gfx90a)".as_ptr()
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(_device: *const Device, info: *mut GpuInfo) -> c_int {
    const FAMILY_AI: u32 = 141;
    let counter_khz = 1_000_000 / TICK_NS as u32;
    // SAFETY: the caller's structure is longer than ours.
    unsafe {
        info.write(GpuInfo { chip: [0; 3], family: FAMILY_AI, unused: [0; 14], counter_khz })
    };
    0
}
