//! Everything that a tracer does to contexts and buffers, by id. The crate `ringtrace` documents
//! each call.
//!
//! No call waits, or drops a tracer's closure, while it holds the configuration lock.

pub(crate) mod buffer;
mod config;
mod custom;
pub(crate) mod exit;
pub(crate) mod observers;
mod review;
mod service;
pub(crate) mod threads;

pub use custom::{check_kind, register_kind, route_custom_kinds};
pub use review::{Needs, review};

use crate::hot_path::callback::Callback;
use crate::hot_path::new_id;
use crate::hot_path::profile::Choose;
use crate::hot_path::sink::Sink;
use crate::hot_path::snapshot::Rule;
use crate::{Call, Error, Kind, Work, in_callback, live_catalog};
use buffer::{Batch, BufferOptions, BufferStats, check_interval, new_sink};
use config::{Context, new_selection};
use observers::{gather_finished_work, reconfigured};
use service::Service;
use std::sync::Arc;
use std::time::{Duration, Instant};
use threads::spawn_flusher;

/// A new, stopped context.
pub fn create_context() -> u64 {
    let id = new_id();
    Service::get().config().contexts.insert(id, Context::default());
    id
}

/// Sends `operations` of `kind`, or all, to a buffer.
pub fn route(
    context: u64,
    kind: Kind,
    operations: Option<&[u16]>,
    buffer: u64,
) -> Result<(), Error> {
    let mut config = Service::get().config();
    let sink = config.sink(buffer);
    let routes = &mut config.stopped_context(context)?.routes;
    let to = sink?;
    routes.push(Rule { kind, operations: new_selection(routes, kind, operations)?, to });
    Ok(())
}

/// Calls `callback` on entry to and exit from `operations` of `kind`, or all.
pub fn add_callback(
    context: u64,
    kind: Kind,
    operations: Option<&[u16]>,
    callback: Box<dyn Fn(&mut Call<'_>) + Send + Sync>,
) -> Result<(), Error> {
    let mut config = Service::get().config();
    let callbacks = &mut config.stopped_context(context)?.callbacks;
    let operations = new_selection(callbacks, kind, operations)?;
    if !kind.is_api() {
        return Err(Error::InvalidArgument(
            "only calls have callbacks; route this kind to a buffer",
        ));
    }
    callbacks.push(Rule { kind, operations, to: Callback::new(callback) });
    Ok(())
}

/// Removes the callback for `kind`, if there is one, even while the context runs.
pub fn remove_callback(context: u64, kind: Kind) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    let callbacks = &mut config.context(context)?.callbacks;
    live_catalog().kind(kind).ok_or(Error::KindNotFound)?;
    let removed = callbacks.extract_if(.., |rule| rule.kind == kind).next();
    let chooser = config.context(context)?.chooser.take_if(|_| kind == Kind::KERNEL_DISPATCH);
    service.retract(config);
    reconfigured();
    // Even if there is none: it may have been removed inside a callback, which could not wait.
    service.wait_for_hooks();
    if let Some(rule) = removed {
        rule.to.remove();
    }
    if let Some(chooser) = chooser {
        chooser.remove();
    }
    Ok(())
}

/// Calls `callback` whenever the catalog has grown, before any record needs the new entries.
pub fn add_watcher(context: u64, callback: Box<dyn Fn() + Send + Sync>) -> Result<(), Error> {
    add_sole_callback(context, |context| &mut context.watcher, callback)
}

/// Has a context show each piece of work to `callback`.
pub fn add_work_callback(
    context: u64,
    callback: Box<dyn Fn(&mut Work) + Send + Sync>,
) -> Result<(), Error> {
    add_sole_callback(context, |context| &mut context.work_callback, callback)
}

/// Has a context ask `choose` about each kernel.
pub fn add_chooser(context: u64, choose: Box<Choose>) -> Result<(), Error> {
    add_sole_callback(context, |context| &mut context.chooser, choose)
}

/// Puts `callback` in a slot of a stopped context's, which must be empty.
fn add_sole_callback<F: ?Sized>(
    context: u64,
    slot: fn(&mut Context) -> &mut Option<Arc<Callback<F>>>,
    callback: Box<F>,
) -> Result<(), Error> {
    let mut config = Service::get().config();
    let slot = slot(config.stopped_context(context)?);
    if slot.is_some() {
        return Err(Error::AlreadyConfigured);
    }
    *slot = Some(Callback::new(callback));
    Ok(())
}

/// Removes a context's callback for work, if it has one, even while it runs.
pub fn remove_work_callback(context: u64) -> Result<(), Error> {
    remove_sole_callback(context, |context| &mut context.work_callback)
}

/// The same for its watcher of the catalog.
pub fn remove_watcher(context: u64) -> Result<(), Error> {
    remove_sole_callback(context, |context| &mut context.watcher)
}

fn remove_sole_callback<F: ?Sized>(
    context: u64,
    slot: fn(&mut Context) -> &mut Option<Arc<Callback<F>>>,
) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    let removed = slot(config.context(context)?).take();
    service.retract(config);
    // As in `remove_callback`, even if there is none.
    service.wait_for_hooks();
    if let Some(callback) = removed {
        callback.remove();
    }
    Ok(())
}

/// Exempts a context from the stop at process exit.
pub fn outlive_exit(context: u64) -> Result<(), Error> {
    Service::get().config().stopped_context(context)?.outlives_exit = true;
    Ok(())
}

