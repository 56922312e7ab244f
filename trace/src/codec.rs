//! Records as differences from earlier ones. It knows the common head and no kind, so any payload
//! comes back bit for bit.
//!
//! A record's *shape* is its first two words: kind, operation, slots, flags, thread and length. Its
//! payload is coded against the last record of the same shape. Times are noise to a compressor, so
//! they go to a stream of their own.

use crate::varint::Put;
use ringtrace_buffers::{Header, MAX_RECORD_SLOTS, Slot};
use ringtrace_records::wire::flag;

/// The most slots that a block's records may take.
pub(crate) const MAX_BLOCK_SLOTS: usize = 8192;

/// Offsets in a record, in words.
pub(crate) const CORRELATION: usize = 2;
pub(crate) const EXTERNAL: usize = 3;
pub(crate) const START: usize = 4;
pub(crate) const END: usize = 5;
pub(crate) const PAYLOAD: usize = 6;
const SLOT_WORDS: usize = 8;

/// Bits of a record's control byte. The last two say that a payload word of the first slot changed.
pub(crate) const NEW_SHAPE: u8 = 1;
pub(crate) const CORRELATION_JUMPS: u8 = 1 << 1;
pub(crate) const EXTERNAL_CHANGES: u8 = 1 << 2;
pub(crate) const FIRST_WORD_CHANGES: u8 = 1 << 3;
pub(crate) const SECOND_WORD_CHANGES: u8 = 1 << 4;

/// What the payload of a new shape is coded against.
static ZEROS: [Slot; MAX_RECORD_SLOTS] = [Slot([0; SLOT_WORDS]); MAX_RECORD_SLOTS];

/// What the encoder remembers within a block.
struct History {
    /// By a hash of the shape, the slot at which its last record began.
    shapes: [u16; 256],
    correlation: u64,
    external: u64,
    /// The last end in ticks, and in nanoseconds.
    ends: [u64; 2],
}

impl History {
    fn new() -> Self {
        Self { shapes: [u16::MAX; 256], correlation: 0, external: 0, ends: [0; 2] }
    }
}

/// 0 if the record's times are ticks, and 1 if they are nanoseconds.
#[inline(always)]
pub(crate) fn unit(header: Header) -> usize {
    usize::from(header.flags & (flag::DEVICE_TIMED | flag::NANOSECONDS) != 0)
}

/// The earliest start and the latest end.
#[derive(Clone, Copy)]
pub(crate) struct Extent(u64, u64);

impl Extent {
    pub(crate) fn ends(self) -> Option<(u64, u64)> {
        (self.0 != u64::MAX).then_some((self.0, self.1.max(self.0)))
    }
}

pub(crate) struct Encoded {
    pub(crate) count: u32,
    pub(crate) slots: usize,
    /// A bit for each kind among the records, modulo 64.
    pub(crate) kinds: u64,
    pub(crate) ticks: Extent,
    pub(crate) nanoseconds: Extent,
}

#[derive(Default)]
pub(crate) struct Encoder {
    pub(crate) fields: Vec<u8>,
    pub(crate) times: Vec<u8>,
}

