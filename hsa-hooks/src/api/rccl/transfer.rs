//! What a call asks RCCL to move, and the record of that.

use super::communicators::Communicator;
use super::functions::Function;
use ringtrace_core::operations::collective::*;
use ringtrace_core::{Kind, Origin, emit_with_stack, interest, wire};

/// The peer of an operation that has none.
const NONE: u64 = u64::MAX;

/// A collective, send or receive that has been asked for.
#[derive(Clone, Copy)]
pub(super) struct Transfer {
    pub(super) communicator: &'static Communicator,
    /// The `hipStream_t`.
    pub(super) stream: u64,
    operation: u16,
    count: u64,
    data_type: u32,
    peer: i32,
}

impl Transfer {
    /// `None` if the function asks for none, or RCCL refuses its communicator.
    ///
    /// # Safety
    /// `arguments` are those of a call of `function` that is under way.
    #[inline(always)]
    pub(super) unsafe fn of(function: Function, arguments: &[u64]) -> Option<Self> {
        use Function::*;
        let (operation, [mut count, data_type, peer, handle, stream]) = match (function, arguments)
        {
            (ncclAllReduce | ncclAllReduceWithBias, &[_, _, count, of, _, comm, stream, ..]) => {
                (ALL_REDUCE, [count, of, NONE, comm, stream])
            }
            (ncclReduceScatter, &[_, _, count, of, _, comm, stream]) => {
                (REDUCE_SCATTER, [count, of, NONE, comm, stream])
            }
            (ncclAllGather, &[_, _, count, of, comm, stream]) => {
                (ALL_GATHER, [count, of, NONE, comm, stream])
            }
            (ncclAllToAll | ncclAlltoAll, &[_, _, count, of, comm, stream]) => {
                (ALL_TO_ALL, [count, of, NONE, comm, stream])
            }
            (ncclAllToAllv | ncclAlltoAllv, &[_, counts, .., of, comm, stream]) => {
                (ALL_TO_ALL_V, [counts, of, NONE, comm, stream])
            }
            (ncclReduce, &[_, _, count, of, _, root, comm, stream]) => {
                (REDUCE, [count, of, root, comm, stream])
            }
            (ncclBroadcast, _) => (BROADCAST, *arguments.last_chunk()?),
            (ncclGather, _) => (GATHER, *arguments.last_chunk()?),
            (ncclScatter, _) => (SCATTER, *arguments.last_chunk()?),
            (ncclSend, _) => (SEND, *arguments.last_chunk()?),
            (ncclRecv, _) => (RECV, *arguments.last_chunk()?),
            _ => return None,
        };
        // SAFETY: the handle is the program's communicator.
        let communicator = unsafe { Communicator::of(handle) }?;
        if operation == ALL_TO_ALL_V && count != 0 {
            let counts = std::ptr::with_exposed_provenance::<u64>(count as usize);
            let ranks = communicator.member().comm_size as usize;
            // SAFETY: the argument is an array with a count for each rank.
            let counts = unsafe { std::slice::from_raw_parts(counts, ranks) };
            count = counts.iter().copied().fold(0, u64::saturating_add);
        }
        let (data_type, peer) = (data_type as u32, peer as i32);
        Some(Self { communicator, stream, operation, count, data_type, peer })
    }

    /// Gives it the next number. If anybody wants it, `launcher` is asked who launches it.
    #[inline(always)]
    pub(super) fn launch(&self, graph_kernel: u32, launcher: impl FnOnce() -> Origin) {
        let Self { communicator, operation, count, data_type, peer, .. } = *self;
        let sequence = communicator.count(operation, peer, 1);
        let Some(wanted) = interest(Kind::COLLECTIVE, operation) else { return };
        let origin = launcher();
        let wire::Communicator { communicator, comm_rank, comm_size } = communicator.member();
        let fields = wire::Collective {
            communicator,
            sequence,
            count,
            bytes: count.saturating_mul(wire::Collective::element(data_type).1),
            range: origin.scope.range,
            comm_rank,
            comm_size,
            peer,
            data_type,
            stream: origin.scope.stream,
            graph: origin.scope.graph,
            graph_kernel,
            reserved: 0,
        };
        emit_with_stack(
            wanted,
            origin.head(Kind::COLLECTIVE, operation, 0),
            &fields,
            origin.scope.stack,
        );
    }

    /// Takes its number back, since RCCL has refused it.
    pub(super) fn take_back(&self) {
        self.communicator.count(self.operation, self.peer, -1);
    }
}