/// Has a context get the work that began while it ran, however late that finishes.
pub fn keep_late_work(context: u64) -> Result<(), Error> {
    let mut config = Service::get().config();
    let context = config.stopped_context(context)?;
    context.past_runs.get_or_insert_default();
    context.outlives_exit = true;
    Ok(())
}

/// Has work get call stacks while a context runs.
pub fn want_stacks(context: u64) -> Result<(), Error> {
    Service::get().config().stopped_context(context)?.wants_stacks = true;
    Ok(())
}

/// Starts a context, unless it runs.
pub fn start(context: u64) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    let since = &mut config.context(context)?.since;
    if since.is_none() {
        *since = Some(service.next_generation());
        service.publish(config);
        reconfigured();
    }
    Ok(())
}

/// Whether a context runs.
pub fn is_running(context: u64) -> Result<bool, Error> {
    Ok(Service::get().config().context(context)?.since.is_some())
}

/// Stops a context, after collecting the kernels that have already finished.
pub fn stop(context: u64) -> Result<(), Error> {
    if is_running(context)? && !in_callback() {
        gather_finished_work(Instant::now().checked_add(Duration::from_secs(1)));
    }
    stop_without_waiting(context)?;
    Service::get().wait_for_hooks();
    Ok(())
}

pub(crate) fn stop_without_waiting(context: u64) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    if config.stop(context, service.next_generation())? {
        service.retract(config);
        reconfigured();
    }
    Ok(())
}

/// Stops a context, removes its callbacks and forgets it. Its buffers stay.
pub fn destroy_context(context: u64) -> Result<(), Error> {
    is_running(context)?;
    refuse_in_callback()?;
    stop(context)?;
    let service = Service::get();
    let mut config = service.config();
    // Another thread may have started it again since.
    config.stop(context, service.next_generation())?;
    let removed = config.contexts.remove(&context).unwrap_or_default();
    service.retract(config);
    reconfigured();
    removed.remove_callbacks();
    Ok(())
}

/// A new buffer that delivers to `callback`.
pub fn create_buffer(
    options: BufferOptions,
    callback: impl FnMut(&Batch<'_>) + Send + 'static,
) -> Result<u64, Error> {
    let BufferOptions { own_thread, keeps_files, serves_sdk, .. } = options;
    let settings = options.checked()?;
    let service = Service::get();
    let id = new_id();
    // Outside the lock, since this may wait for the dynamic loader's.
    crate::pin_library();
    let mut own_flusher = None;
    let mut config = service.config();
    let flusher = if own_thread { &mut own_flusher } else { &mut config.shared_flusher };
    let flusher = match flusher {
        Some(running) => running,
        None => flusher.insert(spawn_flusher()?),
    };
    let sink = new_sink(service.shared, flusher, id, settings, serves_sdk, callback);
    if !keeps_files {
        config.files_to_remove.insert(id);
    }
    config.sinks.insert(id, Arc::new(sink));
    Ok(id)
}

/// Changes the longest that a buffer's records wait.
pub fn set_buffer_interval(buffer: u64, interval: Option<Duration>) -> Result<(), Error> {
    let sink = Service::get().config().sink(buffer)?;
    check_interval(interval)?;
    sink.buffer.set_interval(interval);
    Ok(())
}

/// What a buffer has lost.
pub fn buffer_stats(buffer: u64) -> Result<BufferStats, Error> {
    let sink = Service::get().config().sink(buffer)?;
    Ok(BufferStats::of(&sink))
}

/// Delivers all that a buffer holds or is owed.
pub fn flush_buffer(buffer: u64, timeout: Duration) -> Result<(), Error> {
    let sink = Service::get().config().sink(buffer)?;
    flush(&[sink], Instant::now().checked_add(timeout))
}

/// Flushes every buffer that a context routes to.
pub fn flush_context(context: u64, timeout: Duration) -> Result<(), Error> {
    let mut config = Service::get().config();
    let mut sinks: Vec<_> = config.context(context)?.sinks().cloned().collect();
    drop(config);
    sinks.sort_by_key(|sink| sink.buffer.id());
    sinks.dedup_by_key(|sink| sink.buffer.id());
    flush(&sinks, Instant::now().checked_add(timeout))
}

/// Flushes every buffer, as before the process is aborted.
pub fn flush_all(timeout: Duration) -> Result<(), Error> {
    let sinks: Vec<_> = Service::get().config().sinks.values().cloned().collect();
    flush(&sinks, Instant::now().checked_add(timeout))
}

pub(crate) fn flush(sinks: &[Arc<Sink>], deadline: Option<Instant>) -> Result<(), Error> {
    refuse_in_callback()?;
    // Every step is tried even if one times out: the others may still deliver.
    let mut done = gather_finished_work(deadline);
    done &= Service::get().wait_for_retracted(deadline);
    for sink in sinks {
        done &= sink.buffer.flush(deadline);
    }
    if done { Ok(()) } else { Err(Error::TimedOut) }
}

/// Delivers what is left in a buffer, drops its callback and frees its rings.
pub fn destroy_buffer(buffer: u64) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    config.sink(buffer)?;
    refuse_in_callback()?;
    let sink = config.remove_sink(buffer)?;
    service.publish(config);
    service.shared.rcu.synchronize(None);
    // SAFETY: no snapshot with a route to it is current, the sections that could have seen an
    // older one have ended, and only we took it out of the configuration.
    unsafe { sink.buffer.close(None) };
    Ok(())
}

fn refuse_in_callback() -> Result<(), Error> {
    if in_callback() { Err(Error::InCallback) } else { Ok(()) }
}
