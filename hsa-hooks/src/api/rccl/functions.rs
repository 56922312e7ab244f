//! RCCL's functions, in the order of its table. A function's slot is its operation in records.

use super::call::trace;
use crate::api::hsa::wrappers::Word;
use crate::hook_table::{Originals, hook_table};
use ringtrace_aql::abi::Ptr;
use ringtrace_core::Kind;
use ringtrace_core::catalog::{ArgumentType, KindInfo, OperationInfo};
use std::mem::MaybeUninit;

/// A `ncclUniqueId`.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct UniqueId(pub(super) [u8; 128]);

impl Word for UniqueId {
    const TYPE: ArgumentType = ArgumentType::structure::<Self>();

    fn word(&self) -> u64 {
        std::ptr::from_ref(self) as u64
    }
}

pub(super) struct Info {
    pub(super) name: &'static str,
    arguments: &'static [(&'static str, ArgumentType)],
}

pub(super) static ORIGINALS: Originals<{ FUNCTIONS.len() }> = Originals::new();

pub(super) fn wrapper(slot: usize) -> Ptr {
    WRAPPERS[slot].0
}

macro_rules! functions {
    ($(fn $name:ident($($argument:ident: $type:ty),*) -> $result:ty;)*) => {
        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, PartialEq, Eq)]
        #[repr(u16)]
        pub(super) enum Function { $($name),* }

        pub(super) const FUNCTIONS: &[Info] = &[$(Info {
            name: stringify!($name),
            arguments: &[$((stringify!($argument), <$type>::TYPE)),*],
        }),*];

        hook_table! { $(fn $name($($argument: $type),*) -> $result {
            let original = ORIGINALS.get(Function::$name as usize);
            let mut returned = MaybeUninit::<$result>::uninit();
            // SAFETY: the address came from this function's slot, the arguments are the program's
            // own, and `trace` returns only after the closure has.
            unsafe {
                let original = std::mem::transmute::<Ptr, Signature>(original);
                let mut call = || returned.write(original($($argument),*)).word() as i64;
                trace(Function::$name, &[$($argument.word()),*], &mut call);
                returned.assume_init()
            }
        })* }
    };
}

functions! {
    fn ncclAllGather(sendbuff: Ptr, recvbuff: Ptr, sendcount: usize, datatype: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclAllReduce(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, op: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclAllToAll(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclAllToAllv(sendbuff: Ptr, sendcounts: Ptr, sdispls: Ptr, recvbuff: Ptr, recvcounts: Ptr, rdispls: Ptr, datatype: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclBroadcast(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, root: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclGather(sendbuff: Ptr, recvbuff: Ptr, sendcount: usize, datatype: i32, root: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclReduce(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, op: i32, root: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclReduceScatter(sendbuff: Ptr, recvbuff: Ptr, recvcount: usize, datatype: i32, op: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclScatter(sendbuff: Ptr, recvbuff: Ptr, recvcount: usize, datatype: i32, root: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclSend(sendbuff: Ptr, count: usize, datatype: i32, peer: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclRecv(recvbuff: Ptr, count: usize, datatype: i32, peer: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclRedOpCreatePreMulSum(op: Ptr, scalar: Ptr, datatype: i32, residence: i32, comm: Ptr) -> i32;
    fn ncclRedOpDestroy(op: i32, comm: Ptr) -> i32;
    fn ncclGroupStart() -> i32;
    fn ncclGroupEnd() -> i32;
    fn ncclGetVersion(version: Ptr) -> i32;
    fn ncclGetUniqueId(out: Ptr) -> i32;
    fn ncclCommInitRank(newcomm: Ptr, nranks: i32, commId: UniqueId, myrank: i32) -> i32;
    fn ncclCommInitAll(comms: Ptr, ndev: i32, devlist: Ptr) -> i32;
    fn ncclCommInitRankConfig(comm: Ptr, nranks: i32, commId: UniqueId, myrank: i32, config: Ptr) -> i32;
    fn ncclCommFinalize(comm: Ptr) -> i32;
    fn ncclCommDestroy(comm: Ptr) -> i32;
    fn ncclCommAbort(comm: Ptr) -> i32;
    fn ncclCommSplit(comm: Ptr, color: i32, key: i32, newcomm: Ptr, config: Ptr) -> i32;
    fn ncclGetErrorString(code: i32) -> Ptr;
    fn ncclGetLastError(comm: Ptr) -> Ptr;
    fn ncclCommGetAsyncError(comm: Ptr, asyncError: Ptr) -> i32;
    fn ncclCommCount(comm: Ptr, count: Ptr) -> i32;
    fn ncclCommCuDevice(comm: Ptr, devid: Ptr) -> i32;
    fn ncclCommUserRank(comm: Ptr, rank: Ptr) -> i32;
    fn ncclMemAlloc(ptr: Ptr, size: usize) -> i32;
    fn ncclMemFree(ptr: Ptr) -> i32;
    fn mscclLoadAlgo(mscclAlgoFilePath: Ptr, mscclAlgoHandle: Ptr, rank: i32) -> i32;
    fn mscclRunAlgo(sendBuff: Ptr, sendCounts: Ptr, sDisPls: Ptr, recvBuff: Ptr, recvCounts: Ptr, rDisPls: Ptr, count: usize, dataType: i32, root: i32, peer: i32, op: i32, mscclAlgoHandle: i32, comm: Ptr, stream: Ptr) -> i32;
    fn mscclUnloadAlgo(mscclAlgoHandle: i32) -> i32;
    fn ncclCommRegister(comm: Ptr, buff: Ptr, size: usize, handle: Ptr) -> i32;
    fn ncclCommDeregister(comm: Ptr, handle: Ptr) -> i32;
    fn ncclAllReduceWithBias(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, op: i32, comm: Ptr, stream: Ptr, acc: Ptr) -> i32;
    fn ncclCommShrink(comm: Ptr, excludeRanksList: Ptr, excludeRanksCount: i32, newcomm: Ptr, config: Ptr, shrinkFlags: i32) -> i32;
    fn ncclCommWindowRegister(comm: Ptr, buff: Ptr, size: usize, win: Ptr, winFlags: i32) -> i32;
    fn ncclCommWindowDeregister(comm: Ptr, win: Ptr) -> i32;
    fn ncclAlltoAll(sendbuff: Ptr, recvbuff: Ptr, count: usize, datatype: i32, comm: Ptr, stream: Ptr) -> i32;
    fn ncclAlltoAllv(sendbuff: Ptr, sendcounts: Ptr, sdispls: Ptr, recvbuff: Ptr, recvcounts: Ptr, rdispls: Ptr, datatype: i32, comm: Ptr, stream: Ptr) -> i32;
}

/// The RCCL_API kind, for the catalog.
pub(crate) fn kind() -> KindInfo {
    let describe = |info: &Info| {
        let mut operation = OperationInfo::named(info.name);
        (operation.arguments, operation.argument_types) = info.arguments.iter().copied().unzip();
        operation
    };
    ringtrace_core::kind::api_domain(Kind::RCCL_API, FUNCTIONS.iter().map(describe).collect())
}
