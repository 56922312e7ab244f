//! The frame around everything in a segment: a block, which is checked and decoded alone.

use crate::codec::{self, Encoder};
use crate::digest::DigestEncoder;
use crate::varint::{Input, Put};
use crate::{Heartbeat, ProcessInfo, Wait, definitions};
use bytemuck::{Pod, Zeroable};
use ringtrace_buffers::Slot;
use ringtrace_records::catalog::Catalog;
use ringtrace_records::clock::{ClockSample, Timeline};

const _: () = assert!(cfg!(target_endian = "little"), "the format is little-endian");

/// The version of the format that this release writes, and the newest that it reads.
pub(crate) const FORMAT_VERSION: u32 = 2;

/// A segment begins with this, then its version.
pub(crate) const MAGIC: [u8; 8] = *b"RTRACE\r\n";
pub(crate) const PREAMBLE_BYTES: usize = 12;
pub(crate) const SYNC: [u8; 4] = [0xf1, b'R', b'T', 0x8b];
pub(crate) const HEADER_BYTES: usize = size_of::<Header>();

/// The largest body, both as stored and unpacked.
pub(crate) const MAX_BODY: usize = 4 << 20;

/// A block of definitions ends once it has this many bytes.
const DEFINITIONS_BYTES: usize = 256 << 10;

/// The types of block. A reader skips those that it does not know.
pub(crate) mod block_type {
    pub(crate) const PROCESS: u16 = 1;
    /// `position` counts the records that could not be written or were deleted, and `dropped`
    /// those that all rings had dropped. It is rewritten in place, which a full disk allows.
    /// The writer knows the segments before number `count` to be gone, and has counted theirs.
    pub(crate) const LOSS: u16 = 2;
    pub(crate) const CLOCK: u16 = 3;
    /// `count` entries of the catalog, from the one at `position`.
    pub(crate) const DEFINITIONS: u16 = 4;
    pub(crate) const RECORDS: u16 = 5;
    /// The process exited normally.
    pub(crate) const EXITED: u16 = 6;
    /// The process died, and its rings were recovered. `count` of them were missing.
    pub(crate) const RECOVERED: u16 = 7;
    /// When windows opened and closed.
    pub(crate) const WINDOWS: u16 = 15;
    /// From here on no window is open if `count` is 1, and one is if it is 0.
    pub(crate) const DORMANT: u16 = 16;
    /// This segment holds a flight recorder's names, and its oldest others may have been deleted.
    /// It began at `first_ns`, which is `position` on `CLOCK_REALTIME`.
    pub(crate) const ROLLING: u16 = 17;
    /// Records repeated from earlier segments, to be read only if those have all been deleted.
    pub(crate) const IN_FLIGHT: u16 = 18;
    /// The thread whose id is `ring` was held up by us from `first_ns` to `last_ns`.
    pub(crate) const WAIT: u16 = 19;
    /// The process called `_exit`, and all that it had recorded until then precedes this.
    pub(crate) const SUDDEN_EXIT: u16 = 20;
    /// Follows the block of a flight recorder whose files were deleted, with the times of its
    /// `ROLLING`. `count` is 1 unless it ended cleanly, and `dropped` counts others that are unlisted.
    pub(crate) const DELETED: u16 = 21;
    /// Unless `count` is 0, the segment is on that lap of overwriting itself. Its blocks lie from
    /// the offset `position` to `dropped`, and then from `first_ns` to `last_ns`.
    pub(crate) const LAPS: u16 = 22;
    /// These segments are a copy of a part of the process's time.
    pub(crate) const SNAPSHOT: u16 = 23;
    /// The process was alive at `first_ns`, and would write again by `last_ns`.
    pub(crate) const HEARTBEAT: u16 = 30;
}

#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
#[repr(C)]
pub(crate) struct Header {
    sync: [u8; 4],
    /// Of the rest of the header, so that its lengths can be trusted without reading the body.
    header_crc: u32,
    body_crc: u32,
    pub(crate) block_type: u16,
    /// The body begins with a [digest](crate::digest) of this length.
    pub(crate) digest_bytes: u16,
    pub(crate) body_bytes: u32,
    pub(crate) count: u32,
    pub(crate) ring: u32,
    /// How far the ring's position moves over this block, padding included.
    pub(crate) slots: u32,
    pub(crate) position: u64,
    /// All that the ring had dropped so far: a total survives the loss of earlier blocks.
    pub(crate) dropped: u64,
    pub(crate) first_ns: u64,
    pub(crate) last_ns: u64,
}

