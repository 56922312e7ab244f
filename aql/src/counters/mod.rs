//! What counters are called, how derived ones are worked out, and which fit on a GPU together.

mod definitions;
mod expression;
mod formulas;
mod passes;

pub use definitions::{Counter, Definitions, Event, Source};
pub use expression::Expression;
pub use formulas::{Formulas, Output};
pub use passes::{Plan, plan_passes};

/// The axes along which a GPU repeats a counter: aqlprofile's name, then AMD's in expressions.
const DIMENSIONS: [(&str, &str); 6] = [
    ("XCD", "DIMENSION_XCC"),
    ("AID", "DIMENSION_AID"),
    ("SE", "DIMENSION_SHADER_ENGINE"),
    ("SA", "DIMENSION_SHADER_ARRAY"),
    ("WGP", "DIMENSION_WGP"),
    ("INSTANCE", "DIMENSION_INSTANCE"),
];

fn dimension(name: &str) -> Option<usize> {
    DIMENSIONS.iter().position(|&(short, long)| name == short || name == long)
}

/// Where on a GPU a value was counted: a coordinate on each axis that the counter is repeated on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Instance([Option<u16>; DIMENSIONS.len()]);

impl Instance {
    /// This instance with one more coordinate. An unknown axis is left out.
    #[must_use]
    pub fn at(mut self, axis: &str, coordinate: u16) -> Self {
        if let Some(axis) = dimension(axis) {
            self.0[axis] = Some(coordinate);
        }
        self
    }
}

impl std::fmt::Display for Instance {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let named = DIMENSIONS.iter().zip(self.0);
        let parts = named.filter_map(|((name, _), at)| Some(format!("{name}={}", at?)));
        f.write_str(&parts.collect::<Vec<_>>().join(" "))
    }
}

/// A model of GPU, and how many it has of each part.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Shape {
    /// Such as `gfx90a`.
    pub architecture: String,
    pub dies: u32,
    /// On all dies together.
    pub shader_engines: u32,
    pub arrays_per_engine: u32,
    pub compute_units: u32,
    pub simds_per_unit: u32,
    pub waves_per_unit: u32,
    pub wavefront_size: u32,
    pub pci_domain: u32,
    /// Bus, device and function.
    pub pci_address: u32,
    /// The compute units that work in each shader array, as the driver gives them, if it was asked.
    pub cu_bitmap: Option<[u32; 16]>,
}

impl Shape {
    /// A small GPU of this architecture. Which counters fit together does not depend on size.
    pub fn nominal(architecture: &str) -> Self {
        Self {
            architecture: architecture.into(),
            dies: 1,
            shader_engines: 2,
            arrays_per_engine: 1,
            compute_units: 8,
            simds_per_unit: 4,
            waves_per_unit: 32,
            wavefront_size: 64,
            pci_domain: 0,
            pci_address: 0,
            cu_bitmap: None,
        }
    }

    /// Such as 9 for `gfx90a`, and 11 for `gfx1151`.
    pub fn generation(&self) -> u32 {
        let digits = self.architecture.get(3..self.architecture.len().saturating_sub(2));
        digits.and_then(|digits| digits.parse().ok()).unwrap_or(0)
    }

    /// The constants that expressions may use, named as the driver's topology names them.
    fn constant(&self, name: &str) -> Option<f64> {
        let arrays = self.shader_engines * self.arrays_per_engine;
        Some(f64::from(match name {
            "array_count" => arrays,
            "cu_count" => self.compute_units,
            "cu_per_simd_array" => {
                return Some(f64::from(self.compute_units) / f64::from(arrays.max(1)));
            }
            "max_waves_per_cu" => self.waves_per_unit,
            "max_waves_per_simd" => self.waves_per_unit / self.simds_per_unit.max(1),
            "num_shader_banks" => self.shader_engines,
            "num_xcc" => self.dies,
            "simd_arrays_per_engine" => self.arrays_per_engine,
            "simd_count" => self.compute_units * self.simds_per_unit,
            "simd_per_cu" => self.simds_per_unit,
            "wave_front_size" => self.wavefront_size,
            _ => return None,
        }))
    }
}
