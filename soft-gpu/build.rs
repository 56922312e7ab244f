//! A driver needs no lock of the dynamic loader's, so neither may our thread. `capi/build.rs`
//! explains the flag.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,--wrap=__cxa_thread_atexit_impl");
    println!("cargo::rerun-if-changed=build.rs");
}