const _: () = assert!(HEADER_BYTES == 64);

impl Header {
    pub(crate) fn of(block_type: u16) -> Self {
        Self { block_type, ..Self::default() }
    }

    pub(crate) fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..HEADER_BYTES).filter(|bytes| bytes.starts_with(&SYNC))?;
        let header: Self = bytemuck::pod_read_unaligned(bytes);
        let sound = header.header_crc == header.crc() && header.body_bytes as usize <= MAX_BODY;
        sound.then_some(header)
    }

    fn crc(&self) -> u32 {
        crc32fast::hash(&bytemuck::bytes_of(self)[8..])
    }

    /// Checks a body, unpacks its compressed part into `unpacked`, and returns its plain part.
    pub(crate) fn open<'a>(&self, body: &'a [u8], unpacked: &mut Vec<u8>) -> Option<&'a [u8]> {
        if crc32fast::hash(body) != self.body_crc {
            return None;
        }
        let mut input = Input(body.get(self.digest_bytes.into()..)?);
        let plain = input.bytes()?;
        let length = input.small().filter(|length| *length <= MAX_BODY.min(body.len() * 255))?;
        unpacked.resize(length, 0);
        (lz4_flex::block::decompress_into(input.0, unpacked).ok()? == length).then_some(plain)
    }
}

/// Blocks being put together for one write.
#[derive(Default)]
pub(crate) struct Output {
    pub(crate) bytes: Vec<u8>,
    encoder: Encoder,
    digest: DigestEncoder,
}

impl Output {
    pub(crate) fn preamble(&mut self) {
        self.bytes.extend(MAGIC);
        self.bytes.extend(FORMAT_VERSION.to_le_bytes());
    }

    /// A block whose header says all.
    pub(crate) fn mark(&mut self, header: Header) {
        push(&mut self.bytes, header, None);
    }

    pub(crate) fn wait(&mut self, wait: Wait) {
        let Wait { start_ns: first_ns, end_ns: last_ns, thread: ring } = wait;
        self.mark(Header { ring, first_ns, last_ns, ..Header::of(block_type::WAIT) });
    }

    pub(crate) fn heartbeat(&mut self, heartbeat: &Heartbeat) {
        let (header, body) = heartbeat.encode();
        push(&mut self.bytes, header, Some((&body, &[])));
    }

    pub(crate) fn process(&mut self, info: &ProcessInfo) {
        push(&mut self.bytes, Header::of(block_type::PROCESS), Some((&info.encode(), &[])));
    }

    pub(crate) fn clock(&mut self, samples: impl Iterator<Item = ClockSample>) {
        let words = samples.flat_map(|at| [at.tick, at.boottime_ns, at.realtime_ns]);
        let plain: Vec<u8> = words.flat_map(u64::to_le_bytes).collect();
        if !plain.is_empty() {
            push(&mut self.bytes, Header::of(block_type::CLOCK), Some((&plain, &[])));
        }
    }

    pub(crate) fn windows(&mut self, bodies: &[Vec<u8>]) {
        for body in bodies {
            push(&mut self.bytes, Header::of(block_type::WINDOWS), Some((&[], body)));
        }
    }

    /// The catalog's entries from `next` on. Returns the index after the last.
    pub(crate) fn definitions(&mut self, catalog: &Catalog, mut next: usize) -> usize {
        let mut entries = catalog.definitions(next).peekable();
        while entries.peek().is_some() {
            let mut header =
                Header { position: next as u64, ..Header::of(block_type::DEFINITIONS) };
            let mut body = Vec::new();
            while let Some(entry) = entries.next_if(|_| body.len() < DEFINITIONS_BYTES) {
                definitions::encode(entry, &mut body);
                header.count += 1;
            }
            next += header.count as usize;
            push(&mut self.bytes, header, Some((&[], &body)));
        }
        next
    }

