//! Telling aqlprofile of a GPU by the newest call that it has, and what an older call cannot tell it.

use super::abi::{AGENT_INFO_V1, AGENT_INFO_V2, AgentInfo};
use super::library::Library;
use crate::Error;
use crate::abi::Handle;
use crate::counters::Shape;
use std::ffi::CString;

/// The version of the description that the library took.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Registration {
    CountsOnly,
    WithAddress,
    WithBitmap,
}

impl Registration {
    /// Why the library may read this block's counters wrongly.
    pub(super) fn doubt(self, shape: &Shape, block: &str) -> Option<&'static str> {
        // It then takes the registers of gfx1030 for those of any later GPU.
        if self == Self::CountsOnly && shape.generation() >= 10 {
            return Some(
                "this aqlprofile cannot find the GPU's registers; use the one of ROCm 7 or newer",
            );
        }
        // It then reads the first places of each shader array, whichever of them work.
        let is_misread = self != Self::WithBitmap && shape.generation() >= 11 && !is_regular(shape);
        (is_misread && block.starts_with("SQ")).then_some(
            "this aqlprofile does not know which compute units are fused off; use a newer ROCm's",
        )
    }
}

/// Whether every shader array is known to have the same units, with no hole among them.
fn is_regular(shape: &Shape) -> bool {
    let Some(bitmap) = shape.cu_bitmap else { return false };
    let arrays = shape.shader_engines * shape.arrays_per_engine;
    let Some(each) = shape.compute_units.checked_div(arrays) else { return false };
    let is_full = |&&mask: &&u32| mask.trailing_ones() == each && mask.count_ones() == each;
    bitmap.iter().filter(is_full).count() as u32 * each == shape.compute_units
}

/// `None` if the library refuses the GPU.
pub(super) fn register(
    library: &Library,
    shape: &Shape,
) -> Result<Option<(Handle, Registration)>, Error> {
    let architecture = CString::new(shape.architecture.as_str()).unwrap_or_default();
    // The library divides by the counts.
    let info = AgentInfo {
        architecture: architecture.as_ptr(),
        dies: shape.dies.max(1),
        shader_engines: shape.shader_engines.max(shape.dies).max(1),
        compute_units: shape.compute_units.max(1),
        arrays_per_engine: shape.arrays_per_engine.max(1),
        pci_domain: shape.pci_domain,
        pci_address: shape.pci_address,
        cu_bitmap: shape.cu_bitmap.unwrap_or_default(),
    };
    let library = library.lock()?;
    let mut handle = Handle::default();
    // SAFETY: each version reads only its own start of `info`, and the library copies the name. One
    // that does not know a version refuses it.
    let registration = unsafe {
        match library.register_agent_info {
            Some(register)
                if shape.cu_bitmap.is_some()
                    && register(&mut handle, &info, AGENT_INFO_V2).is_ok() =>
            {
                Registration::WithBitmap
            }
            Some(register) if register(&mut handle, &info, AGENT_INFO_V1).is_ok() => {
                Registration::WithAddress
            }
            _ if (library.aqlprofile_register_agent)(&mut handle, &info).is_ok() => {
                Registration::CountsOnly
            }
            _ => return Ok(None),
        }
    };
    Ok(Some((handle, registration)))
}

#[cfg(test)]
mod tests {
    use super::Registration::*;
    use super::*;

    /// A GPU with two shader arrays.
    fn shape(architecture: &str, masks: [u32; 2]) -> Shape {
        let mut bitmap = [0; 16];
        bitmap[..2].copy_from_slice(&masks);
        let compute_units = masks.iter().map(|mask| mask.count_ones()).sum();
        Shape { compute_units, cu_bitmap: Some(bitmap), ..Shape::nominal(architecture) }
    }

    #[test]
    fn counters_are_doubted_where_the_registration_left_out_what_they_need() {
        let doubted = |shape: &Shape, block| {
            [CountsOnly, WithAddress, WithBitmap].map(|it| it.doubt(shape, block).is_some())
        };
        assert_eq!(doubted(&shape("gfx942", [0x33f, 0xff]), "SQ"), [false; 3]);
        assert_eq!(doubted(&shape("gfx1030", [0x33f, 0xff]), "SQ"), [true, false, false]);
        assert_eq!(doubted(&shape("gfx1151", [0xff, 0xff]), "SQ"), [true, false, false]);
        for irregular in [[0x33f, 0xff], [0x3ff, 0xff], [0xfff, 0xf]] {
            assert_eq!(doubted(&shape("gfx1151", irregular), "SQ"), [true, true, false]);
            assert_eq!(doubted(&shape("gfx1151", irregular), "GRBM"), [true, false, false]);
        }
        assert_eq!(doubted(&Shape::nominal("gfx1201"), "SQ"), [true, true, false]);
    }
}
