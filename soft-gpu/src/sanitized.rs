//! Keeping a program's sanitizer from watching the software GPU, as it cannot watch a driver.

#[path = "../../core/src/process/sanitizers.rs"]
#[allow(dead_code, unreachable_pub, reason = "the tracer's libraries use the rest")]
mod sanitizers;

use std::alloc::{GlobalAlloc, Layout, System};

#[global_allocator]
static ALLOCATOR: Unobserved = Unobserved;

struct Unobserved;

// SAFETY: every call goes to `System` unchanged.
unsafe impl GlobalAlloc for Unobserved {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: `GlobalAlloc` asks the same of our caller as of `System`'s.
        sanitizers::unobserved(|| unsafe { System.alloc(layout) })
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block is `System`'s, with this layout.
        sanitizers::unobserved(|| unsafe { System.dealloc(block, layout) });
    }
}

#[used]
#[unsafe(link_section = ".init_array")]
static AT_LOAD: extern "C" fn() = {
    extern "C" fn at_load() {
        // SAFETY: the software GPU is a shared library of its own, which has no thread yet.
        unsafe { sanitizers::bypass_thread_sanitizer() }
    }
    at_load
};
