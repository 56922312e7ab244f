//! The service through its Rust API, with no runtime. Each test runs in a process of its own.

mod buffers;
mod callbacks;
mod contexts;
mod errors;
mod inside_callbacks;
mod misuse;
mod model;
mod own_kinds;
mod process;
mod support;
mod windows;
