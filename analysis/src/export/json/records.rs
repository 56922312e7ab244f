//! The records of rocprofv3's JSON. They hold none of a user's text, so they need no escaping.

use crate::export::columns::SCRATCH_FLAGS;
use crate::export::event::{Event, EventKind};
use crate::export::rocprofv3::kinds;
use ringtrace_trace::View;
use ringtrace_trace::catalog::Agent;
use ringtrace_trace::view::Dispatch;
use serde_json::{Value, json};
use std::fmt::{self, Display, Formatter};

/// An element of `buffer_records`.
pub(super) struct Record<'a> {
    pub(super) event: &'a Event<'a>,
    pub(super) times_ns: (u64, u64),
    pub(super) external: u64,
}

/// An element of `counter_collection`, up to where its values go.
pub(super) struct CountersHead<'a>(pub(super) Record<'a>);

fn handle(f: &mut Formatter<'_>, key: &str, number: impl Display) -> fmt::Result {
    write!(f, r#","{key}":{{"handle":{number}}}"#)
}

fn agent(f: &mut Formatter<'_>, key: &str, agent: Option<&Agent>) -> fmt::Result {
    handle(f, key, agent.map_or(0, |agent| agent.id))
}

fn sides(f: &mut Formatter<'_>, key: &str, [x, y, z]: [impl Display; 3]) -> fmt::Result {
    write!(f, r#","{key}":{{"x":{x},"y":{y},"z":{z}}}"#)
}

impl Record<'_> {
    fn ids_and_times(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let (internal, external) = (self.event.correlation, self.external);
        let (start_ns, end_ns) = self.times_ns;
        write!(f, r#""correlation_id":{{"internal":{internal},"external":{external}}},"#)?;
        write!(f, r#""start_timestamp":{start_ns},"end_timestamp":{end_ns}"#)
    }

    fn dispatch_info(&self, f: &mut Formatter<'_>, kernel: &Dispatch<'_>) -> fmt::Result {
        let id = kernel.kernel.map_or(0, |kernel| kernel.id);
        write!(
            f,
            r#","dispatch_info":{{"kernel_id":{id},"dispatch_id":{}"#,
            self.event.dispatch_id
        )?;
        agent(f, "agent_id", kernel.agent)?;
        handle(f, "queue_id", self.event.queue)?;
        write!(f, r#","private_segment_size":{}"#, kernel.scratch_bytes)?;
        write!(f, r#","group_segment_size":{}"#, kernel.lds_bytes)?;
        sides(f, "workgroup_size", kernel.workgroup)?;
        sides(f, "grid_size", kernel.grid)?;
        f.write_str("}")
    }
}

impl Display for Record<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let event = self.event;
        let (kind, operation) = kinds::numbers(event);
        write!(f, r#"{{"kind":{kind},"operation":{operation},"thread_id":{},"#, event.thread)?;
        self.ids_and_times(f)?;
        match &event.view {
            View::Dispatch(kernel) => self.dispatch_info(f, kernel)?,
            View::Copy(copy) => {
                agent(f, "dst_agent_id", copy.destination)?;
                agent(f, "src_agent_id", copy.source)?;
                write!(f, r#","bytes":{}"#, copy.bytes)?;
            }
            View::Allocation(_) | View::Scratch(_) => {
                agent(f, "agent_id", event.agent)?;
                write!(f, r#","allocation_size":{}"#, event.amount)?;
                match SCRATCH_FLAGS.get(event).integer() {
                    Some(flags) => {
                        handle(f, "queue_id", event.queue)?;
                        write!(f, r#","flags":{flags}"#)?;
                    }
                    None => handle(f, "address", event.address)?,
                }
            }
            _ => {}
        }
        if matches!(event.kind, EventKind::Kernel | EventKind::Copy | EventKind::Alloc) {
            handle(f, "stream_id", event.stream)?;
        }
        if let Some(timing) = event.unusual_timing() {
            write!(f, r#","timing":"{timing}""#)?;
        }
        if let Some(missing) = event.missing_end() {
            write!(f, r#","missing":"{missing}""#)?;
        }
        f.write_str("}")
    }
}

impl Display for CountersHead<'_> {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let Self(record) = self;
        write!(f, r#"{{"thread_id":{},"dispatch_data":{{"#, record.event.thread)?;
        record.ids_and_times(f)?;
        if let Some(kernel) = record.event.kernel() {
            record.dispatch_info(f, kernel)?;
        }
        f.write_str("}")?;
        handle(f, "stream_id", record.event.stream)?;
        f.write_str(r#","records":["#)
    }
}

/// The sum over a counter's instances.
pub(super) fn counter_value(event: &Event<'_>) -> Value {
    let View::Counter(it) = &event.view else { return Value::Null };
    json!({ "counter_id": { "handle": it.counter.map_or(0, |it| it.id) }, "value": it.value })
}
