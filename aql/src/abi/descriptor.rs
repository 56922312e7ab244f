//! The 64 bytes at a kernel object's address, which tell the GPU how to launch it.

use bytemuck::{Pod, Zeroable};

/// An AMDHSA kernel descriptor.
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub struct KernelDescriptor {
    /// The local memory that a workgroup needs, without what a launch adds.
    pub lds_bytes: u32,
    /// The same for a work-item's scratch memory.
    pub scratch_bytes: u32,
    /// The size of the kernel's arguments.
    pub kernarg_bytes: u32,
    reserved_before_entry: u32,
    /// From the descriptor to the kernel's first instruction, in bytes.
    pub entry_offset: i64,
    reserved_after_entry: [u32; 5],
    resources_3: u32,
    resources_1: u32,
    resources_2: u32,
    properties: u16,
    reserved: [u16; 3],
}

const _: () = assert!(size_of::<KernelDescriptor>() == 64);

/// The registers that a kernel asks for: what it uses, rounded up to the descriptor's blocks.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Registers {
    pub vector: u32,
    pub accumulation: u32,
    pub scalar: u32,
}

impl KernelDescriptor {
    /// Decodes the counts, whose units depend on the `architecture`, such as `gfx90a`.
    pub fn registers(&self, architecture: &str) -> Registers {
        let vector_blocks = (self.resources_1 & 0x3f) + 1;
        let gfx10_or_later = architecture.starts_with("gfx1");
        let scalar =
            if gfx10_or_later { 128 } else { ((self.resources_1 >> 6 & 0xf) / 2 + 1) * 16 };
        if ["gfx90a", "gfx94", "gfx95"].iter().any(|family| architecture.starts_with(family)) {
            // One file holds both sorts; the accumulators begin at an offset.
            let vector = ((self.resources_3 & 0x3f) + 1) * 4;
            return Registers {
                vector,
                accumulation: (vector_blocks * 8).saturating_sub(vector),
                scalar,
            };
        }
        let wave32 = self.properties & 1 << 10 != 0;
        let block = if wave32 { 8 } else { 4 };
        // These address 1,024 registers with the same six bits.
        let block = if architecture.starts_with("gfx125") { 2 * block } else { block };
        let vector = vector_blocks * block;
        Registers {
            vector,
            accumulation: if architecture == "gfx908" { vector } else { 0 },
            scalar,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn register_counts_follow_the_architecture() {
        let mut descriptor =
            KernelDescriptor { resources_1: 5 << 6 | 7, resources_3: 9, ..Default::default() };
        let counts = |descriptor: &KernelDescriptor, architecture| {
            let Registers { vector, accumulation, scalar } = descriptor.registers(architecture);
            (vector, accumulation, scalar)
        };
        assert_eq!(counts(&descriptor, "gfx906"), (32, 0, 48));
        assert_eq!(counts(&descriptor, "gfx908"), (32, 32, 48));
        assert_eq!(counts(&descriptor, "gfx90a"), (40, 24, 48));
        assert_eq!(counts(&descriptor, "gfx942"), (40, 24, 48));
        descriptor.properties = 1 << 10;
        assert_eq!(counts(&descriptor, "gfx1100"), (64, 0, 128));
        assert_eq!(counts(&descriptor, "gfx1201"), (64, 0, 128));
        assert_eq!(counts(&descriptor, "gfx1250"), (128, 0, 128));
    }
}