impl Encoder {
    /// Fills both streams from as many records as a block holds. It leaves out padding, and stops
    /// at an impossible length.
    pub(crate) fn encode(&mut self, slots: &[Slot]) -> Encoded {
        // Locals, so that their lengths can stay in registers.
        let mut fields = std::mem::take(&mut self.fields);
        let mut times = std::mem::take(&mut self.times);
        fields.clear();
        times.clear();
        let slots = &slots[..slots.len().min(MAX_BLOCK_SLOTS)];
        let mut history = History::new();
        let mut extents = [Extent(u64::MAX, 0); 2];
        let mut at = 0;
        let mut count = 0;
        let mut kinds = 0;
        while let Some(first) = slots.get(at) {
            let header = first.header();
            let words = &first.0;
            let length = usize::from(header.slots);
            if length == 0 || length > MAX_RECORD_SLOTS || at + length > slots.len() {
                break;
            }
            let here = at;
            at += length;
            if header.kind == 0 {
                continue;
            }
            count += 1;

            let mixed = words[0] ^ words[1].rotate_left(29);
            let shape = (mixed.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 56) as usize;
            let last = usize::from(std::mem::replace(&mut history.shapes[shape], here as u16));
            let known = slots.get(last).is_some_and(|l| l.0[0] == words[0] && l.0[1] == words[1]);
            let base = if known { &slots[last..] } else { &ZEROS[..] };
            let expected = history.correlation.wrapping_add(1);
            let bit = |set: bool, bit: u8| if set { bit } else { 0 };
            let control = bit(!known, NEW_SHAPE)
                | bit(words[CORRELATION] != expected, CORRELATION_JUMPS)
                | bit(words[EXTERNAL] != history.external, EXTERNAL_CHANGES)
                | bit(words[PAYLOAD] != base[0].0[PAYLOAD], FIRST_WORD_CHANGES)
                | bit(words[PAYLOAD + 1] != base[0].0[PAYLOAD + 1], SECOND_WORD_CHANGES);
            fields.extend_from_slice(&[shape as u8, control]);
            if control != 0 {
                if !known {
                    kinds |= 1 << (header.kind % 64);
                }
                let mut put = |bit: u8, word: usize, base: u64| {
                    if control & bit != 0 {
                        fields.delta(words[word], base);
                    }
                };
                put(NEW_SHAPE, 0, 0);
                put(NEW_SHAPE, 1, 0);
                put(CORRELATION_JUMPS, CORRELATION, expected);
                put(EXTERNAL_CHANGES, EXTERNAL, history.external);
                put(FIRST_WORD_CHANGES, PAYLOAD, base[0].0[PAYLOAD]);
                put(SECOND_WORD_CHANGES, PAYLOAD + 1, base[0].0[PAYLOAD + 1]);
            }
            history.correlation = words[CORRELATION];
            history.external = words[EXTERNAL];
            for later in 1..length {
                encode_slot(&slots[here + later], &base[later], &mut fields);
            }

            let start = words[START];
            let end = words[END];
            let unit = unit(header);
            times.delta(start, std::mem::replace(&mut history.ends[unit], end));
            times.number(end.wrapping_sub(start));
            extents[unit] = Extent(extents[unit].0.min(start), extents[unit].1.max(end));

            if length == 1 && slots.get(at).is_some_and(|next| next.0[0] == words[0]) {
                let repeats = encode_repeats(&slots[here..], &mut times, &mut extents[unit]);
                fields.extend(std::iter::repeat_n([shape as u8, 0], repeats).flatten());
                at += repeats;
                count += repeats as u32;
                history.shapes[shape] = (at - 1) as u16;
                history.correlation = slots[at - 1].0[CORRELATION];
                history.ends[unit] = slots[at - 1].0[END];
            }
        }
        self.fields = fields;
        self.times = times;
        Encoded { count, slots: at, kinds, ticks: extents[0], nanoseconds: extents[1] }
    }
}

/// Codes the times of the records that repeat `slots[0]`, a record of one slot, and returns how
/// many they are. A repeat has the next correlation id, follows closely and is otherwise equal.
/// Only a loop of one call makes records as fast as we can code them, so that case has its own.
#[inline(never)]
fn encode_repeats(slots: &[Slot], times: &mut Vec<u8>, extent: &mut Extent) -> usize {
    const CHUNK: usize = 64;
    let first = slots[0].0;
    let mut end = first[END];
    let mut repeats = 0;
    for chunk in slots[1..].chunks(CHUNK) {
        let mut bytes = [0; 4 * CHUNK];
        let mut length = 0;
        let before = repeats;
        for Slot(words) in chunk {
            let correlation = first[CORRELATION].wrapping_add(repeats as u64 + 1);
            let mut changes = words[CORRELATION] ^ correlation;
            for word in [0, 1, EXTERNAL, PAYLOAD, PAYLOAD + 1] {
                changes |= words[word] ^ first[word];
            }
            let gap = words[START].wrapping_sub(end);
            let duration = words[END].wrapping_sub(words[START]);
            if changes != 0 || (gap | duration) >= 1 << 13 || words[END] < end {
                break;
            }
            // A step forwards is coded as twice its size.
            for number in [2 * gap, duration] {
                let is_long = u64::from(number >= 0x80);
                let coded = (number & 0x7f) | (is_long << 7) | (number >> 7 << 8);
                bytes[length..length + 2].copy_from_slice(&(coded as u16).to_le_bytes());
                length += 1 + is_long as usize;
            }
            end = words[END];
            repeats += 1;
        }
        times.extend_from_slice(&bytes[..length]);
        if repeats - before < CHUNK {
            break;
        }
    }
    if repeats != 0 {
        // Their times only rise.
        *extent = Extent(extent.0.min(slots[1].0[START]), extent.1.max(end));
    }
    repeats
}

