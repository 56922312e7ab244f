//! Copies and fills of up to three dimensions, whichever engine carries them out.

use crate::address_space::{AddressSpace, Fault};

/// One end of a transfer. Pitches are in bytes.
#[derive(Clone, Copy)]
pub(crate) struct Region {
    pub(crate) address: u64,
    pub(crate) row_pitch: u64,
    pub(crate) plane_pitch: u64,
}

impl Region {
    pub(crate) fn linear(address: u64) -> Self {
        Self { address, row_pitch: 0, plane_pitch: 0 }
    }

    fn row(self, row: u64, plane: u64) -> u64 {
        let offset =
            row.wrapping_mul(self.row_pitch).wrapping_add(plane.wrapping_mul(self.plane_pitch));
        self.address.wrapping_add(offset)
    }
}

pub(crate) enum Source {
    Memory(Region),
    Pattern(Vec<u8>),
}

pub(crate) struct Transfer {
    pub(crate) from: Source,
    pub(crate) to: Region,
    /// Bytes in a row, rows, and planes.
    pub(crate) extent: [u64; 3],
}

impl Transfer {
    pub(crate) fn copy(from: u64, to: u64, bytes: u64) -> Self {
        Self {
            from: Source::Memory(Region::linear(from)),
            to: Region::linear(to),
            extent: [bytes, 1, 1],
        }
    }

    pub(crate) fn fill(pattern: Vec<u8>, to: u64, bytes: u64) -> Self {
        Self { from: Source::Pattern(pattern), to: Region::linear(to), extent: [bytes, 1, 1] }
    }

    pub(crate) fn bytes(&self) -> u64 {
        self.extent.into_iter().fold(1, u64::saturating_mul)
    }

    /// The first address read, or 0 for a fill.
    pub(crate) fn source_address(&self) -> u64 {
        match self.from {
            Source::Memory(region) => region.address,
            Source::Pattern(_) => 0,
        }
    }

    pub(crate) fn run(&self, space: AddressSpace) -> Result<(), Fault> {
        if self.bytes() == 0 {
            return Ok(());
        }
        let space = space.to_reach("the data of a copy or fill");
        let [width, rows, planes] = self.extent;
        for plane in 0..planes {
            for row in 0..rows {
                let to = self.to.row(row, plane);
                match &self.from {
                    Source::Memory(from) => space.copy(from.row(row, plane), to, width)?,
                    Source::Pattern(pattern) => space.fill(to, width, pattern)?,
                }
            }
        }
        Ok(())
    }
}
