//! Running the tests on a real GPU, which `RINGTRACE_TEST_GPU` asks for by its architecture.

use std::ffi::OsStr;
use std::panic::{self, AssertUnwindSafe};
use std::process::Command;

/// What unwinds out of a test that cannot go on.
struct NeedsSoftGpu;

/// The real GPU's architecture, such as `gfx942`, unless the tests use the software GPU.
pub(crate) fn real_gpu() -> Option<String> {
    let name = std::env::var("RINGTRACE_TEST_GPU").ok().filter(|name| !name.is_empty())?;
    assert!(
        name.starts_with("gfx"),
        "RINGTRACE_TEST_GPU is {name:?}: give the architecture that `ringtrace doctor` prints, such as gfx942"
    );
    Some(name)
}

/// On a real GPU, ends the current test as skipped. The test must have our
/// [`#[test]`](macro@crate::test).
pub fn needs_soft_gpu(what_for: &str) {
    if real_gpu().is_some() {
        crate::say_skipped(&format!("it needs the software GPU ({what_for})"));
        panic::resume_unwind(Box::new(NeedsSoftGpu));
    }
}

/// Runs the body of a test, which may [need the software GPU](needs_soft_gpu). Our `#[test]` calls it.
pub fn skippable(test: impl FnOnce()) {
    let test = || {
        if std::thread::current().name().is_some_and(|name| name.starts_with("soft_gpu::")) {
            needs_soft_gpu("it is what is tested");
        }
        test();
    };
    match panic::catch_unwind(AssertUnwindSafe(test)) {
        Err(cause) if !cause.is::<NeedsSoftGpu>() => panic::resume_unwind(cause),
        _ => {}
    }
}

/// Catches the tests that ask for the software GPU without [`SoftGpu`](crate::SoftGpu).
pub(crate) fn check(command: &Command) {
    let values = command.get_envs().filter_map(|(_, value)| value);
    let names_it = |text: &OsStr| {
        text == "--soft-gpu" || text.to_string_lossy().contains("libringtrace_soft_gpu")
    };
    if command.get_args().chain(values).any(names_it) {
        needs_soft_gpu("a command that names it");
    }
}
