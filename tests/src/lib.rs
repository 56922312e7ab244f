//! The harness for end-to-end tests and benchmarks: it builds the programs in `tests/programs/`,
//! and runs them on AMD's real runtimes over the software GPU. Whatever goes wrong in it panics.
//!
//! ```no_run
//! use ringtrace_tests::{SoftGpu, on_each_runtime, run};
//!
//! on_each_runtime! {
//!     fn ten_kernels_run(runtime) {
//!         let gpu = SoftGpu::new().kernel_ns(0).with_ledger();
//!         run(gpu.command(runtime.program("soft_gpu_queues.c")).args(["many", "10"])).succeeded();
//!         assert_eq!(gpu.ledger().named("alpha").count(), 10);
//!     }
//! }
//! # fn main() {}
//! ```

mod artifact;
mod compile;
mod ledger;
mod process;
mod real_gpu;
mod recording;
mod runtime;
mod server;
mod soft_gpu;
pub mod synthetic;

use std::io::Write;
use std::path::Path;

pub use artifact::{example, library, optimised_library};
pub use compile::code_object;
pub use ledger::{Ledger, Packet, PacketKind, Time};
pub use process::{Finished, Running, run, spawn};
pub use real_gpu::{needs_soft_gpu, skippable};
pub use recording::{Recording, ringtrace};
pub use ringtrace_test_attribute::test;
pub use runtime::Runtime;
pub use server::Server;
pub use soft_gpu::SoftGpu;

/// Whether this is `make test-full`, which sets `RINGTRACE_TEST_FULL=1`.
pub fn is_full() -> bool {
    std::env::var_os("RINGTRACE_TEST_FULL").is_some_and(|value| value == "1")
}

/// The size of a stress test: `small` for `make test`, `full` for `make test-full`.
pub fn count(small: usize, full: usize) -> usize {
    if is_full() { full } else { small }
}

/// Says that the current test lacks something and is skipped. With `CI=true` it fails instead.
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none_or(|ci| ci != "true"), "CI skips nothing: {reason}");
    say_skipped(reason);
}

/// Whether to run a test that is too slow for `make test`. If not, it says that it was skipped.
pub fn is_full_or_skipped() -> bool {
    if !is_full() {
        say_skipped("only `make test-full` runs it");
    }
    is_full()
}

/// Says that the current test does not apply, even in CI.
pub fn say_skipped(reason: &str) {
    let thread = std::thread::current();
    let line = format!("SKIPPED {}: {reason}\n", thread.name().unwrap_or("a test"));
    // Unlike `eprintln!`, this is not hidden when the test passes.
    std::io::stderr().write_all(line.as_bytes()).unwrap();
}

/// The root of the checkout.
pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Turns each `fn name(runtime) { .. }` into the tests `name::system`, `name::rocm6` and
/// `name::rocm7`, in which `runtime` is a [`&Runtime`](Runtime).
#[macro_export]
macro_rules! on_each_runtime {
    ($($(#[$attribute:meta])* fn $name:ident($runtime:ident) $body:block)*) => {$(
        $(#[$attribute])*
        fn $name($runtime: &$crate::Runtime) $body

        mod $name {
            #[test]
            fn system() {
                $crate::Runtime::system().iter().for_each(super::$name);
            }

            #[test]
            fn rocm6() {
                $crate::Runtime::rocm6().iter().for_each(super::$name);
            }

            #[test]
            fn rocm7() {
                $crate::Runtime::rocm7().iter().for_each(super::$name);
            }
        }
    )*};
}
