//! The little of protobuf's wire format that we write, straight into one buffer.

const VARINT: u32 = 0;
const FIXED_64: u32 = 1;
const LENGTH: u32 = 2;

#[derive(Default)]
pub(super) struct Message(pub(super) Vec<u8>);

impl Message {
    #[inline]
    pub(super) fn number(&mut self, field: u32, value: u64) {
        self.tag(field, VARINT);
        self.varint(value);
    }

    #[inline]
    pub(super) fn fixed(&mut self, field: u32, bits: u64) {
        self.tag(field, FIXED_64);
        self.0.extend_from_slice(&bits.to_le_bytes());
    }

    pub(super) fn text(&mut self, field: u32, text: &str) {
        self.tag(field, LENGTH);
        self.varint(text.len() as u64);
        self.0.extend_from_slice(text.as_bytes());
    }

    /// One byte is left for the length, which nearly always suffices.
    #[inline]
    pub(super) fn nested(&mut self, field: u32, fill: impl FnOnce(&mut Self)) {
        self.tag(field, LENGTH);
        self.0.push(0);
        let start = self.0.len();
        fill(self);
        match self.0.len() - start {
            length @ ..0x80 => self.0[start - 1] = length as u8,
            length => self.insert_length(start, length),
        }
    }

    #[cold]
    fn insert_length(&mut self, start: usize, length: usize) {
        self.varint(length as u64);
        let length_bytes = self.0.len() - start - length;
        self.0[start..].rotate_right(length_bytes);
        self.0.remove(start - 1);
    }

    #[inline]
    fn tag(&mut self, field: u32, wire_type: u32) {
        self.varint(((field << 3) | wire_type).into());
    }

    #[inline]
    fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.0.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.0.push(value as u8);
    }
}
