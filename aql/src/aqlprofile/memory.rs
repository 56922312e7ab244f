//! The buffers of a set of packets: where each is allocated, and that each is freed once.
//!
//! When aqlprofile fails half way it may keep buffers, and free them as the process exits. So its
//! callbacks get a key and no pointer, we free what it has not, and a stale key frees nothing.

use crate::Error;
use crate::abi::{Ptr, Status};
use std::collections::BTreeMap;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

const PAGE_BYTES: usize = 4096;

/// Bits of aqlprofile's flags, above which lies a hint.
pub(super) const DEVICE_ACCESS: u32 = 1;
pub(super) const HOST_ACCESS: u32 = 2;
const HINT_UNCACHED: u32 = 2;

/// One of the runtime's memory pools.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pool {
    /// The host's ordinary memory.
    Cpu,
    /// Host memory that the GPU does not cache.
    Kernarg,
    /// The GPU's own memory, which the host may be unable to touch.
    Gpu,
}

/// Where packets get their memory.
///
/// # Safety
/// A successful `allocate` gives that many bytes, aligned to a page and valid until `free`. The
/// host may write to them unless they are of [`Pool::Gpu`].
pub unsafe trait Allocator: Send + Sync {
    /// Memory from which the GPU may also run commands.
    fn allocate(&self, pool: Pool, bytes: usize) -> Result<Ptr, Status>;

    /// Lets the GPU reach a buffer of the host's.
    ///
    /// # Safety
    /// `buffer` is from `allocate`.
    unsafe fn allow_access(&self, buffer: Ptr) -> Status;

    /// # Safety
    /// Both ranges are valid, and do not overlap.
    unsafe fn copy(&self, to: Ptr, from: Ptr, bytes: usize) -> Status;

    /// # Safety
    /// `buffer` is from `allocate`, and is not used again.
    unsafe fn free(&self, buffer: Ptr);
}

/// The C library's heap, for building packets that no GPU will run, to see that they can be built.
pub struct HostAllocator;

// SAFETY: `aligned_alloc` gives such memory.
unsafe impl Allocator for HostAllocator {
    fn allocate(&self, _: Pool, bytes: usize) -> Result<Ptr, Status> {
        // SAFETY: the call takes only numbers.
        let buffer = unsafe { libc::aligned_alloc(PAGE_BYTES, bytes) };
        if buffer.is_null() { Err(Status::OUT_OF_RESOURCES) } else { Ok(buffer) }
    }

    unsafe fn allow_access(&self, _: Ptr) -> Status {
        Status::SUCCESS
    }

    unsafe fn copy(&self, to: Ptr, from: Ptr, bytes: usize) -> Status {
        // SAFETY: both ranges are valid for `bytes`, and do not overlap.
        unsafe { to.copy_from_nonoverlapping(from, bytes) };
        Status::SUCCESS
    }

    unsafe fn free(&self, buffer: Ptr) {
        // SAFETY: the buffer came from `allocate`, and is not used again.
        unsafe { libc::free(buffer) };
    }
}

static ACCOUNTS: Mutex<BTreeMap<usize, Arc<Account>>> = Mutex::new(BTreeMap::new());

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Account {
    allocator: Arc<dyn Allocator>,
    held: Mutex<Vec<usize>>,
    /// The first since it was last asked for.
    failure: Mutex<Option<Error>>,
}

impl Account {
    fn find(key: Ptr) -> Option<Arc<Self>> {
        lock(&ACCOUNTS).get(&key.addr()).cloned()
    }

