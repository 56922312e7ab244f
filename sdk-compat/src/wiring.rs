//! Building what the clients asked for out of ringtrace's contexts and buffers.

use crate::abi::callback_kind;
use crate::buffer::Buffer;
use crate::channel::{Channel, Outbox};
use crate::context::{self, Context};
use crate::domain::{KINDS, select, translate};
use crate::external::{self, Key};
use crate::hip_objects::Object;
use crate::{code_objects, ranges, threads};
use ringtrace::{BufferOptions, Error, Work};

/// Runs once, when the last client has initialised. It starts none of their contexts.
pub(crate) fn build() {
    make_ids_dense();
    code_objects::watch();
    if let Err(error) = build_parts() {
        ringtrace::warn(&format!("rocprofiler-sdk's clients will get no records: {error}"));
    }
}

fn build_parts() -> Result<(), Error> {
    watch_work()?;
    let mut has_shared_flusher = false;
    for context in context::all() {
        let parts = parts_of(context, &mut has_shared_flusher)?;
        context.parts.get_or_init(|| parts);
    }
    Ok(())
}

/// The SDK's correlation ids count up by one, and clients that note each HIP call under its id rely
/// on that: rpd indexes a table by it, and Kineto keeps it in an `int`. Beside a callback, a shared
/// counter costs little. Other clients get small blocks, which keep a buffered call cheap.
fn make_ids_dense() {
    let sees_calls =
        |context: &Context| context.callback_for(callback_kind::HIP_RUNTIME_API).is_some();
    let ids = if context::all().any(sees_calls) { 1 } else { 64 };
    ringtrace::internal::limit_correlation_blocks(ids);
}

/// The SDK delivers the work that began while a context ran, however late that ends.
fn new_part() -> Result<ringtrace::Context, Error> {
    let part = ringtrace::Context::new();
    part.keep_late_work()?;
    Ok(part)
}

fn watch_work() -> Result<(), Error> {
    let part = new_part()?;
    part.on_work(begin_work)?;
    ringtrace::internal::on_lost_record(forget_record);
    ringtrace::internal::start_unchecked(part)
}

/// Has each context that will get a record of the work choose its external id.
fn begin_work(work: &mut Work) {
    // The SDK shows only their kernels, and its clients would count the time twice.
    if work.by_kernel {
        return;
    }
    let Some(traced) = translate(work.kind, work.operation) else { return };
    for context in context::all().filter(|context| context.is_running()) {
        let mut chosen = None;
        for channel in context.channels().filter(|channel| channel.wants(traced)) {
            let choose = || context.choose_external(traced, work.thread.into(), work.correlation);
            let id = *chosen.get_or_insert_with(choose);
            if id != 0 && work.ticket == 0 {
                work.ticket = external::new_ticket();
            }
            channel.external.keep(Key::Work { ticket: work.ticket.into() }, id);
            if context.retirement_buffer().is_some() {
                context.holds.hold(work.correlation);
            }
        }
    }
}

/// Undoes what was kept for a record that one buffer dropped, or that none gets as its work failed.
fn forget_record(buffer: Option<u64>, lost: &Work) {
    if lost.by_kernel {
        return;
    }
    let Some(traced) = translate(lost.kind, lost.operation) else { return };
    let lacks_it = |channel: &&Channel| match buffer {
        Some(id) => channel.rings.get().is_some_and(|rings| rings.to_raw() == id),
        None => channel.wants(traced),
    };
    for context in context::all() {
        for channel in context.channels().filter(lacks_it) {
            channel.forget(lost, traced);
        }
    }
}

/// One of ringtrace's contexts routes a kind to one buffer, so each channel gets its own.
fn parts_of(
    context: &'static Context,
    has_shared_flusher: &mut bool,
) -> Result<Vec<ringtrace::Context>, Error> {
    let services = context.buffered.iter().filter_map(|service| service.get());
    let mut buffers: Vec<_> = services.map(|service| service.buffer).collect();
    buffers.sort_by_key(|buffer| buffer.id);
    buffers.dedup_by_key(|buffer| buffer.id);

    let mut parts = Vec::new();
    for buffer in buffers.into_iter().map(Some).chain([None]) {
        let channel = Channel::new(context, buffer);
        let routes = channel.routes();
        if routes.is_empty() {
            continue;
        }
        let rings = open(&context.channels[context.channels.push(channel)], has_shared_flusher)?;
        let part = new_part()?;
        for (kind, operations) in routes {
            part.route_operations(kind, &operations, rings)?;
        }
        parts.push(part);
    }

    let part = new_part()?;
    for kind in KINDS.into_iter().filter(|kind| kind.is_api()) {
        let operations = select(kind, |traced| context.follows(traced));
        if !operations.is_empty() {
            part.on_operations(kind, &operations, |call| context.on_call(call))?;
        }
    }
    parts.push(part);
    for object in [Object::Stream, Object::Graph] {
        if let Some(service) = context.callback_for(object.kind()) {
            let part = new_part()?;
            object.follow(context, service, part)?;
            parts.push(part);
        }
    }
    ranges::follow(context)?;
    Ok(parts)
}

fn open(
    channel: &'static Channel,
    has_shared_flusher: &mut bool,
) -> Result<ringtrace::Buffer, Error> {
    // Callbacks are due as soon as their records are written.
    let for_callbacks =
        || BufferOptions::default().watermark(1).patience(crate::buffer::STALL_TIMEOUT);
    let mut options = channel.buffer.map_or_else(for_callbacks, Buffer::options);
    options.serves_sdk = true;
    let mut outbox = Outbox::default();
    let create =
        || ringtrace::Buffer::new(options, move |batch| channel.receive(batch, &mut outbox));
    let starts_thread = channel.buffer.is_some_and(Buffer::has_own_thread)
        || !std::mem::replace(has_shared_flusher, true);
    let rings = if starts_thread { threads::announced(create) } else { create() }?;
    Ok(*channel.rings.get_or_init(|| rings))
}
