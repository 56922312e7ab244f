//! The kinds that tracers register.

use super::service::Service;
use crate::catalog::{Definition, KindInfo};
use crate::field::{FieldInfo, MAX_FIELDS};
use crate::hot_path::names::extend_catalog;
use crate::kind::{FIRST_CUSTOM, MAX_KINDS, MAX_OPERATIONS};
use crate::wire::MAX_PAYLOAD;
use crate::{Error, Kind, live_catalog};
use std::collections::HashSet;

/// Says what is wrong with a tracer's description of a kind, if anything is.
pub fn check_kind(wanted: &KindInfo) -> Result<(), Error> {
    let KindInfo { name, operations, fields, .. } = wanted;
    let payload_bytes = wanted.payload_bytes as usize;
    let operation_names = || operations.iter().map(|operation| &operation.name);
    let field_names = || fields.iter().map(|field| &field.name);
    let fits = |text: &String| (1..=255).contains(&text.len()) && !text.contains('\0');
    let lies_inside = |field: &FieldInfo| {
        if field.is_trailing_text() {
            field.offset == payload_bytes
        } else {
            field.offset.checked_add(field.bytes).is_some_and(|end| end <= payload_bytes)
        }
    };
    let problem = if !fits(name) || !operation_names().chain(field_names()).all(fits) {
        "a name must have 1 to 255 bytes, none of them NUL"
    } else if !(1..=MAX_OPERATIONS).contains(&operations.len()) {
        "a kind must have 1 to 1024 operations"
    } else if HashSet::<_>::from_iter(operation_names()).len() != operations.len() {
        "a kind's operations must have different names"
    } else if payload_bytes > MAX_PAYLOAD {
        "a record's payload may have at most 8144 bytes"
    } else if fields.len() > MAX_FIELDS {
        "a kind may have at most 64 fields"
    } else if HashSet::<_>::from_iter(field_names()).len() != fields.len() {
        "a kind's fields must have different names"
    } else if !fields.iter().all(FieldInfo::has_valid_size) {
        "an integer field has 1, 2, 4 or 8 bytes, a float 4 or 8, an address 8 and an agent 2 or 4"
    } else if !fields.iter().all(lies_inside) {
        "a field must lie inside the payload, and text of no size must begin at its end"
    } else {
        return Ok(());
    };
    Err(Error::InvalidArgument(problem))
}

/// Gives a number to a kind that has been [checked](check_kind), unless the very same one has one.
pub fn register_kind(mut wanted: KindInfo) -> Result<Kind, Error> {
    let kind = extend_catalog(|writer| {
        if let Some(existing) = live_catalog().kinds().find(|info| info.name == wanted.name) {
            wanted.kind = existing.kind;
            let same = existing.kind.is_custom() && *existing == wanted;
            return if same { Ok(existing.kind) } else { Err(Error::AlreadyConfigured) };
        }
        let mut free = (FIRST_CUSTOM..MAX_KINDS as u16).map(Kind);
        let kind = free.find(|&kind| live_catalog().kind(kind).is_none());
        let kind = kind.ok_or(Error::OutOfResources("a process may register at most 192 kinds"))?;
        wanted.kind = kind;
        writer.add(Definition::Kind(wanted));
        Ok(kind)
    })?;
    // Even if it was there: the thread that added it may not have come this far.
    let service = Service::get();
    let mut config = service.config();
    let mut is_wanted = false;
    for context in config.contexts.values_mut() {
        is_wanted |= context.route_custom_kinds() && context.since.is_some();
    }
    if is_wanted {
        service.publish(config);
    }
    Ok(kind)
}

/// Sends every tracer's kind that a context has no route for to a buffer, whenever it is registered.
pub fn route_custom_kinds(context: u64, buffer: u64) -> Result<(), Error> {
    let mut config = Service::get().config();
    let sink = config.sink(buffer);
    let context = config.stopped_context(context)?;
    let sink = sink?;
    if context.custom_sink.is_some() {
        return Err(Error::AlreadyConfigured);
    }
    context.custom_sink = Some(sink);
    context.route_custom_kinds();
    Ok(())
}
