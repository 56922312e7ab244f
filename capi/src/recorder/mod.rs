//! The recorder: an ordinary tracer, whose consumer writes a trace.

mod exit;
mod output;
mod settings;

use output::Output;
use ringtrace::{Buffer, BufferOptions, Context, Error};
use settings::Settings;
use std::time::Duration;

/// Half of the 100 ms that a trace may lack where a dead process's rings are not to be had.
const INTERVAL: Duration = Duration::from_millis(50);

/// Starts recording this process, if the environment names a folder.
pub(crate) fn start() -> Result<(), String> {
    let Some(settings) = Settings::from_environment()? else { return Ok(()) };
    // Never freed: a forked child must not close or unmap what it inherits.
    let output: &'static Output = Box::leak(Box::new(Output::create(&settings)?));
    let context = subscribe(&settings, output).map_err(|error| error.to_string())?;
    // For those that another thread made before the context started.
    output.keep_definitions();
    exit::finish_at_exit(context, output);
    Ok(())
}

fn subscribe(settings: &Settings, output: &'static Output) -> Result<Context, Error> {
    let mut options = BufferOptions::default()
        .size(settings.ring_bytes)
        .on_full(settings.on_full)
        .interval(Some(INTERVAL))
        .own_thread(true);
    if let Some(folder) = output.ring_folder() {
        options = options.ring_folder(folder);
    }
    let buffer = Buffer::new(options, |batch| output.write(batch))?;
    let context = Context::new();
    let kinds = settings.categories.iter().flat_map(|category| category.kinds);
    for &kind in kinds.filter(|&&kind| ringtrace::catalog().kind(kind).is_some()) {
        context.route(kind, buffer)?;
    }
    context.on_definitions(|| output.keep_definitions())?;
    context.keep_running_at_exit()?;
    context.start()?;
    Ok(context)
}
