//! What can be learnt from a trace: a report, a comparison of two runs, and other tools' formats.
//!
//! Nothing here prints. Long work tells an [`Observer`] how far it has come.

pub mod diff;
mod drops;
pub mod explain;
pub mod export;
mod filter;
mod instances;
mod intervals;
mod job_clock;
pub mod live;
pub mod moment;
mod names;
mod observer;
pub mod overview;
mod parallel;
mod range_names;
mod ranges;
pub mod report;
pub mod schema;
pub mod snapshot;
mod stacks;
mod steps;
pub mod text;
mod ties;

pub use filter::Filter;
pub use observer::Observer;
