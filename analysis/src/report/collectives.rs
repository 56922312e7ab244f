//! Telling the kernels in which ranks wait for one another.

use crate::text::demangled_briefly;
use regex_lite::Regex;
use ringtrace_demangle::symbol_matches;

/// Patterns for a kernel's name without its template arguments, or for a symbol that we cannot
/// demangle.
const KNOWN: [&str; 6] = [
    // RCCL, and the MSCCL that it carries.
    r"^(_ZN?\d+)?(nccl|rccl|msccl)",
    // The custom all-reduce of vLLM, SGLang and AITER.
    "cross_device_",
    // QuickReduce, PyTorch's symmetric memory, and others that say what they are. The first letter
    // must begin a word, or `small_reduce` would match.
    "(^|[^a-z])(all_?[Rr]educe|all_?[Gg]ather|reduce_?[Ss]catter|all_?[Tt]o_?[Aa]ll)",
    "AllReduce|AllGather|ReduceScatter|AllToAll",
    // Expert parallelism: DeepEP and MoRI.
    r"deep_ep(::|\d+)(intranode|internode)",
    "Ep(Dispatch|Combine)(Intra|Inter)Node",
];

/// Whether a collective's symbol is one of RCCL's own.
pub(crate) fn is_rccls(symbol: &str) -> bool {
    let name = demangled_briefly(symbol);
    ["nccl", "rccl", "msccl"].iter().any(|prefix| name.starts_with(prefix))
}

pub(super) struct Collectives {
    known: Regex,
    /// From `--collective`.
    further: Option<Regex>,
}

impl Collectives {
    pub(super) fn new(further: Option<Regex>) -> Self {
        Self { known: Regex::new(&KNOWN.join("|")).expect("the patterns are tested"), further }
    }

    pub(super) fn includes(&self, symbol: &str) -> bool {
        let name = demangled_briefly(symbol);
        let plain_name = name.split('<').next().unwrap_or_default();
        let is_named = |pattern: &Regex| symbol_matches(pattern, symbol);
        self.known.is_match(plain_name) || self.further.as_ref().is_some_and(is_named)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_frameworks_kernels_are_collectives_and_their_lookalikes_are_not() {
        let collectives = Collectives::new(None);
        for symbol in [
            "_Z21ncclDevKernel_GenericP11ncclDevCommmP8ncclWork",
            "ncclKernel_SendRecv_RING_SIMPLE_Sum_int8_t",
            "_Z34mscclKernel_Sum_float_Simple_falseP11ncclDevComm",
            "_ZN4vllm26cross_device_reduce_1stageIfLi8EEEvPv",
            "_ZN5aiter33reduce_scatter_cross_device_storeIDF16bLi2EEEvPv",
            "_ZN11quickreduce27allreduce_prototype_twoshotIfEEvPv",
            "_ZN12_GLOBAL__N_126two_shot_all_reduce_kernelIfEEvPv",
            "_ZN7deep_ep9intranode7combineIfEEvPv",
            "EpDispatchIntraNodeKernel_bf16",
        ] {
            assert!(collectives.includes(symbol), "{symbol}");
        }
        for symbol in [
            "__amd_rocclr_copyBuffer",
            "_Z4packP11ncclDevComm",
            "small_reduce_kernel",
            "_Z13reduce_kernelI9AllReduceEvPv",
            "scatter_reduce",
        ] {
            assert!(!collectives.includes(symbol), "{symbol}");
        }
    }
}
