//! What counters need of the kernel driver: its profiler lock, and a GPU's working compute units.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;

/// `AMDKFD_IOC_GET_VERSION`, which fills two `u32`s.
const GET_VERSION: libc::c_ulong = 0x8008_4b01;

/// `AMDKFD_IOC_PROFILER`, as AMD's own driver numbers it and as Linux does from KFD 1.23.
const PROFILER_OF_AMD: libc::c_ulong = 0xc028_4b86;
const PROFILER_OF_LINUX: libc::c_ulong = 0xc028_4b28;
const FIRST_OF_LINUX: [u32; 2] = [1, 23];

/// `kfd_ioctl_profiler_args` for `KFD_IOC_PROFILER_PMC`, which is operation 0.
#[derive(Default)]
#[repr(C)]
struct LockRequest {
    operation: u32,
    padding: u32,
    gpu_id: u32,
    lock: u32,
    counts_all_queues: u32,
    unused: [u32; 5],
}

/// The right to one GPU's counters. While it is held, the driver also lifts the limit on peak
/// throughput under which some of an MI300's do not count. It lets go when the process ends.
pub(super) struct ProfilerLock {
    /// `None` if another tool of this process holds the lock, which then stays its own.
    gpu_id: Option<u32>,
    /// A forked child must not give up its parent's.
    pid: u32,
}

impl ProfilerLock {
    /// The error says why counters may be wrong without it.
    pub(super) fn take(gpu_id: u32) -> Result<Self, &'static str> {
        let pid = std::process::id();
        match set_lock(gpu_id, true).map_err(|error| error.raw_os_error()) {
            Ok(()) => Ok(Self { gpu_id: Some(gpu_id), pid }),
            Err(Some(libc::EALREADY)) => Ok(Self { gpu_id: None, pid }),
            Err(Some(libc::EBUSY)) => {
                Err("another process is profiling this GPU; record when it has ended")
            }
            Err(Some(libc::EPERM | libc::EACCES)) => {
                Err("the GPU could not be locked for profiling; run with CAP_PERFMON \
                 (docker run --cap-add PERFMON)")
            }
            Err(_) => Err("this driver cannot lock the GPU for profiling; use that of ROCm 7.2"),
        }
    }
}

impl Drop for ProfilerLock {
    fn drop(&mut self) {
        if let Some(gpu_id) = self.gpu_id
            && self.pid == std::process::id()
        {
            drop(set_lock(gpu_id, false));
        }
    }
}

/// The lock is the process's, so the descriptor need not be kept.
fn set_lock(gpu_id: u32, locked: bool) -> io::Result<()> {
    let driver = File::options().read(true).write(true).open("/dev/kfd")?;
    let mut version = [0u32; 2];
    // SAFETY: this request writes two `u32`s.
    unsafe { ioctl(&driver, GET_VERSION, &mut version) }?;
    let number = if version >= FIRST_OF_LINUX { PROFILER_OF_LINUX } else { PROFILER_OF_AMD };
    let lock = locked.into();
    let mut request = LockRequest { gpu_id, lock, counts_all_queues: lock, ..Default::default() };
    // SAFETY: the request has the 40 bytes that its number says, and holds no pointer.
    unsafe { ioctl(&driver, number, &mut request) }
}

/// For each shader array of the GPU at a PCI address, a bit for each compute unit that works.
pub(super) fn cu_bitmap(domain: u32, address: u32) -> Option<[u32; 16]> {
    /// `DRM_IOCTL_AMDGPU_INFO`, and its query `AMDGPU_INFO_DEV_INFO`.
    const INFO: libc::c_ulong = 0x4020_6445;
    const DEVICE_INFO: u32 = 0x16;

    /// `drm_amdgpu_info`.
    #[repr(C)]
    struct Query {
        answer: *mut DeviceInfo,
        bytes: u32,
        query: u32,
        unused: [u32; 4],
    }

    /// The start of `drm_amdgpu_info_device`.
    #[derive(Default)]
    #[repr(C)]
    struct DeviceInfo {
        unused: [u64; 7],
        cu_bitmap: [u32; 16],
    }

    let (bus, slot, function) = (address >> 8, address >> 3 & 0x1f, address & 7);
    let nodes = format!("/sys/bus/pci/devices/{domain:04x}:{bus:02x}:{slot:02x}.{function}/drm");
    let mut names = fs::read_dir(nodes).ok()?.flatten().flat_map(|it| it.file_name().into_string());
    let name = names.find(|name| name.starts_with("renderD"))?;
    let device = File::options().read(true).write(true).open(format!("/dev/dri/{name}")).ok()?;
    let mut info = DeviceInfo::default();
    let bytes = size_of::<DeviceInfo>() as u32;
    let mut query = Query { answer: &raw mut info, bytes, query: DEVICE_INFO, unused: [0; 4] };
    // SAFETY: the driver writes no more of the answer than the length that it is given.
    unsafe { ioctl(&device, INFO, &mut query) }.ok()?;
    Some(info.cu_bitmap).filter(|bitmap| bitmap.iter().any(|&mask| mask != 0))
}

/// # Safety
/// `argument` is of the type that belongs to the request.
unsafe fn ioctl<T>(file: &File, request: libc::c_ulong, argument: &mut T) -> io::Result<()> {
    // SAFETY: the descriptor is open, and the argument has the request's type.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), request, std::ptr::from_mut(argument)) };
    if result == 0 { Ok(()) } else { Err(io::Error::last_os_error()) }
}
