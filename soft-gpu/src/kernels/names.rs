//! Naming a kernel from its address. A loaded code object keeps its ELF header and its dynamic
//! symbols in device memory, from a page boundary below its kernel descriptors.

use bytemuck::{Pod, Zeroable};

use crate::address_space::AddressSpace;
use crate::memory::PAGE_BYTES;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Header {
    magic: [u8; 4],
    unused: [u32; 7],
    segments_offset: u64,
    unused_too: [u16; 8],
    segment_count: u16,
    rest: [u16; 3],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Segment {
    kind: u32,
    flags: u32,
    file_offset: u64,
    address: u64,
    rest: [u64; 4],
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Symbol {
    name: u32,
    attributes: u32,
    address: u64,
    bytes: u64,
}

const PT_DYNAMIC: u32 = 2;
const DT_NULL: u64 = 0;
const DT_HASH: u64 = 4;
const DT_STRTAB: u64 = 5;
const DT_SYMTAB: u64 = 6;

/// The name, without `.kd`, of the descriptor at `object` in a buffer that starts at `floor`.
pub(super) fn find(space: AddressSpace, floor: u64, object: u64) -> Option<Vec<u8>> {
    let mut pages = (floor / PAGE_BYTES..=object / PAGE_BYTES).rev();
    pages.find_map(|page| Image { space, base: page * PAGE_BYTES }.name_of(object))
}

/// What may be a code object. A read that misses means that it is none, and is no fault.
struct Image<'a> {
    space: AddressSpace<'a>,
    base: u64,
}

impl Image<'_> {
    fn name_of(&self, object: u64) -> Option<Vec<u8>> {
        let header = self.array::<Header>(0).next().filter(|header| &header.magic == b"\x7fELF")?;
        let mut segments =
            self.array::<Segment>(header.segments_offset).take(header.segment_count.into());
        let dynamic = segments.find(|segment| segment.kind == PT_DYNAMIC)?.address;
        let table = |wanted| {
            let mut entries =
                self.array::<[u64; 2]>(dynamic).take_while(|[tag, _]| *tag != DT_NULL);
            entries.find_map(|[tag, offset]| (tag == wanted).then_some(offset))
        };
        let [_buckets, count] = self.array::<[u32; 2]>(table(DT_HASH)?).next()?;
        let strings = table(DT_STRTAB)?;
        let symbols = self.array::<Symbol>(table(DT_SYMTAB)?).take(count as usize);
        symbols.filter(|symbol| symbol.address == object - self.base).find_map(|symbol| {
            let name = self.array::<u8>(strings.checked_add(symbol.name.into())?);
            let name: Vec<u8> = name.take_while(|&byte| byte != 0).collect();
            name.strip_suffix(b".kd").map(<[u8]>::to_vec)
        })
    }

    /// The values that lie one after another from an offset, as far as memory is mapped.
    fn array<T: Pod>(&self, offset: u64) -> impl Iterator<Item = T> {
        let start = self.base.saturating_add(offset);
        (start..=u64::MAX)
            .step_by(size_of::<T>())
            .map_while(|address| self.space.read(address).ok())
    }
}
