//! The driver's lines of text, whose formats are in Linux's `kfd_ioctl.h`.

use ringtrace_core::operations::migration::{DROPPED, MIGRATE, PAGE_FAULT, QUEUE_EVICTION, UNMAP};
use ringtrace_core::wire::Migration;

/// The events that we ask for: bit `event - 1` for events 5 to 11, and 14.
pub(super) const MASK: u64 = 0x7f << 4 | 1 << 13;

const PAGE_BYTES: u64 = 4096;

/// Well over the driver's own limit of 96. Anything longer is skipped.
const MAX_LINE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Part {
    Start,
    End,
    Whole,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Line {
    pub(super) operation: u16,
    pub(super) part: Part,
    pub(super) ns: u64,
    pub(super) fields: Migration,
}

/// Joins the pieces of lines that reads have split.
#[derive(Default)]
pub(super) struct Joiner(Vec<u8>);

impl Joiner {
    pub(super) fn feed(&mut self, bytes: &[u8], mut whole: impl FnMut(&str)) {
        for &byte in bytes {
            if byte == b'\n' {
                if let (..=MAX_LINE, Ok(line)) = (self.0.len(), str::from_utf8(&self.0)) {
                    whole(line);
                }
                self.0.clear();
            } else if self.0.len() <= MAX_LINE {
                self.0.push(byte);
            }
        }
    }
}

/// `None` for a line that we do not know, or that ends nothing. `agent` gives the id of a node,
/// and `gpu` is that of the GPU whose descriptor the line came from.
pub(super) fn parse(line: &str, gpu: u16, agent: impl Fn(u64) -> u16) -> Option<Line> {
    let mut words = line.split([' ', '@', '(', ')', ':', '>']).filter(|word| !word.is_empty());
    // The first node of `from->to` keeps the arrow's dash.
    let hex = |word: Option<&str>| u64::from_str_radix(word?.trim_end_matches('-'), 16).ok();
    let pages = |word: Option<&str>| hex(word)?.checked_mul(PAGE_BYTES);
    let trigger = |word: Option<&str>| word?.parse::<u16>().ok()?.checked_add(1);
    let (event, ns, _pid) = (hex(words.next())?, words.next()?.parse().ok()?, words.next()?);
    let mut fields = Migration { agent: gpu, ..Migration::default() };
    let (operation, part) = match event {
        5 | 6 => {
            fields.address = pages(words.next())?;
            fields.bytes = pages(words.next())?;
            fields.source = agent(hex(words.next())?);
            fields.agent = agent(hex(words.next())?);
            // A start names the prefetch and preferred locations first.
            fields.trigger = trigger(words.nth(if event == 5 { 2 } else { 0 }))?;
            // Older drivers give no error.
            fields.error = words.next().and_then(|word| word.parse().ok()).unwrap_or(0);
            (MIGRATE, if event == 5 { Part::Start } else { Part::End })
        }
        7 | 8 => {
            fields.address = pages(words.next())?;
            fields.agent = agent(hex(words.next())?);
            fields.flags = match words.next()? {
                "W" => Migration::WRITE,
                "M" => Migration::MIGRATED,
                _ => 0,
            };
            (PAGE_FAULT, if event == 7 { Part::Start } else { Part::End })
        }
        9 => {
            fields.agent = agent(hex(words.next())?);
            fields.trigger = trigger(words.next())?;
            (QUEUE_EVICTION, Part::Start)
        }
        10 => {
            fields.agent = agent(hex(words.next())?);
            // The restore was put off, so the queues are still stopped.
            if words.next() == Some("R") {
                return None;
            }
            (QUEUE_EVICTION, Part::End)
        }
        11 => {
            fields.address = pages(words.next())?;
            fields.bytes = pages(words.next())?;
            fields.agent = agent(hex(words.next())?);
            fields.trigger = trigger(words.next())?;
            (UNMAP, Part::Whole)
        }
        14 => {
            fields.dropped = words.next()?.parse().ok()?;
            (DROPPED, Part::Whole)
        }
        _ => return None,
    };
    Some(Line { operation, part, ns, fields })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_the_same_wherever_reads_split_them() {
        let text = format!("9 1 -2 3e9 2\n{}\na 3 -2 3e9\nunfinished", "x".repeat(1000));
        for size in 1..text.len() {
            let (mut joiner, mut lines) = (Joiner::default(), Vec::new());
            for piece in text.as_bytes().chunks(size) {
                joiner.feed(piece, |line| lines.push(line.to_owned()));
            }
            assert_eq!(lines, ["9 1 -2 3e9 2", "a 3 -2 3e9"]);
        }
    }

    #[test]
    fn a_line_that_lacks_a_field_or_overflows_is_skipped() {
        let parses = |line: &str| parse(line, 2, |_| 2).is_some();
        let whole = "5 100 -7 @7f000(200) 0->3e9 3e9:0 1";
        assert!(parses(whole));
        assert!((0..whole.len()).all(|length| !parses(&whole[..length])));
        assert!(!parses("7 100 -7 @ffffffffffffffff(3e9) W"));
        assert!(!parses("2 100 -7 1"));
    }
}
