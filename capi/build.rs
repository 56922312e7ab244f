//! How the library is linked.

fn main() {
    // It must not be unloaded under its own threads and hooks.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libringtrace.so,-z,nodelete");
    // glibc takes the loader's lock to register a thread-local's destructor, so a thread's first
    // hook would deadlock with a library constructor that waits for that thread. This leaves the
    // standard library's weak reference unresolved, and it then uses a pthread key.
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
    // For `ringtrace::preloaded_library!`.
    for function in ["malloc", "calloc", "realloc", "posix_memalign", "free"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap={function}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
