//! Turning the [`codec`](crate::codec)'s streams back into records.
//!
//! A record differs from its base in a few words, so the base is changed where it lies and lent to
//! the caller. Nothing is copied.

use crate::codec::{
    CORRELATION, CORRELATION_JUMPS, END, EXTERNAL, EXTERNAL_CHANGES, FIRST_WORD_CHANGES,
    MAX_BLOCK_SLOTS, NEW_SHAPE, PAYLOAD, SECOND_WORD_CHANGES, START, unit,
};
use crate::varint::Input;
use ringtrace_buffers::{MAX_RECORD_SLOTS, Slot};

/// Where the latest record of a shape lies among the bases.
#[derive(Clone, Copy, Default)]
struct Base {
    start: u16,
    /// 0 if the block has had no such record.
    slots: u8,
    /// As [`unit`].
    unit: u8,
}

const _: () = assert!(MAX_RECORD_SLOTS <= u8::MAX as usize);

/// Memory to decode blocks in.
#[derive(Default)]
pub(crate) struct Decoder {
    bases: Vec<Slot>,
}

impl Decoder {
    /// Calls `visit` with each of `count` records. `None` unless the streams hold exactly those.
    #[inline(always)]
    pub(crate) fn for_each(
        &mut self,
        fields: &[u8],
        times: &[u8],
        count: u32,
        mut visit: impl FnMut(&[Slot]),
    ) -> Option<()> {
        let mut fields = Input(fields);
        let mut times = Input(times);
        let mut shapes = [Base::default(); 256];
        let mut ends = [0u64; 2];
        let mut correlation = 0u64;
        let mut external = 0;
        let mut slots_left = MAX_BLOCK_SLOTS;
        self.bases.clear();
        for _ in 0..count {
            let (&[shape, control], rest) = fields.0.split_first_chunk()?;
            fields.0 = rest;
            let base = &mut shapes[usize::from(shape)];
            if control & NEW_SHAPE != 0 {
                *base = self.add_base([fields.delta(0)?, fields.delta(0)?])?;
            }
            slots_left = slots_left.checked_sub(base.slots.into())?;
            let start = usize::from(base.start);
            let record = self.bases.get_mut(start..start + usize::from(base.slots))?;
            let (Slot(words), later) = record.split_first_mut()?;

            correlation = correlation.wrapping_add(1);
            if control != 0 {
                if control & CORRELATION_JUMPS != 0 {
                    correlation = fields.delta(correlation)?;
                }
                if control & EXTERNAL_CHANGES != 0 {
                    external = fields.delta(external)?;
                }
                if control & FIRST_WORD_CHANGES != 0 {
                    words[PAYLOAD] = fields.delta(words[PAYLOAD])?;
                }
                if control & SECOND_WORD_CHANGES != 0 {
                    words[PAYLOAD + 1] = fields.delta(words[PAYLOAD + 1])?;
                }
            }
            words[CORRELATION] = correlation;
            words[EXTERNAL] = external;

            let end = &mut ends[usize::from(base.unit & 1)];
            words[START] = times.delta(*end)?;
            *end = words[START].wrapping_add(times.number()?);
            words[END] = *end;

            for Slot(words) in later {
                let mut mask = fields.byte()?;
                while mask != 0 {
                    let word = &mut words[mask.trailing_zeros() as usize];
                    *word = fields.delta(*word)?;
                    mask &= mask - 1;
                }
            }
            visit(record);
        }
        (fields.0.is_empty() && times.0.is_empty()).then_some(())
    }

    /// Replaces `out` with the records.
    pub(crate) fn collect(
        &mut self,
        fields: &[u8],
        times: &[u8],
        count: u32,
        out: &mut Vec<Slot>,
    ) -> Option<()> {
        out.clear();
        self.for_each(fields, times, count, |record| out.extend_from_slice(record))
    }

    /// A record of zeros after these first two words. `None` if no record can have them.
    #[cold]
    fn add_base(&mut self, shape: [u64; 2]) -> Option<Base> {
        let mut first = Slot::default();
        first.0[..2].copy_from_slice(&shape);
        let header = first.header();
        let slots = usize::from(header.slots);
        if header.kind == 0 || !(1..=MAX_RECORD_SLOTS).contains(&slots) {
            return None;
        }
        let start = self.bases.len();
        self.bases.push(first);
        self.bases.resize(start + slots, Slot::default());
        Some(Base { start: start as u16, slots: slots as u8, unit: unit(header) as u8 })
    }
}
