//! The driver of one process: made when a device is first opened, it answers the ioctls.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::os::fd::IntoRawFd;
use std::os::unix::fs::MetadataExt;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicPtr};
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{ptr, slice};

use crate::clock::{self, Clock};
use crate::ledger::Ledger;
use crate::memory::{self, ADDRESS_LIMIT};
use crate::monitor::lock::{self, ProfilerLocks};
use crate::processor::Processor;
use crate::settings::Settings;
use crate::smi::Smi;
use crate::virtual_memory::{self, VirtualMemory};
use crate::{Errno, complain, errno_of, kfd, lock, mapping, topology};

/// Never freed. Released by `running_or_new`, acquired by `running`.
static DRIVER: AtomicPtr<Driver> = AtomicPtr::new(ptr::null_mut());
/// The lock around making the driver. Unlike a mutex, it can be reset in a forked child.
static STARTING: AtomicBool = AtomicBool::new(false);

/// As with the real driver, a child inherits no queue or buffer, and may open the device afresh.
extern "C" fn forget_in_child() {
    // Relaxed: the child has one thread.
    DRIVER.store(ptr::null_mut(), Relaxed);
    STARTING.store(false, Relaxed);
}

pub(crate) struct Driver {
    settings: &'static Settings,
    file: File,
    device_and_inode: (u64, u64),
    pub(crate) processor: Processor,
    virtual_memory: Mutex<VirtualMemory>,
    profiler_locks: ProfilerLocks,
    pub(crate) smi: Smi,
}

