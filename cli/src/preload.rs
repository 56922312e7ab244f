//! Starting a program with one of our libraries in it.

use crate::say;
use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

/// Our own failures, numbered as by `env` and `timeout` so that they stand out from the program's.
const CANNOT_PREPARE: u8 = 125;
const CANNOT_RUN: u8 = 126;
const NOT_FOUND: u8 = 127;

/// Rust ignores SIGPIPE before `main`, so what we inherited must be read earlier still.
/// Relaxed, since it is set before any other thread exists.
static SIGPIPE_WAS_IGNORED: AtomicBool = AtomicBool::new(false);

#[used]
#[unsafe(link_section = ".init_array")]
static NOTE_SIGPIPE: extern "C" fn() = {
    extern "C" fn note() {
        SIGPIPE_WAS_IGNORED.store(set_ignored(libc::SIGPIPE, true), Relaxed);
    }
    note
};

pub(crate) fn cannot_prepare(error: &anyhow::Error) -> ExitCode {
    say(format_args!("{error:#}"));
    ExitCode::from(CANNOT_PREPARE)
}

pub(crate) fn cannot_start(program: &Path, error: &io::Error) -> ExitCode {
    let program = program.display();
    if error.kind() == io::ErrorKind::NotFound {
        let remedy = "check its name, or give its path (such as ./program)";
        say(format_args!("cannot run {program}: not found; {remedy}"));
        return ExitCode::from(NOT_FOUND);
    }
    say(format_args!("cannot run {program}: {error}"));
    ExitCode::from(CANNOT_RUN)
}

/// The program and arguments in `words`, with `tool` on every route by which a runtime finds one.
pub(crate) fn command(words: &[OsString], tool: &PathBuf, soft_gpu: Option<&PathBuf>) -> Command {
    let mut command = untraced(words, None);
    command.env("LD_PRELOAD", extended("LD_PRELOAD", ":", soft_gpu.into_iter().chain([tool])));
    command.env("HSA_TOOLS_LIB", extended("HSA_TOOLS_LIB", " ", [tool]));
    // Where rocprofiler-register hands the tables to a profiler, the runtime would otherwise
    // skip HSA_TOOLS_LIB.
    command.env("HSA_TOOLS_ROCPROFILER_V1_TOOLS", "1");
    // AMD's SDK would take our library for itself, and abort if ROCPROFILER_REGISTER_LIBRARY
    // named another.
    command.env("ROCPROFILER_SET_ROCPROFILER_REGISTER_LIBRARY", "0");
    // Our library says this too, but a program's own default options would outrank it.
    let mut asan_options = OsString::from("verify_asan_link_order=0");
    if let Some(theirs) = std::env::var_os("ASAN_OPTIONS") {
        asan_options.extend([":".into(), theirs]);
    }
    command.env("ASAN_OPTIONS", asan_options);
    command
}

/// Puts these before the libraries that [`command`] preloads.
pub(crate) fn put_first(command: &mut Command, libraries: &[OsString]) {
    let ours = command.get_envs().filter(|(name, _)| *name == "LD_PRELOAD").filter_map(|it| it.1);
    let all: Vec<_> = libraries.iter().map(OsString::as_os_str).chain(ours).collect();
    let list = all.join(OsStr::new(":"));
    command.env("LD_PRELOAD", list);
}

/// The program and arguments in `words`, as our caller would have started them.
pub(crate) fn untraced(words: &[OsString], soft_gpu: Option<&PathBuf>) -> Command {
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    if soft_gpu.is_some() {
        command.env("LD_PRELOAD", extended("LD_PRELOAD", ":", soft_gpu));
    }
    // SAFETY: the closure makes one plain system call, which is safe between fork and exec.
    unsafe {
        command.pre_exec(|| {
            set_ignored(libc::SIGPIPE, SIGPIPE_WAS_IGNORED.load(Relaxed));
            Ok(())
        });
    }
    command
}

/// Ignores a signal or gives it its default action. Returns whether it was ignored before.
pub(crate) fn set_ignored(signal: libc::c_int, ignored: bool) -> bool {
    let action = if ignored { libc::SIG_IGN } else { libc::SIG_DFL };
    // SAFETY: neither action runs code of ours.
    unsafe { libc::signal(signal, action) == libc::SIG_IGN }
}

/// A variable's list of libraries, with those that it lacks at the end. A sanitizer's runtime
/// must stay first.
fn extended<'a>(
    variable: &str,
    separator: &str,
    libraries: impl IntoIterator<Item = &'a PathBuf>,
) -> OsString {
    let mut list = std::env::var_os(variable).unwrap_or_default();
    for library in libraries.into_iter().map(|path| path.as_os_str()) {
        if !list.as_bytes().split(|byte| b" :".contains(byte)).any(|it| it == library.as_bytes()) {
            list.push(if list.is_empty() { "" } else { separator });
            list.push(library);
        }
    }
    list
}
