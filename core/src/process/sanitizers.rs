//! Keeping a program's sanitizer from blaming it for us. Our code is not instrumented, so a
//! sanitizer sees only our calls of the C library, and none of the atomics that order them.
//!
//! The software GPU compiles this file too, so it uses nothing of the crate.

use std::arch::asm;
use std::ffi::{CStr, c_char, c_int};

/// A function that only a sanitizer's runtime defines, if the process has one.
macro_rules! optional {
    ($name:literal: $type:ty) => {{
        let function: usize;
        // SAFETY: it reads the function's address from our own GOT, where a weak symbol that nobody
        // defines is 0. The sanitizers' interface gives the function this type.
        unsafe {
            asm!(
                concat!(".weak ", $name),
                concat!("mov {}, [rip + ", $name, "@GOTPCREL]"),
                out(reg) function,
                options(pure, nomem, nostack, preserves_flags),
            );
            std::mem::transmute::<usize, Option<$type>>(function)
        }
    }};
}

/// Takes the file and line of the call, which it does not use.
type Annotation = extern "C" fn(*const c_char, c_int);

/// While this lives, ThreadSanitizer takes no note of the memory that this thread touches.
struct IgnoreAccesses(());

impl IgnoreAccesses {
    #[inline]
    fn begin() -> Self {
        if let Some(begin) = optional!("AnnotateIgnoreWritesBegin": Annotation) {
            begin(c"".as_ptr(), 0);
        }
        Self(())
    }
}

impl Drop for IgnoreAccesses {
    #[inline]
    fn drop(&mut self) {
        if let Some(end) = optional!("AnnotateIgnoreWritesEnd": Annotation) {
            end(c"".as_ptr(), 0);
        }
    }
}

/// Has ThreadSanitizer pass over one of our own threads, for as long as that lives.
pub(crate) fn ignore_this_thread() {
    thread_local!(static IGNORED: IgnoreAccesses = IgnoreAccesses::begin());
    IGNORED.with(|_| ());
}

/// AddressSanitizer includes it.
#[inline]
pub(crate) fn has_leak_sanitizer() -> bool {
    optional!("__lsan_disable": extern "C" fn()).is_some()
}

/// Runs a call of the allocator so that it is no access to ThreadSanitizer, and its block no leak
/// to LeakSanitizer. That still searches the block, for a tracer's data that only we point to.
#[inline]
pub(crate) fn unobserved<R>(call: impl FnOnce() -> R) -> R {
    let _ignored = IgnoreAccesses::begin();
    if let Some(disable) = optional!("__lsan_disable": extern "C" fn()) {
        disable();
    }
    let result = call();
    if let Some(enable) = optional!("__lsan_enable": extern "C" fn()) {
        enable();
    }
    result
}

/// The name of each function, with the place in our GOT through which we call it.
macro_rules! imports {
    ($($name:literal),*) => {[$({
        let slot: *mut usize;
        // SAFETY: it only works out an address.
        unsafe {
            asm!(
                concat!("lea {}, [rip + ", $name, "@GOTPCREL]"),
                out(reg) slot,
                options(pure, nomem, nostack, preserves_flags),
            );
        }
        (CStr::from_bytes_with_nul(concat!($name, "\0").as_bytes()).unwrap_or_default(), slot)
    }),*]};
}

/// Has this library call the C library's own string functions, and not ThreadSanitizer's, which
/// would take two threads in our hooks for a race. Suppressions cannot do this: a program has one
/// file of them, and it may be its own.
///
/// # Safety
/// This code is in a shared library that holds none of the program's, and no other thread is in it.
pub unsafe fn bypass_thread_sanitizer() {
    const PAGE: usize = 4096;
    if optional!("__tsan_acquire": extern "C" fn(usize)).is_none() {
        return;
    }
    // SAFETY: the name is a C string, and the library is loaded already.
    let libc = unsafe { libc::dlopen(c"libc.so.6".as_ptr(), libc::RTLD_LAZY | libc::RTLD_NOLOAD) };
    for (name, slot) in imports!("memcpy", "memmove", "memset", "memcmp", "bcmp", "strlen") {
        let page = slot.map_addr(|address| address / PAGE * PAGE).cast();
        // SAFETY: the slot gets a function of the same type. The loader has left its page read-only,
        // as rustc links with full RELRO.
        unsafe {
            let function = libc::dlsym(libc, name.as_ptr());
            if !function.is_null()
                && libc::mprotect(page, PAGE, libc::PROT_READ | libc::PROT_WRITE) == 0
            {
                slot.write_volatile(function.addr());
                libc::mprotect(page, PAGE, libc::PROT_READ);
            }
        }
    }
}
