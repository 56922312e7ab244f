//! All that only ROCm 5 needs.

pub(crate) mod hip52_workarounds;
pub(crate) mod hip_callbacks;
pub(crate) mod relay;