impl Driver {
    pub(crate) fn running() -> Option<&'static Self> {
        // SAFETY: the pointer is null or comes from a leaked box.
        unsafe { DRIVER.load(Acquire).as_ref() }
    }

    pub(crate) fn start() -> Result<&'static Self, Errno> {
        static AT_FORK: std::sync::Once = std::sync::Once::new();
        AT_FORK.call_once(|| {
            // SAFETY: the handler only stores to atomics.
            unsafe { libc::pthread_atfork(None, None, Some(forget_in_child)) };
        });
        // Acquire: pairs with the release below.
        while STARTING.swap(true, Acquire) {
            std::thread::yield_now();
        }
        let driver = Self::running_or_new();
        // Release: pairs with the acquire above.
        STARTING.store(false, Release);
        driver
    }

    /// The thread must hold `STARTING`.
    fn running_or_new() -> Result<&'static Self, Errno> {
        if let Some(driver) = Self::running() {
            return Ok(driver);
        }
        let driver = Box::leak(Box::new(Self::new()?));
        // Release: pairs with the acquire in `running`.
        DRIVER.store(driver, Release);
        Ok(driver)
    }

    fn new() -> Result<Self, Errno> {
        let settings = Settings::get().ok_or(libc::EINVAL)?;
        let clock = Clock::new(settings.drift_ppm);
        let ledger = Ledger::create(settings.ledger.as_deref(), clock).map_err(|message| {
            complain(message);
            libc::EINVAL
        })?;
        let make = || {
            let file = mapping::memory_file(c"soft-gpu")?;
            mapping::grow_sparse(&file, memory::FILE_BYTES)?;
            let identity = file.metadata()?;
            let processor = Processor::new(settings, clock, &file, ledger)?;
            let device_and_inode = (identity.dev(), identity.ino());
            Ok(Self {
                settings,
                file,
                device_and_inode,
                processor,
                virtual_memory: Mutex::default(),
                profiler_locks: ProfilerLocks::default(),
                smi: Smi::new(settings.gpus),
            })
        };
        make()
            .inspect_err(|error| complain(format!("cannot make the GPUs' memory: {error}")))
            .map_err(errno_of)
    }

    pub(crate) fn new_descriptor(&self) -> Result<c_int, Errno> {
        self.file.try_clone().map(File::into_raw_fd).map_err(errno_of)
    }

    pub(crate) fn virtual_memory(&self) -> MutexGuard<'_, VirtualMemory> {
        lock(&self.virtual_memory)
    }

    pub(crate) fn owns(&self, descriptor: c_int) -> bool {
        // SAFETY: `stat` holds only integers, and is valid for writing.
        unsafe {
            let mut status: libc::stat = std::mem::zeroed();
            libc::fstat(descriptor, &mut status) == 0
                && (status.st_dev, status.st_ino) == self.device_and_inode
        }
    }

    /// # Safety
    /// `argument` points to the structure that belongs to the request, as do the pointers in it.
    pub(crate) unsafe fn ioctl(
        &'static self,
        number: u8,
        argument: *mut c_void,
    ) -> Result<(), Errno> {
        if argument.is_null() {
            return Err(libc::EFAULT);
        }
        macro_rules! request {
            ($type:ty) => {
                &mut *argument.cast::<$type>()
            };
        }
        let processor = &self.processor;
        let events = &processor.events;
        // SAFETY: `argument` is not null, and points to the structure that the driver's ABI gives
        // this request, as do the arrays that it names.
        unsafe {
            match number {
                // 1.14 brought event ages, and 1.15 virtual memory.
                kfd::GET_VERSION => *request!([u32; 2]) = [1, self.settings.driver_minor],
                kfd::GET_PROCESS_APERTURES => self.apertures(request!(kfd::GetApertures)),
                kfd::GET_CLOCK_COUNTERS => self.clock_counters(request!(kfd::ClockCounters)),
                kfd::ALLOC_MEMORY => {
                    let request = request!(kfd::AllocMemory);
                    let gpu = self.gpu(request.gpu_id)?;
                    processor.pause().memory.allocate(&self.file, gpu, request)?;
                }
                kfd::FREE_MEMORY => processor.pause().memory.free(*request!(u64))?,
                kfd::MAP_MEMORY => self.set_mapped(request!(kfd::MapMemory), true)?,
                kfd::UNMAP_MEMORY => self.set_mapped(request!(kfd::MapMemory), false)?,
                kfd::EXPORT_DMABUF => {
                    let request = request!(kfd::ExportDmabuf);
                    request.descriptor = virtual_memory::export(request.handle)?.into_raw_fd();
                }
                kfd::AVAILABLE_MEMORY => {
                    let request = request!(kfd::AvailableMemory);
                    request.bytes = processor.pause().memory.free_vram(self.gpu(request.gpu_id)?);
                }
                kfd::CREATE_QUEUE => {
                    let request = request!(kfd::CreateQueue);
                    processor.create_queue(self.gpu(request.gpu_id)?, request)?;
                }
                kfd::UPDATE_QUEUE => processor.update_queue(&*argument.cast())?,
                kfd::ALLOC_QUEUE_GWS => processor.allocate_gws(request!(kfd::AllocQueueGws))?,
                kfd::DESTROY_QUEUE => processor.destroy_queue(*request!(u32))?,
                kfd::CREATE_EVENT => events.create(request!(kfd::CreateEvent))?,
                kfd::DESTROY_EVENT => events.destroy(*request!(u32))?,
                kfd::SET_EVENT => events.set(*request!(u32))?,
                kfd::RESET_EVENT => events.reset(*request!(u32))?,
                kfd::WAIT_EVENTS => self.wait(request!(kfd::WaitEvents))?,
                lock::OF_AMD | lock::OF_LINUX => {
                    self.profiler_locks.answer(number, &*argument.cast(), self.settings)?;
                }
                kfd::SMI_EVENTS => {
                    let request = request!(kfd::SmiEvents);
                    request.descriptor = self.smi.open(self.gpu(request.gpu_id)?)?;
                }
                // A negative mode is a query. Faults are never retried here, so XNACK stays off.
                kfd::SET_XNACK_MODE => match request!(i32) {
                    1.. => return Err(libc::EPERM),
                    mode => *mode = 0,
                },
                // These matter only to a GPU that runs code.
                kfd::ACQUIRE_VM
                | kfd::GET_TILE_CONFIG
                | kfd::RUNTIME_ENABLE
                | kfd::SET_CU_MASK
                | kfd::SET_MEMORY_POLICY
                | kfd::SET_SCRATCH_BACKING_VA
                | kfd::SET_TRAP_HANDLER => {}
                _ => return Err(libc::EINVAL),
            }
        }
        Ok(())
    }

    fn gpu(&self, id: u32) -> Result<usize, Errno> {
        topology::gpu_of(id, self.settings).ok_or(libc::EINVAL)
    }

    fn clock_counters(&self, request: &mut kfd::ClockCounters) {
        request.system = clock::host_ns(libc::CLOCK_BOOTTIME);
        request.system_hz = 1_000_000_000;
        request.cpu = clock::host_ns(libc::CLOCK_MONOTONIC_RAW);
        let tick = self.processor.clock.tick_at(request.system);
        // The CPU's node may ask too.
        request.gpu = self.gpu(request.gpu_id).map_or(0, |gpu| clock::counter(gpu, tick));
    }

    /// # Safety
    /// The request's array has room for its count.
    unsafe fn apertures(&self, request: &mut kfd::GetApertures) {
        let capacity = request.count as usize;
        for gpu in 0..self.settings.gpus.min(capacity) {
            let four_gib_at = |start: u64| [start, start + u64::from(u32::MAX)];
            let apertures = kfd::Apertures {
                lds: four_gib_at(1 << 48),
                scratch: four_gib_at(2 << 48),
                // Given all of user space, the runtime takes addresses from plain `mmap`.
                gpuvm: [1 << 24, ADDRESS_LIMIT - 1],
                gpu_id: topology::gpu_id(gpu),
            };
            // SAFETY: the index is below the count.
            unsafe { request.apertures.add(gpu).write(apertures) };
        }
        if capacity == 0 || capacity > self.settings.gpus {
            request.count = self.settings.gpus as u32;
        }
    }

    /// # Safety
    /// The request's array holds its count of ids.
    unsafe fn set_mapped(&self, request: &mut kfd::MapMemory, mapped: bool) -> Result<(), Errno> {
        let mut machine = self.processor.pause();
        while request.done < request.count {
            // SAFETY: the index is below the count.
            let id = unsafe { request.gpu_ids.add(request.done as usize).read() };
            machine.memory.set_mapped(request.handle, self.gpu(id)?, mapped)?;
            request.done += 1;
        }
        Ok(())
    }

    /// # Safety
    /// The request's array holds its count of events.
    unsafe fn wait(&self, request: &mut kfd::WaitEvents) -> Result<(), Errno> {
        let waits = match request.count {
            0 => &mut [],
            // SAFETY: `events` points to `count` events, which only this call uses meanwhile.
            count => unsafe { slice::from_raw_parts_mut(request.events, count as usize) },
        };
        // The value for "forever" comes to 49 days, after which the runtime would wait again.
        let timeout = Duration::from_millis(request.timeout_ms.into());
        let outcome = self.processor.events.wait(waits, request.wait_for_all != 0, timeout);
        request.result = match outcome {
            Ok(true) => 0,
            Ok(false) => 1,
            Err(_) => 2,
        };
        outcome.map(drop)
    }
}
