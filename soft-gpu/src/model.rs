//! The GPUs that the software GPU can claim to be.

use std::ffi::CStr;

#[derive(Debug)]
pub(crate) struct Model {
    pub(crate) architecture: &'static str,
    /// Tools recognise the software GPU by the first two words.
    pub(crate) product: &'static CStr,
    /// The architecture as the driver spells it.
    pub(crate) target_version: u64,
    pub(crate) pci_device: u64,
}

/// The first is the default.
pub(crate) static MODELS: [Model; 2] = [
    // An MI210.
    Model {
        architecture: "gfx90a",
        product: c"ringtrace soft-gpu (gfx90a)",
        target_version: 90010,
        pci_device: 0x740f,
    },
    // A partition of an MI300X that has one of its dies.
    Model {
        architecture: "gfx942",
        product: c"ringtrace soft-gpu (gfx942)",
        target_version: 90402,
        pci_device: 0x74a1,
    },
];
