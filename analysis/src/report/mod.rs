//! Where a trace's time went, from one pass over it. `docs/report.md` explains the figures.

#![allow(missing_docs)]

mod collectives;
mod devices;
mod durations;
mod gaps;
mod gpu_row;
mod helper_threads;
mod interval_union;
mod intervals;
mod json;
mod kernels;
mod longest;
mod memory;
mod pass;
mod range_names;
mod range_times;
mod ranks;
mod recorded;
mod regions;
mod replays;
mod slowest_rank;
mod summary;

pub use gaps::Gap;
pub use gpu_row::{Cell, GpuRow};
pub use kernels::{CounterSum, KernelRow};
pub use regions::RegionRow;
pub use slowest_rank::{Evidence, SlowestRank, Verdict};
pub use summary::Summary;
