//! Names the library, and keeps it from being unloaded under its own threads and hooks.

fn main() {
    println!("cargo::rustc-cdylib-link-arg=-Wl,-soname,libringtrace.so,-z,nodelete");
    println!("cargo::rerun-if-changed=build.rs");
}
