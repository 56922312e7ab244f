//! The HSA runtime's calls.

mod overrides;
pub(crate) mod unknown_functions;
pub(crate) mod wrappers;