    fn allocate(&self, bytes: usize, flags: u32) -> Result<Ptr, Status> {
        let pool = match (flags & HOST_ACCESS != 0, flags >> 2 & 0x3f) {
            (true, HINT_UNCACHED) => Pool::Kernarg,
            (true, _) => Pool::Cpu,
            (false, _) => Pool::Gpu,
        };
        let bytes = bytes.max(1).checked_next_multiple_of(PAGE_BYTES).unwrap_or(usize::MAX);
        let buffer = self.allocator.allocate(pool, bytes).inspect_err(|&status| {
            self.note(status, format_args!("allocate {bytes} bytes from the {pool:?} pool"));
        })?;
        lock(&self.held).push(buffer.expose_provenance());
        if pool == Pool::Gpu {
            return Ok(buffer);
        }
        // SAFETY: the buffer is new, of this length, and the host's.
        let status = unsafe {
            buffer.cast::<u8>().write_bytes(0, bytes);
            let shared = flags & DEVICE_ACCESS != 0;
            if shared { self.allocator.allow_access(buffer) } else { Status::SUCCESS }
        };
        if !status.is_ok() {
            self.note(status, format_args!("give the GPU access to a buffer"));
            self.free(buffer);
            return Err(status);
        }
        Ok(buffer)
    }

    fn free(&self, buffer: Ptr) {
        if lock(&self.held).extract_if(.., |held| *held == buffer.addr()).count() != 0 {
            // SAFETY: it was held, and is no longer.
            unsafe { self.allocator.free(buffer) };
        }
    }

    fn note(&self, status: Status, step: std::fmt::Arguments<'_>) {
        let error = || Error(format!("the runtime could not {step} (status {:#x})", status.0));
        lock(&self.failure).get_or_insert_with(error);
    }
}

/// Owns all that is allocated under its key.
pub(super) struct Buffers {
    key: usize,
    account: Arc<Account>,
}

impl Buffers {
    pub(super) fn new(allocator: &Arc<dyn Allocator>) -> Self {
        static NEXT_KEY: AtomicUsize = AtomicUsize::new(1);
        let (key, allocator) = (NEXT_KEY.fetch_add(1, Relaxed), Arc::clone(allocator));
        let account = Account { allocator, held: Mutex::default(), failure: Mutex::default() };
        let account = Arc::new(account);
        lock(&ACCOUNTS).insert(key, Arc::clone(&account));
        Self { key, account }
    }

    /// What to pass to the callbacks.
    pub(super) fn key(&self) -> Ptr {
        std::ptr::without_provenance_mut(self.key)
    }

    pub(super) fn allocate(&self, bytes: usize, flags: u32) -> Result<Ptr, Error> {
        let buffer = self.account.allocate(bytes, flags).unwrap_or(std::ptr::null_mut());
        self.check().map(|()| buffer)
    }

    /// Gives the first failure since the last check.
    pub(super) fn check(&self) -> Result<(), Error> {
        lock(&self.account.failure).take().map_or(Ok(()), Err)
    }

    pub(super) fn has_failed(&self) -> bool {
        lock(&self.account.failure).is_some()
    }
}

impl Drop for Buffers {
    fn drop(&mut self) {
        lock(&ACCOUNTS).remove(&self.key);
        for buffer in std::mem::take(&mut *lock(&self.account.held)) {
            // SAFETY: it was held, and is no longer.
            unsafe { self.account.allocator.free(std::ptr::with_exposed_provenance_mut(buffer)) };
        }
    }
}

pub(super) unsafe extern "C" fn allocate(
    out: *mut Ptr,
    bytes: u64,
    flags: u32,
    key: Ptr,
) -> Status {
    let Some(account) = Account::find(key) else { return Status::ERROR };
    let result = account.allocate(bytes as usize, flags);
    // SAFETY: the library gives room for the pointer.
    unsafe { out.write(result.unwrap_or(std::ptr::null_mut())) };
    result.err().unwrap_or(Status::SUCCESS)
}

pub(super) unsafe extern "C" fn free(buffer: Ptr, key: Ptr) {
    if let Some(account) = Account::find(key) {
        account.free(buffer);
    }
}

pub(super) unsafe extern "C" fn copy(to: Ptr, from: Ptr, bytes: usize, key: Ptr) -> Status {
    let Some(account) = Account::find(key) else { return Status::ERROR };
    if bytes == 0 {
        return Status::SUCCESS;
    }
    // SAFETY: the library copies between its own memory and a buffer that it was given.
    let status = unsafe { account.allocator.copy(to, from, bytes) };
    if !status.is_ok() {
        account.note(status, format_args!("copy {bytes} bytes"));
    }
    status
}
