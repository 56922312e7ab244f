//! Everything that a tracer does to contexts and buffers, by id. The crate `ringtrace` documents
//! each call.
//!
//! No call waits, or drops a tracer's closure, while it holds the configuration lock.

use crate::callback::Callback;
use crate::catalog::{Definition, KindInfo, OperationInfo};
use crate::config::{Context, new_selection};
use crate::lifecycle::{gather_finished_work, reconfigured, spawn_flusher};
use crate::service::{Service, new_id};
use crate::sink::{Sink, check_interval};
use crate::snapshot::Rule;
use crate::wire::MAX_PAYLOAD;
use crate::{Batch, BufferOptions, BufferStats, Call, Error, Kind, in_callback, live_catalog};
use std::collections::HashSet;
use std::sync::Arc;
use std::time::{Duration, Instant};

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
    service.outwait_hooks();
    removed.into_iter().for_each(|rule| rule.to.remove());
    chooser.into_iter().for_each(|chooser| chooser.remove());
    Ok(())
}

/// Calls `callback` whenever the catalog has grown, before any record needs the new entries.
pub fn add_watcher(context: u64, callback: Box<dyn Fn() + Send + Sync>) -> Result<(), Error> {
    add_sole_callback(context, |context| &mut context.watcher, callback)
}

/// Puts `callback` in a place of a stopped context's that has room for one.
pub(crate) fn add_sole_callback<F: ?Sized>(
    context: u64,
    place: fn(&mut Context) -> &mut Option<Arc<Callback<F>>>,
    callback: Box<F>,
) -> Result<(), Error> {
    let mut config = Service::get().config();
    let place = place(config.stopped_context(context)?);
    if place.is_some() {
        return Err(Error::AlreadyConfigured);
    }
    *place = Some(Callback::new(callback));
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
    Service::get().outwait_hooks();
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
    removed.callbacks.iter().for_each(|rule| rule.to.remove());
    removed.watcher.iter().for_each(|watcher| watcher.remove());
    removed.chooser.iter().for_each(|chooser| chooser.remove());
    removed.work_callback.iter().for_each(|callback| callback.remove());
    Ok(())
}

/// A new buffer that delivers to `callback`.
pub fn create_buffer(
    options: BufferOptions,
    callback: impl FnMut(&Batch<'_>) + Send + 'static,
) -> Result<u64, Error> {
    let (own_thread, settings) = (options.own_thread, options.checked()?);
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
    let sink = Sink::new(service, flusher, id, settings, callback);
    config.sinks.insert(id, Arc::new(sink));
    Ok(id)
}

/// Changes the longest that a buffer's records wait.
pub fn set_buffer_interval(buffer: u64, interval: Option<Duration>) -> Result<(), Error> {
    let sink = Service::get().config().sink(buffer)?;
    check_interval(interval).map(|()| sink.buffer.set_interval(interval))
}

/// What a buffer has lost.
pub fn buffer_stats(buffer: u64) -> Result<BufferStats, Error> {
    Ok(Service::get().config().sink(buffer)?.stats())
}

/// Delivers all that a buffer holds or is owed.
pub fn flush_buffer(buffer: u64, timeout: Duration) -> Result<(), Error> {
    let sink = Service::get().config().sink(buffer)?;
    flush(&[sink], Instant::now().checked_add(timeout))
}

/// Flushes every buffer that a context routes to.
pub fn flush_context(context: u64, timeout: Duration) -> Result<(), Error> {
    let mut config = Service::get().config();
    let mut sinks: Vec<_> =
        config.context(context)?.routes.iter().map(|rule| Arc::clone(&rule.to)).collect();
    drop(config);
    sinks.sort_by_key(|sink| sink.buffer.id());
    sinks.dedup_by_key(|sink| sink.buffer.id());
    flush(&sinks, Instant::now().checked_add(timeout))
}

pub(crate) fn flush(sinks: &[Arc<Sink>], deadline: Option<Instant>) -> Result<(), Error> {
    refuse_in_callback()?;
    // Every step is tried even if one times out: the others may still deliver.
    let mut done = gather_finished_work(deadline);
    done &= Service::get().settle(deadline);
    for sink in sinks {
        done &= sink.buffer.flush(deadline);
    }
    done.then_some(()).ok_or(Error::TimedOut)
}

/// Delivers what is left in a buffer, drops its callback and frees its rings.
pub fn destroy_buffer(buffer: u64) -> Result<(), Error> {
    let service = Service::get();
    let mut config = service.config();
    config.sink(buffer)?;
    refuse_in_callback()?;
    let sink = config.remove_sink(buffer)?;
    service.publish(config);
    service.hooks.outwait(None);
    // SAFETY: no snapshot with a route to it is current, the sections that could have seen an
    // older one have ended, and only we took it out of the configuration.
    unsafe { sink.buffer.close(None) };
    Ok(())
}

/// The kind called `name`, which is made unless the very same one exists.
pub fn register_kind(name: &str, operations: &[&str], payload_bytes: usize) -> Result<Kind, Error> {
    let fits = |text: &str| (1..=255).contains(&text.len()) && !text.contains('\0');
    if !fits(name) || !operations.iter().all(|name| fits(name)) {
        return Err(Error::InvalidArgument("a name must have 1 to 255 bytes, none of them NUL"));
    }
    if !(1..=Kind::OPERATION_LIMIT).contains(&operations.len()) {
        return Err(Error::InvalidArgument("a kind must have 1 to 1024 operations"));
    }
    if HashSet::<_>::from_iter(operations).len() != operations.len() {
        return Err(Error::InvalidArgument("a kind's operations must have different names"));
    }
    if payload_bytes > MAX_PAYLOAD {
        return Err(Error::InvalidArgument("a record's payload may have at most 8144 bytes"));
    }
    let mut wanted = KindInfo {
        kind: Kind::default(),
        name: name.into(),
        operations: operations.iter().map(|name| OperationInfo::named(name)).collect(),
        payload_bytes: payload_bytes as u32,
    };
    Service::get().extend_catalog(|writer| {
        if let Some(existing) = live_catalog().kinds().find(|info| info.name == name) {
            wanted.kind = existing.kind;
            let same = existing.kind.is_custom() && *existing == wanted;
            return same.then_some(existing.kind).ok_or(Error::AlreadyConfigured);
        }
        let mut free = (Kind::FIRST_CUSTOM..Kind::LIMIT as u16).map(Kind);
        let kind = free.find(|&kind| live_catalog().kind(kind).is_none());
        let kind = kind.ok_or(Error::OutOfResources("a process may register at most 192 kinds"))?;
        writer.add(Definition::Kind(KindInfo { kind, ..wanted }));
        Ok(kind)
    })
}

fn refuse_in_callback() -> Result<(), Error> {
    if in_callback() { Err(Error::InCallback) } else { Ok(()) }
}
