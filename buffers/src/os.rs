//! The few system calls that the protocols rest on. They keep the program's `errno` and signals as they are.

use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::MetadataExt;
use std::ptr;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::sync::atomic::{AtomicBool, AtomicU32, compiler_fence, fence};
use std::time::Duration;

/// Puts `errno` back when dropped, so that the program never sees ours.
#[derive(Debug)]
pub struct KeepErrno {
    place: *mut libc::c_int,
    value: libc::c_int,
}

impl KeepErrno {
    /// Remembers the calling thread's `errno`.
    #[inline]
    #[must_use]
    pub fn save() -> Self {
        // SAFETY: libc returns the address of this thread's errno, valid while the thread lives.
        unsafe {
            let place = libc::__errno_location();
            Self { place, value: *place }
        }
    }
}

impl Drop for KeepErrno {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the raw pointer keeps `self` on the thread whose errno this is.
        unsafe { *self.place = self.value }
    }
}

/// Starts a named, detached thread on which none of the program's signals can land.
pub fn spawn(name: &str, run: impl FnOnce() + Send + 'static) -> io::Result<()> {
    if name.contains('\0') {
        // The standard library would panic, with this thread's signals still blocked.
        return Err(io::Error::new(io::ErrorKind::InvalidInput, "a thread's name may hold no NUL"));
    }
    let mut all = MaybeUninit::uninit();
    let mut before = MaybeUninit::uninit();
    // SAFETY: each call fills the set that it is given. A new thread inherits the mask.
    unsafe {
        libc::sigfillset(all.as_mut_ptr());
        libc::pthread_sigmask(libc::SIG_SETMASK, all.as_ptr(), before.as_mut_ptr());
    }
    let spawned = std::thread::Builder::new().name(name.to_owned()).spawn(run);
    // SAFETY: `before` was filled above.
    unsafe { libc::pthread_sigmask(libc::SIG_SETMASK, before.as_ptr(), ptr::null_mut()) };
    spawned.map(drop)
}

/// The calling thread's id, as the kernel numbers them.
pub fn thread_id() -> u32 {
    // SAFETY: the call takes no arguments and cannot fail.
    unsafe { libc::syscall(libc::SYS_gettid) as u32 }
}

/// Sleeps while `word` holds `expected`. May return early.
#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn futex_wait(word: &AtomicU32, expected: u32, timeout: Option<Duration>) {
    let _errno = KeepErrno::save();
    let timeout = timeout.map(|time| libc::timespec {
        tv_sec: time.as_secs().try_into().unwrap_or(libc::time_t::MAX),
        tv_nsec: time.subsec_nanos().into(),
    });
    let timeout = timeout.as_ref().map_or(ptr::null(), ptr::from_ref);
    let operation = libc::FUTEX_WAIT | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the word and the timeout outlive the call, which only reads them.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, expected, timeout) };
}

#[cfg_attr(loom, allow(dead_code))]
pub(crate) fn futex_wake_all(word: &AtomicU32) {
    let operation = libc::FUTEX_WAKE | libc::FUTEX_PRIVATE_FLAG;
    // SAFETY: the kernel uses the address only as a key.
    unsafe { libc::syscall(libc::SYS_futex, word.as_ptr(), operation, i32::MAX) };
}

/// Set once this process may use `membarrier`. Until then both fences are real ones.
static ASYMMETRIC: AtomicBool = AtomicBool::new(false);

fn membarrier(command: libc::c_int) -> bool {
    let _errno = KeepErrno::save();
    // SAFETY: the call takes no pointers.
    unsafe { libc::syscall(libc::SYS_membarrier, command, 0, 0) == 0 }
}

/// Makes the readers' fence free, where the kernel allows. In a process with threads this can
/// take milliseconds, so call it off the program's path.
pub fn enable_asymmetric_fences() {
    if !ASYMMETRIC.load(Relaxed) && membarrier(libc::MEMBARRIER_CMD_REGISTER_PRIVATE_EXPEDITED) {
        ASYMMETRIC.store(true, Relaxed);
    }
}

/// The same, if it is quick: the kernel has no other thread to wait for.
pub fn enable_asymmetric_fences_if_alone() {
    let _errno = KeepErrno::save();
    // The folder has a link for each thread, and two of its own.
    let links = std::fs::metadata("/proc/self/task").map(|tasks| MetadataExt::nlink(&tasks));
    if links.is_ok_and(|links| links == 3) {
        enable_asymmetric_fences();
    }
}

