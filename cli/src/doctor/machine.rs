//! The checks that run no job.

use super::Finding;
use super::loaded::Library;
use crate::libraries;
use crate::text::{counted, size};
use ringtrace_aql::topology;
use ringtrace_trace::clock::{TickSource, tick_source};
use ringtrace_trace::os::free_in_memory;
use std::ffi::CStr;
use std::fs::{self, File};
use std::io::ErrorKind;

/// Room for the rings of a few dozen threads.
const MIN_SHARED_BYTES: u64 = 48 << 20;

const JOIN_GROUPS: &str = "run `sudo usermod -aG render,video $USER` and log in again; give a \
                           container `--device /dev/kfd --device /dev/dri --group-add video`";

pub(super) fn driver() -> Finding {
    let open = |path: &str| File::options().read(true).write(true).open(path);
    match open("/dev/kfd") {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return Finding::broken(
                "there is no /dev/kfd",
                "on a machine with an AMD GPU, install the amdgpu driver and run `sudo modprobe \
                 amdgpu`; give a container `--device /dev/kfd --device /dev/dri`. Without a GPU, \
                 use `record --soft-gpu`",
            );
        }
        Err(error) => {
            return Finding::broken(format!("cannot open /dev/kfd: {error}"), JOIN_GROUPS);
        }
        Ok(_) => {}
    }
    let mut usable = Vec::new();
    let mut refusal = None;
    for gpu in topology::gpus() {
        let device = format!("/dev/dri/{}", gpu.render_device());
        match open(&device) {
            Ok(_) => usable.push(gpu.architecture()),
            Err(error) => refusal = Some(format!("cannot open {device}: {error}")),
        }
    }
    let count = counted(usable.len() as u64, "GPU");
    usable.dedup();
    match refusal {
        _ if !usable.is_empty() => {
            Finding::Works(format!("/dev/kfd, with {count} ({})", usable.join(", ")))
        }
        Some(refusal) => Finding::broken(refusal, JOIN_GROUPS),
        None => Finding::broken(
            "the driver lists no GPU",
            "see why in `sudo dmesg | grep -i 'amdgpu\\|kfd'`",
        ),
    }
}

pub(super) fn runtime(
    name: &str,
    found: &Result<Library, Option<String>>,
    symbol: &CStr,
) -> Finding {
    match found.as_ref().map(|library| library.path(symbol)) {
        Ok(Some(path)) => Finding::Works(path.display().to_string()),
        Err(Some(why)) => Finding::broken(
            format!("{name} does not load: {why}"),
            "point ROCM_PATH and LD_LIBRARY_PATH at one whole ROCm, or reinstall it",
        ),
        _ => Finding::limited(
            format!("{name} was not found, so only programs that bring their own will run"),
            "install ROCm, or set ROCM_PATH to the folder above its lib/ (for PyTorch's wheels, \
             site-packages/torch)",
        ),
    }
}

pub(super) fn aqlprofile() -> Finding {
    match crate::counters::Installs::find(None).library() {
        Ok(_) => Finding::Works("found, with all that --pmc and --att call".into()),
        Err(error) => {
            let error = error.to_string();
            let (found, remedy) = error.rsplit_once(": ").unwrap_or((&error, "install ROCm's"));
            Finding::limited(found, remedy)
        }
    }
}

pub(super) fn clock() -> Finding {
    let folder = "/sys/devices/system/clocksource/clocksource0";
    let read = |name| fs::read_to_string(format!("{folder}/{name}")).unwrap_or_default();
    if tick_source() == TickSource::Tsc {
        return Finding::Works("the TSC, which the kernel trusts".into());
    }
    let found = format!(
        "the clocksource is {:?}, so each timestamp costs a clock_gettime",
        read("current_clocksource").trim()
    );
    if read("available_clocksource").split_whitespace().any(|name| name == "tsc") {
        Finding::limited(found, &format!("run `echo tsc | sudo tee {folder}/current_clocksource`"))
    } else {
        Finding::limited(
            found,
            "none is needed: times are as exact, and tracing costs a little more",
        )
    }
}

pub(super) fn shared_memory() -> Finding {
    let folder = ringtrace_launch::ring_parent();
    let shown = folder.display();
    let remedy =
        "set RINGTRACE_RING_DIR to a tmpfs that you can write; give a container `--shm-size 1g`";
    let loss = "so a killed process may lose its last 100 ms";
    match tempfile::tempdir_in(&folder).and_then(|_| free_in_memory(&folder)) {
        Ok(Some(free)) if free >= MIN_SHARED_BYTES => {
            Finding::Works(format!("{shown}, with {} free", size(free)))
        }
        Ok(Some(free)) => {
            Finding::limited(format!("{shown} has only {} free, {loss}", size(free)), remedy)
        }
        Ok(None) => Finding::limited(format!("{shown} is not a tmpfs, {loss}"), remedy),
        Err(error) => {
            Finding::limited(format!("cannot write {shown} ({}), {loss}", error.kind()), remedy)
        }
    }
}

pub(super) fn recorder() -> Finding {
    match libraries::RECORDER.unpack() {
        Ok(path) => Finding::Works(path.display().to_string()),
        Err(error) => {
            let error = error.to_string();
            let (found, remedy) = error.rsplit_once(": ").unwrap_or((&error, "set XDG_CACHE_HOME"));
            Finding::broken(found, remedy)
        }
    }
}
