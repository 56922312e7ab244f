//! How the library is linked.

fn main() {
    // It must not be unloaded under its own threads and hooks.
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,librocprofiler-sdk.so.1,-z,nodelete");
    // For `ringtrace::preloaded_library!`.
    for function in ["malloc", "calloc", "realloc", "posix_memalign", "free"] {
        println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap={function}");
    }
    println!("cargo::rerun-if-changed=build.rs");
}
