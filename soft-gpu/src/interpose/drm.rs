//! libdrm, answered function by function because the real one insists on a character device.

use std::ffi::{c_char, c_int, c_ulong};
use std::fs::File;
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;

use super::files::{open_device, open_render_node};
use crate::clock::TICK_NS;
use crate::driver::Driver;
use crate::settings::Settings;
use crate::{Errno, topology};

struct Device {
    descriptor: c_int,
    gpu: usize,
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
extern "C" fn drmOpenRender(minor: c_int) -> c_int {
    open_render_node(topology::gpu_of_render_node(minor as usize))
}

#[unsafe(no_mangle)]
unsafe extern "C" fn drmClose(descriptor: c_int) -> c_int {
    // SAFETY: `drmOpenRender` gave the descriptor, and its owner does not use it after this call.
    unsafe { libc::close(descriptor) }
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_device_initialize(
    render_node: c_int,
    major: &mut u32,
    minor: &mut u32,
    device: &mut *mut Device,
) -> c_int {
    let gpu_of = |driver: &Driver| driver.virtual_memory().gpu_of_render_node(render_node);
    let Some(gpu) = Driver::running().and_then(gpu_of) else { return -libc::EBADF };
    // A descriptor of its own, because the caller goes on to close the one that it passed.
    let descriptor = open_device();
    if descriptor < 0 {
        return -libc::ENODEV;
    }
    *major = 3;
    *minor = 57;
    *device = Box::into_raw(Box::new(Device { descriptor, gpu }));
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

#[unsafe(no_mangle)]
extern "C" fn amdgpu_get_marketing_name(_device: *const Device) -> *const c_char {
    Settings::get().map_or(std::ptr::null(), |settings| settings.model.product.as_ptr())
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_query_gpu_info(_device: *const Device, info: *mut GpuInfo) -> c_int {
    const FAMILY_AI: u32 = 141;
    let counter_khz = 1_000_000 / TICK_NS as u32;
    // SAFETY: `info` points to libdrm's whole structure, of which `GpuInfo` is the start.
    unsafe {
        info.write(GpuInfo { chip: [0; 3], family: FAMILY_AI, unused: [0; 14], counter_khz })
    };
    0
}

/// libdrm's convention: 0, or a negated `errno`.
fn with_driver(act: impl FnOnce(&Driver) -> Result<(), Errno>) -> c_int {
    match Driver::running().ok_or(libc::ENODEV).and_then(act) {
        Ok(()) => 0,
        Err(errno) => -errno,
    }
}

/// What callers take for a pointer to a buffer object is its number.
type Object = usize;

/// The start of libdrm's `amdgpu_bo_import_result`.
#[repr(C)]
struct Imported {
    object: Object,
}

#[unsafe(no_mangle)]
unsafe extern "C" fn amdgpu_bo_import(
    device: &Device,
    _kind: u32,
    exported: c_int,
    result: &mut Imported,
) -> c_int {
    if exported < 0 {
        return -libc::EBADF;
    }
    // SAFETY: the descriptor is open during the call, and is never closed here.
    let exported = ManuallyDrop::new(unsafe { File::from_raw_fd(exported) });
    with_driver(|driver| {
        result.object = driver.virtual_memory().import(device.gpu, &exported)? as Object;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_free(object: Object) -> c_int {
    with_driver(|driver| driver.virtual_memory().free(object as u32))
}

/// Gives the number by which the kernel knows an object.
#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_export(object: Object, kind: u32, number: &mut u32) -> c_int {
    const KMS: u32 = 1;
    if kind != KMS {
        return -libc::EINVAL;
    }
    *number = object as u32;
    0
}

/// The one command takes an object's number, and puts its mmap offset in the same place.
#[unsafe(no_mangle)]
unsafe extern "C" fn drmCommandWriteRead(
    _descriptor: c_int,
    command: c_ulong,
    request: *mut u64,
    bytes: c_ulong,
) -> c_int {
    const GEM_MMAP: c_ulong = 1;
    if (command, bytes) != (GEM_MMAP, 8) {
        return -libc::EINVAL;
    }
    // SAFETY: the request is a union of that size, aligned for its 64-bit member.
    let request = unsafe { &mut *request };
    with_driver(|driver| {
        let object = driver.virtual_memory().object(*request as u32)?;
        *request = driver.processor.pause().memory.mmap_offset(object.handle)?;
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn amdgpu_bo_va_op(
    object: Object,
    offset: u64,
    bytes: u64,
    address: u64,
    _flags: u64,
    operation: u32,
) -> c_int {
    const MAP: u32 = 1;
    const UNMAP: u32 = 2;
    with_driver(|driver| {
        let object = driver.virtual_memory().object(object as u32)?;
        let memory = &mut driver.processor.pause().memory;
        match operation {
            MAP => memory.map_view(object, offset, bytes, address),
            UNMAP => memory.unmap_view(object.gpu, address),
            _ => Err(libc::EINVAL),
        }
    })
}
