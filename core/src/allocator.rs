//! `malloc` for our own libraries. Rust aborts the process when an allocation fails, so one that the
//! C library refuses, as under `ulimit -v`, is served from a reserve. Sanitizers see neither.
//!
//! The linker's `--wrap` sends a library's calls here. A `#[global_allocator]` would not do, since
//! the standard library goes around it for its threads. The functions are `#[inline]` so that only
//! a library that is linked in that way names the `__real_` ones.

use crate::hot_path::ffi_guard;
use crate::process::malloc_lock::MallocLock;
use crate::process::sanitizers::unobserved;
use linked_list_allocator::Heap;
use std::alloc::Layout;
use std::ffi::{c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr::{self, NonNull};
use std::sync::{Mutex, MutexGuard, PoisonError};

const RESERVE_BYTES: usize = 8 << 20;

/// `malloc`'s alignment. Each block of the reserve has its [`Layout`] in as many bytes before it.
const ALIGNMENT: usize = 16;
const _: () = assert!(size_of::<Layout>() <= ALIGNMENT);

/// Mapped with the library, so it is there however late memory runs out. Until then no page of it
/// is touched. Only [`RESERVE`] reaches its bytes.
static mut RESERVE_MEMORY: MaybeUninit<[u8; RESERVE_BYTES]> = MaybeUninit::uninit();
static RESERVE: Mutex<Heap> = Mutex::new(Heap::empty());

unsafe extern "C" {
    safe fn __real_malloc(bytes: usize) -> *mut c_void;
    safe fn __real_calloc(count: usize, bytes: usize) -> *mut c_void;
    safe fn __real_posix_memalign(block: &mut *mut c_void, align: usize, bytes: usize) -> c_int;
    fn __real_realloc(block: *mut c_void, bytes: usize) -> *mut c_void;
    fn __real_free(block: *mut c_void);
}

/// As the C library's.
#[inline]
pub extern "C" fn malloc(bytes: usize) -> *mut c_void {
    let block = call_real(|| __real_malloc(bytes));
    if block.is_null() { from_reserve(bytes, ALIGNMENT) } else { block }
}

/// As the C library's.
#[inline]
pub extern "C" fn calloc(count: usize, bytes: usize) -> *mut c_void {
    let block = call_real(|| __real_calloc(count, bytes));
    if block.is_null() { from_reserve(count.saturating_mul(bytes), ALIGNMENT) } else { block }
}

/// As the C library's.
#[inline]
pub extern "C" fn posix_memalign(block: &mut *mut c_void, align: usize, bytes: usize) -> c_int {
    if call_real(|| __real_posix_memalign(block, align, bytes)) != 0 {
        *block = from_reserve(bytes, align.max(ALIGNMENT));
    }
    if block.is_null() { libc::ENOMEM } else { 0 }
}

/// As the C library's.
///
/// # Safety
/// `block` is a live one from these functions, and `bytes` is not 0.
#[inline]
pub unsafe extern "C" fn realloc(block: *mut c_void, bytes: usize) -> *mut c_void {
    // SAFETY: the block's address tells whose it is, and a `realloc` that fails leaves it whole.
    // Both blocks have the bytes that are copied.
    unsafe {
        let held = if is_in_reserve(block) {
            let layout = layout_of(block).read();
            layout.size() - layout.align()
        } else {
            let moved = call_real(|| __real_realloc(block, bytes));
            if !moved.is_null() {
                return moved;
            }
            libc::malloc_usable_size(block)
        };
        let moved = malloc(bytes);
        if !moved.is_null() {
            moved.copy_from_nonoverlapping(block, held.min(bytes));
            free(block);
        }
        moved
    }
}

/// As the C library's.
///
/// # Safety
/// `block` is null, or a live one from these functions or from the C library.
#[inline]
pub unsafe extern "C" fn free(block: *mut c_void) {
    // SAFETY: the block's address tells whose it is. One of the reserve's began one alignment
    // earlier, with the layout that lies before it.
    unsafe {
        if is_in_reserve(block) {
            let layout = layout_of(block).read();
            let start = NonNull::new_unchecked(block.byte_sub(layout.align()).cast());
            reserve().deallocate(start, layout);
        } else {
            call_real(|| __real_free(block));
        }
    }
}

#[inline]
fn call_real<R>(call: impl FnOnce() -> R) -> R {
    let _no_fork = MallocLock::take();
    unobserved(call)
}

/// Whether the process has room for this much. Ask before an allocation that could empty the
/// reserve, and that has no `try_` form.
pub fn can_allocate(bytes: usize) -> bool {
    if bytes <= RESERVE_BYTES / 64 {
        return true;
    }
    let _errno = crate::KeepErrno::save();
    let (access, flags) = (libc::PROT_READ | libc::PROT_WRITE, libc::MAP_PRIVATE | libc::MAP_ANON);
    // SAFETY: the mapping is new, and is given back untouched.
    unsafe {
        let probe = libc::mmap(ptr::null_mut(), bytes, access, flags, -1, 0);
        probe != libc::MAP_FAILED && libc::munmap(probe, bytes) == 0
    }
}

#[inline]
fn is_in_reserve(block: *mut c_void) -> bool {
    block.addr().wrapping_sub((&raw const RESERVE_MEMORY).addr()) < RESERVE_BYTES
}

fn layout_of(block: *mut c_void) -> *mut Layout {
    block.wrapping_byte_sub(ALIGNMENT).cast()
}

fn reserve() -> MutexGuard<'static, Heap> {
    RESERVE.lock().unwrap_or_else(PoisonError::into_inner)
}

/// A zeroed block, or null. Tracing goes on until half of the reserve is taken, and the rest is for
/// ending the trace.
#[cold]
fn from_reserve(bytes: usize, align: usize) -> *mut c_void {
    let Ok(layout) = Layout::from_size_align(bytes.max(1).saturating_add(align), align) else {
        return ptr::null_mut();
    };
    let mut heap = reserve();
    if heap.size() == 0 {
        // SAFETY: the memory is static, and this is the one time that it is handed out.
        unsafe { heap.init((&raw mut RESERVE_MEMORY).cast(), RESERVE_BYTES) };
    }
    let Ok(start) = heap.allocate_first_fit(layout) else { return ptr::null_mut() };
    let is_low = heap.used() > RESERVE_BYTES / 2;
    drop(heap);
    if is_low {
        ffi_guard::switch_off_for_memory();
    }
    // SAFETY: the allocation has `align` bytes before the block, which is room for the layout.
    unsafe {
        let block = start.as_ptr().add(align).cast::<c_void>();
        layout_of(block).write(layout);
        block.write_bytes(0, bytes);
        block
    }
}
