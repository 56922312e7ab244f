//! The code-object registry, and the code objects in traces.

mod registry;
pub(crate) mod traces;
