//! Finding what would keep a context silent, before it starts.

use super::config::Context;
use super::service::Service;
use crate::{Error, Kind, warn};

/// What must be hooked for a context to get its records and callbacks.
#[derive(Default)]
pub struct Needs {
    /// The GPU runtime.
    pub runtime: bool,
    /// A ROCTx library, if the program has one.
    pub markers: bool,
}

/// Warns of each half of a pair whose other half no context has. A context that runs already needs
/// nothing.
pub fn review(context: u64) -> Result<Needs, Error> {
    let routes = |context: &Context, such: fn(Kind) -> bool| {
        context.routes.iter().any(|rule| such(rule.kind))
    };
    let mut config = Service::get().config();
    let any_work = config.contexts.values().any(|it| routes(it, Kind::is_work));
    let any_chooser = config.contexts.values().any(|it| it.chooser.is_some());
    let context = config.context(context)?;
    if context.since.is_some() {
        return Ok(Needs::default());
    }
    let warnings = [
        (
            context.work_callback.is_some() && !any_work && !any_chooser,
            "an on_work callback sees only work that gets a record, and no context routes any: \
             route KERNEL_DISPATCH, MEMORY_COPY, MEMORY_ALLOCATION or SCRATCH_MEMORY",
        ),
        (
            routes(context, Kind::outlasts_stop) && !any_chooser,
            "COUNTER and THREAD_TRACE have records only of chosen kernels, and no context chooses \
             any: add an on_dispatch callback",
        ),
    ];
    let wants = |such: fn(Kind) -> bool| {
        routes(context, such) || context.callbacks.iter().any(|rule| such(rule.kind))
    };
    let needs = Needs {
        runtime: wants(Kind::needs_runtime) || context.chooser.is_some(),
        markers: wants(|kind| kind == Kind::MARKER_API),
    };
    drop(config);
    for (applies, text) in warnings {
        if applies {
            warn(text);
        }
    }
    Ok(needs)
}
