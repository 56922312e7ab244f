//! HIP's calls, and the streams and graphs of the work that they start.
#![expect(dead_code, reason = "the hooks that read the list are not here yet")]

mod abi;
mod catalog;
mod functions;

pub(crate) use catalog::kind;
