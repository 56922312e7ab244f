//! Numbers in seven bits to the byte, and the strings made of them.

/// The longest string in a trace, in bytes. The writer cuts a longer one.
pub(crate) const MAX_TEXT: usize = 1 << 20;

pub(crate) trait Put {
    fn number(&mut self, value: u64);
    fn bytes(&mut self, bytes: &[u8]);

    /// The step from `base` to `value`, which is short if it is small in either direction.
    #[inline(always)]
    fn delta(&mut self, value: u64, base: u64) {
        let step = value.wrapping_sub(base) as i64;
        self.number(((step << 1) ^ (step >> 63)) as u64);
    }

    fn text(&mut self, text: &str) {
        self.bytes(&text.as_bytes()[..text.len().min(MAX_TEXT)]);
    }

    fn texts(&mut self, texts: &[String]) {
        self.number(texts.len() as u64);
        for text in texts.iter() {
            self.text(text);
        }
    }

    fn optional(&mut self, value: Option<u32>) {
        self.number(value.map_or(0, |value| u64::from(value) + 1));
    }
}

impl Put for Vec<u8> {
    #[inline(always)]
    fn number(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.push(value as u8 | 0x80);
            value >>= 7;
        }
        self.push(value as u8);
    }

    fn bytes(&mut self, bytes: &[u8]) {
        self.number(bytes.len() as u64);
        self.extend_from_slice(bytes);
    }
}

/// Bytes being read. Each method gives `None` if they run out or break a limit.
pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    #[inline(always)]
    pub(crate) fn byte(&mut self) -> Option<u8> {
        let (&first, rest) = self.0.split_first()?;
        self.0 = rest;
        Some(first)
    }

    #[inline(always)]
    pub(crate) fn number(&mut self) -> Option<u64> {
        if let [byte @ ..0x80, ref rest @ ..] = *self.0 {
            self.0 = rest;
            return Some(byte.into());
        }
        // The lengths of times are noise, so up to eight bytes are taken without a branch on it.
        if let Some(&bytes) = self.0.first_chunk() {
            let word = u64::from_le_bytes(bytes);
            let last_bytes = !word & 0x8080_8080_8080_8080;
            if last_bytes != 0 {
                self.0 = &self.0[last_bytes.trailing_zeros() as usize / 8 + 1..];
                let word = word & (last_bytes ^ (last_bytes - 1));
                let pairs = word & 0x007f_007f_007f_007f | (word & 0x7f00_7f00_7f00_7f00) >> 1;
                let fours = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
                return Some(fours & 0x0fff_ffff | (fours >> 32) << 28);
            }
        }
        let (value, length) = long_number(self.0)?;
        self.0 = self.0.get(length..)?;
        Some(value)
    }

    #[inline(always)]
    pub(crate) fn delta(&mut self, base: u64) -> Option<u64> {
        let step = self.number()?;
        Some(base.wrapping_add((step >> 1) ^ (step & 1).wrapping_neg()))
    }

    pub(crate) fn small<T: TryFrom<u64>>(&mut self) -> Option<T> {
        self.number()?.try_into().ok()
    }

    pub(crate) fn bytes(&mut self) -> Option<&'a [u8]> {
        let length = self.small()?;
        self.0.split_off(..length)
    }

    pub(crate) fn text(&mut self) -> Option<String> {
        let bytes = self.bytes().filter(|bytes| bytes.len() <= MAX_TEXT)?;
        Some(String::from_utf8_lossy(bytes).into_owned())
    }

    pub(crate) fn list<T>(
        &mut self,
        max_count: usize,
        mut item: impl FnMut(&mut Self) -> Option<T>,
    ) -> Option<Vec<T>> {
        let count = self.small().filter(|count| *count <= max_count)?;
        (0..count).map(|_| item(self)).collect()
    }

    pub(crate) fn optional(&mut self) -> Option<Option<u32>> {
        self.number()?.checked_sub(1).map(u32::try_from).transpose().ok()
    }
}

/// The number that `bytes` begin with, and its length.
#[cold]
fn long_number(bytes: &[u8]) -> Option<(u64, usize)> {
    let mut value = 0;
    for (index, &byte) in bytes.iter().take(10).enumerate() {
        value |= u64::from(byte & 0x7f) << (7 * index);
        if byte < 0x80 {
            return Some((value, index + 1));
        }
    }
    None
}
