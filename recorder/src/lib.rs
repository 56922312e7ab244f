//! The recorder: an ordinary tracer, whose consumer writes a trace.

mod claim;
mod code_objects;
mod exit;
mod kernel_filter;
mod measure;
mod output;
mod settings;
mod window_changes;
mod windows;

use output::Output;
use ringtrace::operations::marker::{PAUSE, RESUME};
use ringtrace::{Buffer, BufferOptions, Context, Error, Kind};
use ringtrace_trace::Category;
use settings::Settings;
use std::collections::BTreeSet;
use std::time::Duration;
use windows::Windows;

/// Half of the 100 ms that a trace may lack where a dead process's rings are not to be had.
const INTERVAL: Duration = Duration::from_millis(50);

/// Starts recording this process, if the environment names a folder.
pub fn start() -> Result<(), String> {
    let Some(settings) = Settings::from_environment()? else { return Ok(()) };
    if !claim::claim_process() {
        ringtrace::warn(
            "another copy of libringtrace.so is recording this process; this one is not",
        );
        return Ok(());
    }
    // Never freed: a forked child must not close or unmap what it inherits.
    let output: &'static Output = Box::leak(Box::new(Output::create(&settings)?));
    let (context, windows) = subscribe(&settings, output).map_err(|error| error.to_string())?;
    output.start_writing(context)?;
    // For those that another thread made before the context started.
    output.keep_definitions();
    output.code_objects.start(|start_ns| output.add_own_wait(start_ns));
    exit::finish_at_exit(context, output);
    if let Some(measurement) = settings.measurement {
        measure::add(context, measurement);
    }
    windows.begin(settings.plan, &settings.folder)
}

/// Returns the context of the records, which is not started yet.
fn subscribe(
    settings: &Settings,
    output: &'static Output,
) -> Result<(Context, &'static Windows), Error> {
    let mut options = BufferOptions::default()
        .size(settings.ring_bytes)
        .on_full(settings.on_full)
        .interval(Some(INTERVAL))
        .own_thread(true);
    if let Some(folder) = output.ring_folder() {
        // SAFETY: the folder is private to this user and this process. Readers only copy from it, and
        // it is changed only once this process has ended.
        options = unsafe { options.ring_folder(folder) };
        options.keeps_files = true;
    }
    let buffer = Buffer::new(options, |batch| output.write(batch))?;
    let context = Context::new();
    let always = Context::new();
    let kinds = settings.categories.iter().flat_map(|category| category.kinds);
    let kinds: BTreeSet<_> =
        kinds.chain(settings.measurement.iter().flat_map(measure::kinds)).collect();
    for &kind in kinds.into_iter().filter(|&&kind| ringtrace::catalog().kind(kind).is_some()) {
        context.route(kind, buffer)?;
        if kind == Kind::MARKER_API {
            // A resume begins before its window does.
            always.route_operations(kind, &[PAUSE, RESUME], buffer)?;
        }
    }
    if settings.categories.contains(&Category::TOOL) {
        context.route_custom_kinds(buffer)?;
    }
    if settings.stacks {
        context.capture_stacks()?;
    }
    let windows = Windows::manage(context, always, buffer, output, settings.resumes_nest)?;
    always.on_definitions(|| output.keep_definitions())?;
    always.keep_running_at_exit()?;
    ringtrace::internal::start_unchecked(always)?;
    Ok((context, windows))
}