/// A byte with a bit for each word that changed, then those words' differences.
#[inline(always)]
fn encode_slot(slot: &Slot, base: &Slot, fields: &mut Vec<u8>) {
    let mask_at = fields.len();
    fields.push(0);
    for word in 0..SLOT_WORDS {
        if slot.0[word] != base.0[word] {
            fields[mask_at] |= 1 << word;
            fields.delta(slot.0[word], base.0[word]);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::collection::vec;
    use proptest::prelude::*;

    fn decode(fields: &[u8], times: &[u8], count: u32, out: &mut Vec<Slot>) -> Option<()> {
        crate::decoder::Decoder::default().collect(fields, times, count, out)
    }

    /// Few shapes and few values, so that records resemble earlier ones, among arbitrary ones.
    fn record() -> impl Strategy<Value = Vec<Slot>> {
        let word = || prop_oneof![0..3u64, any::<u64>(), Just(u64::MAX)];
        let length = prop_oneof![8 => 1..4usize, 1 => Just(MAX_RECORD_SLOTS)];
        let words = length.prop_flat_map(move |length| vec(word(), length * SLOT_WORDS));
        (prop_oneof![0..3u16, any::<u16>()], 0..4u16, words).prop_map(|(kind, flags, words)| {
            let mut slots: Vec<_> =
                words.chunks(SLOT_WORDS).map(|words| Slot(words.try_into().unwrap())).collect();
            let length = slots.len() as u16;
            slots[0].set_header(Header { kind, operation: 0, slots: length, flags });
            slots
        })
    }

    /// Calls of one function, in runs that end where a word changes or the clock jumps.
    fn loop_of_calls() -> impl Strategy<Value = Vec<Slot>> {
        let step = || prop_oneof![200 => 0..300u64, 3 => 8000..8400u64, 1 => any::<u64>()];
        let changed_word = prop_oneof![200 => Just(None), 1 => (1..SLOT_WORDS).prop_map(Some)];
        vec((step(), step(), changed_word), 1..400).prop_map(|steps| {
            let mut call = Slot::default();
            call.set_header(Header { kind: 1, slots: 1, ..Header::default() });
            let next = |(gap, duration, changed_word): (u64, u64, Option<usize>)| {
                call.0[CORRELATION] += 1;
                call.0[START] = call.0[END].wrapping_add(gap);
                call.0[END] = call.0[START].wrapping_add(duration);
                if let Some(word) = changed_word {
                    call.0[word] ^= 4;
                }
                call
            };
            steps.into_iter().map(next).collect()
        })
    }

    proptest! {
        #[test]
        fn a_loop_of_calls_comes_back_with_its_extent(calls in loop_of_calls()) {
            let mut encoder = Encoder::default();
            let encoded = encoder.encode(&calls);
            let mut decoded = Vec::new();
            decode(&encoder.fields, &encoder.times, encoded.count, &mut decoded).unwrap();
            prop_assert_eq!(&decoded, &calls);
            prop_assert_eq!(calls.iter().map(|call| call.0[START]).min(), Some(encoded.ticks.0));
            prop_assert_eq!(calls.iter().map(|call| call.0[END]).max(), Some(encoded.ticks.1));
        }

        #[test]
        fn any_records_come_back_without_their_padding(records in vec(record(), 0..40)) {
            let mut encoder = Encoder::default();
            let all = records.concat();
            let encoded = encoder.encode(&all);
            prop_assert_eq!(encoded.slots, all.len());
            let mut decoded = Vec::new();
            decode(&encoder.fields, &encoder.times, encoded.count, &mut decoded).unwrap();
            let real = records.into_iter().filter(|record| record[0].header().kind != 0);
            prop_assert_eq!(decoded, real.flatten().collect::<Vec<_>>());
        }

        #[test]
        fn altered_streams_give_whole_records_or_nothing(
            records in vec(record(), 1..20),
            changes in vec(any::<(usize, u8)>(), 1..4),
        ) {
            let mut encoder = Encoder::default();
            let count = encoder.encode(&records.concat()).count;
            prop_assume!(count != 0);
            for (at, byte) in changes {
                let at = at % encoder.fields.len().min(40);
                encoder.fields[at] = byte;
            }
            let mut decoded = Vec::new();
            if decode(&encoder.fields, &encoder.times, count, &mut decoded).is_some() {
                prop_assert_eq!(ringtrace_buffers::Records::new(&decoded).count(), count as usize);
            }
        }
    }

    #[test]
    fn a_block_that_would_decode_past_the_limit_is_refused() {
        let mut slot = Slot::default();
        slot.set_header(Header { kind: 1, slots: 1, ..Header::default() });
        let mut encoder = Encoder::default();
        let count = encoder.encode(&vec![slot; MAX_BLOCK_SLOTS + 1]).count;
        assert_eq!(count as usize, MAX_BLOCK_SLOTS);
        assert!(decode(&encoder.fields, &encoder.times, count, &mut Vec::new()).is_some());
        encoder.fields.extend_from_within(encoder.fields.len() - 3..);
        encoder.times.extend([0, 0]);
        assert!(decode(&encoder.fields, &encoder.times, count + 1, &mut Vec::new()).is_none());
    }
}
