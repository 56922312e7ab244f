//! The APIs whose calls are traced.

pub(crate) mod hip;
pub(crate) mod hsa;
pub mod roctx;
