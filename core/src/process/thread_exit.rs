//! Destructors of thread-locals, without the dynamic loader's lock.
//!
//! glibc's `__cxa_thread_atexit_impl` takes that lock. So a thread's first hook would deadlock with
//! a library's constructor that waits for that thread. A tool defines the function for itself, as
//! [`at_thread_exit`], and its copy of the standard library then calls that.

use std::ffi::{c_int, c_void};
use std::sync::OnceLock;

type Destructor = unsafe extern "C" fn(*mut c_void);

/// From `malloc`, since a tool's own allocator may have thread-locals too.
struct Node {
    destructor: Destructor,
    object: *mut c_void,
    /// Null, or the one that was registered before.
    earlier: *mut Node,
}

/// Its value is null, or the thread's latest [`Node`].
static KEY: OnceLock<Option<libc::pthread_key_t>> = OnceLock::new();

/// Has `destructor` called with `object` when this thread exits, unless that is the end of the
/// process. Returns 0 if it will be.
///
/// # Safety
/// `destructor` may be called with `object` on this thread at its exit.
pub unsafe extern "C" fn at_thread_exit(
    destructor: Destructor,
    object: *mut c_void,
    _library: *mut c_void,
) -> c_int {
    // It takes the loader's lock only before the tool has started, when no hook can be calling.
    super::pin_library();
    let key = KEY.get_or_init(|| {
        let mut key = 0;
        // SAFETY: `key` is valid for the call.
        (unsafe { libc::pthread_key_create(&mut key, Some(run_all)) } == 0).then_some(key)
    });
    let Some(key) = *key else { return -1 };
    // SAFETY: the block has room for a node, and the key is ours and is never deleted.
    unsafe {
        let node = libc::malloc(size_of::<Node>()).cast::<Node>();
        if node.is_null() {
            return -1;
        }
        node.write(Node { destructor, object, earlier: libc::pthread_getspecific(key).cast() });
        libc::pthread_setspecific(key, node.cast())
    }
}

/// A destructor that registers another starts a new list, for which libc calls this again.
unsafe extern "C" fn run_all(latest: *mut c_void) {
    let mut next = latest.cast::<Node>();
    while !next.is_null() {
        // SAFETY: libc hands over this thread's list once, and each node came from `at_thread_exit`.
        unsafe {
            let node = next.read();
            libc::free(next.cast());
            (node.destructor)(node.object);
            next = node.earlier;
        }
    }
}
