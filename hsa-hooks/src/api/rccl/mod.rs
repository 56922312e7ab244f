//! RCCL's calls, and the collectives that they launch.
//!
//! Every function that RCCL exports calls through one [`table`], so hooking that sees all callers,
//! however they found the function. AMD's builds hand the table over, and in others we find it.
//!
//! A *transfer* is a collective, a send or a receive. Transfers are numbered whether or not they
//! are traced, since ranks that are recorded at different times must agree on the numbers.

mod call;
mod communicators;
mod functions;
pub(super) mod graphs;
mod table;
mod transfer;

pub(crate) use functions::kind;
pub(crate) use table::{adopt_loaded, library_loaded, take_table};