    /// One ring's slots from `position` on, as one block or more. Returns how many records.
    pub(crate) fn records(
        &mut self,
        ring: u32,
        position: u64,
        dropped: u64,
        slots: &[Slot],
        timeline: &Timeline,
    ) -> u64 {
        self.slots(block_type::RECORDS, ring, position, dropped, slots, timeline)
    }

    pub(crate) fn in_flight(&mut self, slots: &[Slot], timeline: &Timeline) {
        if !slots.is_empty() {
            self.slots(block_type::IN_FLIGHT, 0, 0, 0, slots, timeline);
        }
    }

    fn slots(
        &mut self,
        block_type: u16,
        ring: u32,
        mut position: u64,
        dropped: u64,
        mut slots: &[Slot],
        timeline: &Timeline,
    ) -> u64 {
        let mut records = 0;
        loop {
            let codec::Encoded { count, slots: taken, kinds, ticks, nanoseconds } =
                self.encoder.encode(slots);
            let ticks = ticks.ends().map(|(a, b)| (timeline.to_ns(a), timeline.to_ns(b)));
            let ranges = ticks.into_iter().chain(nanoseconds.ends());
            let (first_ns, last_ns) =
                ranges.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default();
            let header = Header {
                count,
                ring,
                slots: taken as u32,
                position,
                dropped,
                first_ns,
                last_ns,
                ..Header::of(block_type)
            };
            self.digest.encode(&slots[..taken], kinds, (first_ns, last_ns), timeline);
            let body = (&self.encoder.times[..], &self.encoder.fields[..]);
            push_with_digest(&mut self.bytes, header, &self.digest.bytes, Some(body));
            records += u64::from(count);
            position = position.wrapping_add(taken as u64);
            slots = &slots[taken..];
            if slots.is_empty() || taken == 0 {
                return records;
            }
        }
    }
}

/// Appends a block. A body has a part that is stored plain, and one that is compressed.
fn push(out: &mut Vec<u8>, header: Header, body: Option<(&[u8], &[u8])>) {
    push_with_digest(out, header, &[], body);
}

fn push_with_digest(
    out: &mut Vec<u8>,
    mut header: Header,
    digest: &[u8],
    body: Option<(&[u8], &[u8])>,
) {
    let start = out.len();
    let body_start = start + HEADER_BYTES;
    out.resize(body_start, 0);
    out.extend_from_slice(digest);
    header.digest_bytes = digest.len() as u16;
    if let Some((plain, packed)) = body {
        out.bytes(plain);
        out.number(packed.len() as u64);
        let at = out.len();
        out.resize(at + lz4_flex::block::get_maximum_output_size(packed.len()), 0);
        let length = lz4_flex::block::compress_into(packed, &mut out[at..]);
        out.truncate(at + length.expect("there is room for the worst case"));
    }
    header.sync = SYNC;
    header.body_bytes = (out.len() - body_start) as u32;
    header.body_crc = crc32fast::hash(&out[body_start..]);
    header.header_crc = header.crc();
    out[start..body_start].copy_from_slice(bytemuck::bytes_of(&header));
}

/// Each block of `bytes`, with its header, up to the first that is not whole.
pub(crate) fn split(mut bytes: &[u8]) -> impl Iterator<Item = (Header, &[u8])> {
    std::iter::from_fn(move || {
        let header = Header::parse(bytes)?;
        Some((header, bytes.split_off(..HEADER_BYTES + header.body_bytes as usize)?))
    })
}

/// How many records these blocks hold.
pub(crate) fn count_records(blocks: &[u8]) -> u64 {
    let of_records = split(blocks).filter(|(header, _)| header.block_type == block_type::RECORDS);
    of_records.map(|(header, _)| u64::from(header.count)).sum()
}

/// The samples in the plain part of a clock block.
pub(crate) fn clock_samples(plain: &[u8]) -> impl Iterator<Item = ClockSample> {
    plain.chunks_exact(24).map(|bytes| {
        let [tick, boottime_ns, realtime_ns] = bytemuck::pod_read_unaligned::<[u64; 3]>(bytes);
        ClockSample { tick, boottime_ns, realtime_ns }
    })
}
