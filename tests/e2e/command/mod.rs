//! `ringtrace record`, `report` and `export`, as a user runs them.

mod doctor;
mod folders;
mod guest;
mod launch;
mod outputs;
mod rocprofv3;
mod signals;

use ringtrace_tests::{Recording, Runtime, SoftGpu};
use serde_json::Value;
use std::path::PathBuf;

fn job(runtime: &Runtime) -> PathBuf {
    runtime.program("command_job.c")
}

/// A recording of the job's eleven kernels. Alpha takes 3 to 12 µs, and gamma 3.
fn small_recording(runtime: &Runtime, options: &[&str]) -> Recording {
    let gpu = SoftGpu::new().kernel_ns(2000).workgroup_ns(1000);
    Recording::of(&gpu, options, job(runtime), &["small"]).0
}

/// The value of `key` in each element of a JSON array.
fn each(array: &Value, key: &str) -> Vec<Value> {
    array.as_array().unwrap().iter().map(|element| element[key].clone()).collect()
}

#[track_caller]
pub(crate) fn assert_says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
}
