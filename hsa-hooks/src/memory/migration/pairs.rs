//! Making one record of an event's start and its end.

use super::lines::{Line, Part};
use ringtrace_core::wire::{Head, Migration, flag};
use ringtrace_core::{Interest, Kind, emit, interest};
use std::collections::VecDeque;

/// The driver loses lines, so beyond this many the oldest start is recorded without its end.
const MAX_OPEN: usize = 4096;

/// The starts that await their ends, oldest first, with whoever wanted them then.
#[derive(Default)]
pub(super) struct Pairs(VecDeque<(Option<Interest>, Line)>);

impl Pairs {
    pub(super) fn add(&mut self, line: Line) {
        let wanted = interest(Kind::PAGE_MIGRATION, line.operation);
        let subject = |Line { operation, fields, .. }: &Line| {
            (*operation, fields.address, fields.bytes, fields.source, fields.agent)
        };
        match line.part {
            Part::Whole => write(wanted, line, line.ns, 0),
            Part::Start => {
                self.0.push_back((wanted, line));
                self.give_up(self.0.len().saturating_sub(MAX_OPEN));
            }
            Part::End => {
                // The newest, since an older one's end may have been lost.
                let index = self.0.iter().rposition(|(_, start)| subject(start) == subject(&line));
                match index.and_then(|index| self.0.remove(index)) {
                    Some((began, mut start)) => {
                        start.fields.error = line.fields.error;
                        write(began, start, line.ns, line.fields.flags);
                    }
                    None => write(wanted, line, line.ns, Migration::NO_START),
                }
            }
        }
    }

    /// Records every start that is left.
    pub(super) fn finish(&mut self) {
        self.give_up(self.0.len());
    }

    fn give_up(&mut self, count: usize) {
        for (began, start) in self.0.drain(..count) {
            write(began, start, start.ns, Migration::NO_END);
        }
    }
}

fn write(
    began: Option<Interest>,
    Line { operation, ns, mut fields, .. }: Line,
    end: u64,
    flags: u16,
) {
    if let Some(began) = began {
        fields.flags |= flags;
        let head = Head::new(Kind::PAGE_MIGRATION, operation, flag::NANOSECONDS);
        emit(began, Head { start: ns, end, ..head }, &fields, &[]);
    }
}
