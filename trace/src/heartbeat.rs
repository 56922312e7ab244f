//! A process's signs of life. One that hangs writes no records, so nothing else would say for how
//! long it has hung, where its threads are, or whether it is still there.

use crate::block::{Header, block_type};
use crate::varint::{Input, Put};
use ringtrace_records::Kind;

/// The most calls that a heartbeat lists.
const MAX_CALLS: usize = 4096;

/// The process was alive and recording, and the trace was up to date.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Heartbeat {
    /// When.
    pub at_ns: u64,
    /// By this time a process that lives on writes records or another heartbeat.
    pub next_ns: u64,
    /// The calls that its threads had not left, each thread's outermost first.
    pub calls: Vec<UnfinishedCall>,
}

/// A HIP or RCCL call that had not returned.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct UnfinishedCall {
    /// The thread's id.
    pub thread: u32,
    /// Which API.
    pub kind: Kind,
    /// Which function of it.
    pub operation: u16,
    /// The id that its record would have.
    pub correlation: u64,
    /// When it was first seen, which is up to a quarter of a second after its start.
    pub seen_ns: u64,
}

impl Heartbeat {
    pub(crate) fn encode(&self) -> (Header, Vec<u8>) {
        let mut header = Header::of(block_type::HEARTBEAT);
        header.first_ns = self.at_ns;
        header.last_ns = self.next_ns;
        let mut body = Vec::new();
        let calls = &self.calls[..self.calls.len().min(MAX_CALLS)];
        body.number(calls.len() as u64);
        for call in calls {
            body.number(call.thread.into());
            body.number(call.kind.0.into());
            body.number(call.operation.into());
            body.number(call.correlation);
            body.number(call.seen_ns);
        }
        (header, body)
    }

    pub(crate) fn decode(header: &Header, body: &[u8]) -> Option<Self> {
        let calls = Input(body).list(MAX_CALLS, |input| {
            Some(UnfinishedCall {
                thread: input.small()?,
                kind: Kind(input.small()?),
                operation: input.small()?,
                correlation: input.number()?,
                seen_ns: input.number()?,
            })
        })?;
        Some(Self { at_ns: header.first_ns, next_ns: header.last_ns, calls })
    }
}
