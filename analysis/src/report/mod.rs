//! Where a trace's time went, from one pass over it. `docs/report.md` explains the figures.

#![allow(missing_docs)]

mod calls;
mod collectives;
mod devices;
mod durations;
mod epoch_times;
mod findings;
mod gaps;
mod gpu_row;
mod helper_threads;
mod holdings;
mod host_waits;
mod interval_union;
mod job;
mod json;
mod kernels;
mod launchers;
mod longest;
mod memory;
mod occupancy;
mod pass;
mod quarters;
mod range_times;
mod ranks;
mod recorded;
mod regions;
mod replays;
mod sites;
mod slowest_rank;
mod stalls;
mod start_up;
mod summary;
mod tool_records;
mod verdict;

pub use calls::CallSum;
pub(crate) use calls::Role;
pub(crate) use collectives::is_rccls;
pub use durations::Statistics;
pub use findings::{device_name, in_range};
pub use gaps::Gap;
pub(crate) use gaps::REPAIR_MARGIN_NS;
pub use gpu_row::{Cell, GpuRow};
pub use holdings::{Failure, Holding};
pub(crate) use interval_union::IntervalUnion;
pub use job::ThreadRow;
pub use kernels::{CounterSum, KernelRow, Shape};
pub(crate) use longest::Longest;
pub use occupancy::Split;
pub use regions::RegionRow;
pub(crate) use regions::older_half;
pub(crate) use replays::MAX_REPLAYS;
pub use sites::SiteRow;
pub use slowest_rank::{Evidence, SlowestRank, Verdict};
pub use summary::{Settings, Summary, UnfinishedRow};
pub use verdict::Conclusion;
