//! What can be learnt from a trace: a report, a comparison of two runs, and other tools' formats.
//!
//! Nothing here prints. Long work tells an [`Observer`] how far it has come.

pub mod diff;
mod drops;
pub mod export;
mod filter;
mod job_clock;
mod observer;
pub mod overview;
mod ranges;
pub mod report;
pub mod schema;
pub mod text;

pub use filter::Filter;
pub use observer::Observer;