/// Starts fetching a `T` for writing. The address need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    const LINE: usize = 64;
    // Unless it is aligned to a line, it may reach into one more.
    let reach = size_of::<T>() + LINE.saturating_sub(align_of::<T>());
    for _offset in (0..reach).step_by(LINE) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: a prefetch changes nothing, and cannot fault.
        unsafe {
            let line = address.wrapping_byte_add(_offset);
            std::arch::asm!("prefetchw [{}]", in(reg) line, options(nostack, readonly, preserves_flags));
        }
    }
}

/// Marks the branch that calls it as unlikely.
#[cold]
#[inline]
pub(crate) fn rarely() {}

/// With [`heavy_fence`] on the other side, acts as a pair of sequentially consistent fences.
#[inline]
pub fn light_fence() {
    if ASYMMETRIC.load(Relaxed) {
        compiler_fence(SeqCst)
    } else {
        rarely();
        fence(SeqCst)
    }
}

/// The other side of [`light_fence`]. It interrupts every running thread of the process.
pub fn heavy_fence() {
    fence(SeqCst);
    // Asked whatever `ASYMMETRIC` says, since it may be set at any moment: that is also why a
    // refusal is checked again.
    let expedite = || membarrier(libc::MEMBARRIER_CMD_PRIVATE_EXPEDITED);
    if !expedite() && ASYMMETRIC.load(Relaxed) && !expedite() {
        ASYMMETRIC.store(false, Relaxed);
        // A filter installed since then refuses the call. Outlast the readers' store buffers.
        std::thread::sleep(Duration::from_millis(10));
    }
    fence(SeqCst);
}

/// Whether half of `file`'s file system, or 1 GiB, would still be free without `bytes`. The program
/// uses `/dev/shm` too, and gets SIGBUS where it finds it full.
fn leaves_room(file: &std::fs::File, bytes: u64) -> bool {
    // SAFETY: `statvfs` is plain data, valid for the call, and the descriptor is open.
    let space = unsafe {
        let mut space: libc::statvfs = std::mem::zeroed();
        libc::fstatvfs(std::os::fd::AsRawFd::as_raw_fd(file), &mut space);
        space
    };
    let [size, free] = [space.f_blocks, space.f_bavail].map(|n| n.saturating_mul(space.f_frsize));
    // A tmpfs without a limit has no size.
    size == 0 || free >= bytes + (size / 2).min(1 << 30)
}

/// A run of the process's addresses, as the kernel lists it.
#[derive(Debug)]
pub struct Mapping {
    /// Where it lies.
    pub addresses: std::ops::Range<usize>,
    /// Whether the process may read it.
    pub is_readable: bool,
    /// Where in its file it begins.
    pub offset: u64,
    /// Its file's path, if it has a file. That of a file that has gone ends in ` (deleted)`.
    pub path: Option<String>,
}

/// The process's mappings, from the lowest. It takes no lock of the dynamic loader's.
pub fn mappings() -> io::Result<Vec<Mapping>> {
    let parse = |line: &str| {
        let mut fields = line.split(' ');
        let (start, end) = fields.next()?.split_once('-')?;
        let address = |text| usize::from_str_radix(text, 16).ok();
        Some(Mapping {
            addresses: address(start)?..address(end)?,
            is_readable: fields.next()?.starts_with('r'),
            offset: u64::from_str_radix(fields.next()?, 16).ok()?,
            path: line.find(" /").map(|at| line[at + 1..].to_owned()),
        })
    };
    let text = std::fs::read("/proc/self/maps")?;
    Ok(String::from_utf8_lossy(&text).lines().filter_map(parse).collect())
}

/// Gives `file` all of its `bytes` now, so that a later store to its mapping cannot raise SIGBUS.
/// It fails rather than take the program's share of the tmpfs.
pub fn reserve(file: &std::fs::File, bytes: usize) -> io::Result<()> {
    use std::os::fd::AsRawFd;
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: `limit` is valid for the call.
    let known = unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) } == 0;
    if known && limit.rlim_cur < bytes as u64 {
        // Going past the limit would raise SIGXFSZ in the program.
        return Err(io::ErrorKind::FileTooLarge.into());
    }
    if !leaves_room(file, bytes as u64) {
        return Err(io::ErrorKind::StorageFull.into());
    }
    loop {
        // SAFETY: the descriptor is open for the whole call.
        match unsafe { libc::posix_fallocate(file.as_raw_fd(), 0, bytes as libc::off_t) } {
            // Again, since other threads and processes may have taken theirs meanwhile.
            0 if leaves_room(file, 0) => return Ok(()),
            0 => return Err(io::ErrorKind::StorageFull.into()),
            libc::EINTR => {}
            code => return Err(io::Error::from_raw_os_error(code)),
        }
    }
}
