//! The kernels that we act out, and what their arguments mean. Arguments are read as 64-bit words.

use super::{Word, Work};
use crate::address_space::{AddressSpace, Fault};
use crate::hsa::Dispatch;
use crate::transfer::{Region, Source, Transfer};

#[derive(Clone, Copy)]
pub(super) enum Builtin {
    /// One of ROCr's three nameless kernels.
    Rocr,
    Copy,
    CopyAligned,
    CopyRectangle {
        aligned: bool,
    },
    Fill,
    FillRectangle,
    StreamWrite,
    StreamWait,
    Gate,
}

impl Builtin {
    pub(super) fn named(name: &[u8]) -> Option<Self> {
        let name = str::from_utf8(name).ok()?;
        Some(match name.strip_prefix("__amd_rocclr_") {
            Some("copyBuffer") => Self::Copy,
            Some("copyBufferAligned") => Self::CopyAligned,
            Some("copyBufferRect") => Self::CopyRectangle { aligned: false },
            Some("copyBufferRectAligned") => Self::CopyRectangle { aligned: true },
            Some("fillBufferAligned") => Self::Fill,
            Some("fillBufferAligned2D") => Self::FillRectangle,
            Some("streamOpsWrite") => Self::StreamWrite,
            Some("streamOpsWait") => Self::StreamWait,
            None if name.contains("soft_gpu_gate") => Self::Gate,
            _ => return None,
        })
    }

    pub(super) fn work(self, dispatch: &Dispatch, space: AddressSpace) -> Result<Work, Fault> {
        let arguments = dispatch.kernarg;
        Ok(match self {
            Self::Rocr => Work::Transfer(rocr(dispatch, space)?),
            Self::Copy => Work::Transfer(copy(space.read(arguments)?)),
            Self::CopyAligned => {
                let [from, to, from_offset, to_offset, count, unit]: [u64; 6] =
                    space.read(arguments)?;
                let unit = low(unit);
                Work::Transfer(Transfer::copy(
                    from + from_offset * unit,
                    to + to_offset * unit,
                    count * unit,
                ))
            }
            Self::CopyRectangle { aligned } => {
                Work::Transfer(copy_rectangle(space.read(arguments)?, aligned))
            }
            Self::Fill => Work::Transfer(fill(arguments, space)?),
            Self::FillRectangle => Work::Transfer(fill_rectangle(space.read(arguments)?, space)?),
            Self::StreamWrite => {
                let [narrow, wide, value] = space.read(arguments)?;
                Work::Store { to: either_word(narrow, wide), value }
            }
            Self::StreamWait => stream_wait(space.read(arguments)?),
            Self::Gate => Work::Gate(Word::Wide(space.read(arguments)?)),
        })
    }
}

/// A fill has its grid size in the upper half of word 3, where a copy has part of an address. A
/// copy runs in four phases if its ends are aligned alike, and otherwise in two.
fn rocr(dispatch: &Dispatch, space: AddressSpace) -> Result<Transfer, Fault> {
    let [start, second, third, fourth]: [u64; 4] = space.read(dispatch.kernarg)?;
    if high(fourth) == u64::from(dispatch.grid[0]) {
        return Ok(Transfer::fill(
            fourth.to_le_bytes()[..4].to_vec(),
            start,
            third.wrapping_sub(start),
        ));
    }
    let phases = if start % 4 == second % 4 { 4 } else { 2 };
    let end: u64 = space.read(dispatch.kernarg + 16 * phases)?;
    Ok(Transfer::copy(start, second, end.wrapping_sub(start)))
}

/// HIP 6 passes a size, and then a unit of 4 or 16 where HIP 5 has the upper half of an offset.
fn copy(arguments: [u64; 6]) -> Transfer {
    const BYTEWISE: u64 = 8;
    match arguments {
        [from, to, _, remainder_and_unit, end, _]
            if matches!(high(remainder_and_unit), 4 | 16) && end >= to =>
        {
            Transfer::copy(from, to, end - to + low(remainder_and_unit))
        }
        [from, to, from_offset, to_offset, count, remainder] => {
            let bytes = match low(remainder) {
                BYTEWISE => count,
                remainder => count.saturating_sub(1) * 4 + remainder,
            };
            Transfer::copy(from + from_offset, to + to_offset, bytes)
        }
    }
}

/// Two pointers, then three vectors of four: each end's pitches and offset, and the extent and unit.
fn copy_rectangle(arguments: [[u64; 4]; 4], aligned: bool) -> Transfer {
    let [[from, to, ..], from_layout, to_layout, [width, rows, planes, unit]] = arguments;
    let unit = if aligned { unit } else { 1 };
    let region = |address: u64, [row, plane, offset, _]: [u64; 4]| Region {
        address: address + offset * unit,
        row_pitch: row * unit,
        plane_pitch: plane * unit,
    };
    Transfer {
        from: Source::Memory(region(from, from_layout)),
        to: region(to, to_layout),
        extent: [width * unit, rows, planes],
    }
}

/// HIP 6 starts with two pointers. HIP 5 starts with four, of which only one is set.
fn fill(arguments: u64, space: AddressSpace) -> Result<Transfer, Fault> {
    let [to, pattern, count_and_unit, end]: [u64; 4] = space.read(arguments)?;
    if to != 0 && pattern != 0 {
        let pattern = space.read_bytes(pattern, low(count_and_unit) * high(count_and_unit))?;
        return Ok(Transfer::fill(pattern, to, end.wrapping_sub(to)));
    }
    let [targets @ .., pattern, count, offset, repeats]: [u64; 8] = space.read(arguments)?;
    let (to, unit) = typed_pointer(targets);
    let bytes = low(count) * unit;
    Ok(Transfer::fill(space.read_bytes(pattern, bytes)?, to + offset * unit, bytes * repeats))
}

fn fill_rectangle(arguments: [u64; 10], space: AddressSpace) -> Result<Transfer, Fault> {
    let [targets @ .., pattern, count, offset, width, rows, pitch] = arguments;
    let (to, unit) = typed_pointer(targets);
    Ok(Transfer {
        from: Source::Pattern(space.read_bytes(pattern, low(count) * unit)?),
        to: Region { address: to + offset * unit, row_pitch: pitch * unit, plane_pitch: 0 },
        extent: [width * unit, rows, 1],
    })
}

fn stream_wait([narrow, wide, value, comparison, mask]: [u64; 5]) -> Work {
    // The values of `hipStreamWaitValueGte`, `Eq`, `And` and `Nor`.
    let test: fn(u64, u64, u64) -> bool = match comparison {
        0 => |word, value, mask| word & mask >= value,
        1 => |word, value, mask| word & mask == value,
        2 => |word, value, mask| word & mask & value != 0,
        _ => |word, value, mask| !(word | value) & mask != 0,
    };
    let (value, mask) = if narrow == 0 { (value, mask) } else { (low(value), low(mask)) };
    Work::Wait { on: either_word(narrow, wide), test, value, mask }
}

/// Of pointers to elements of 1, 2, 4 and 8 bytes, the one that is set, and its element's size.
fn typed_pointer(pointers: [u64; 4]) -> (u64, u64) {
    let set = pointers.iter().rposition(|&pointer| pointer != 0).unwrap_or(0);
    (pointers[set], 1 << set)
}

fn either_word(narrow: u64, wide: u64) -> Word {
    if narrow == 0 { Word::Wide(wide) } else { Word::Narrow(narrow) }
}

fn low(word: u64) -> u64 {
    word & 0xffff_ffff
}

fn high(word: u64) -> u64 {
    word >> 32
}
