//! When a process opened and closed its recording windows.

use crate::varint::{Input, Put};
use ringtrace_records::clock::Timeline;

/// The changes in one block.
const BLOCK_CHANGES: usize = 256;
const MAX_AGENTS: usize = 1024;
/// A reader keeps this many windows of a process, and this many amounts of memory in them.
const MAX_WINDOWS: usize = 1 << 17;
const MAX_AMOUNTS: usize = 1 << 20;

/// A window opens or closes.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct WindowChange {
    /// Whether it opens.
    pub opens: bool,
    /// Before it opened, or after it closed. 0 if it was open from the process's start.
    pub tick: u64,
    /// When `memory` was read, which is after it opened.
    pub memory_tick: u64,
    /// For each agent's id, the bytes that the process held. Empty if allocations are not traced.
    pub memory: Vec<(u32, u64)>,
}

impl WindowChange {
    fn encode(&self, out: &mut Vec<u8>) {
        out.number(self.opens.into());
        out.number(self.tick);
        out.delta(self.memory_tick, self.tick);
        let memory = &self.memory[..self.memory.len().min(MAX_AGENTS)];
        out.number(memory.len() as u64);
        for &(agent, bytes) in memory {
            out.number(agent.into());
            out.number(bytes);
        }
    }

    fn decode(input: &mut Input<'_>) -> Option<Self> {
        let opens = input.number()? != 0;
        let tick = input.number()?;
        let memory_tick = input.delta(tick)?;
        let memory = input.list(MAX_AGENTS, |input| Some((input.small()?, input.number()?)))?;
        Some(Self { opens, tick, memory_tick, memory })
    }
}

/// The writer's side.
#[derive(Default)]
pub(crate) struct WindowLog {
    unwritten: Vec<WindowChange>,
    /// The newest that was taken for a write.
    newest: Option<WindowChange>,
    /// Whether the current segment is known to have that one.
    is_written: bool,
}

impl WindowLog {
    pub(crate) fn add(&mut self, changes: Vec<WindowChange>) {
        self.unwritten.extend(changes);
    }

    /// The bodies of the blocks that the current segment lacks.
    pub(crate) fn take_bodies(&mut self) -> Vec<Vec<u8>> {
        let mut changes = std::mem::take(&mut self.unwritten);
        if !std::mem::take(&mut self.is_written) {
            changes.splice(..0, self.newest.take());
        }
        let body = |changes: &[WindowChange]| {
            let mut body = Vec::new();
            for change in changes.iter() {
                change.encode(&mut body);
            }
            body
        };
        let bodies = changes.chunks(BLOCK_CHANGES).map(body).collect();
        if let Some(newest) = changes.pop() {
            self.newest = Some(newest);
        }
        bodies
    }

    pub(crate) fn mark_written(&mut self) {
        self.is_written = true;
    }

    /// Each segment repeats the newest change, so that it can be read alone.
    pub(crate) fn begin_segment(&mut self) {
        self.is_written = false;
    }
}

/// A time in which a process was recorded, in nanoseconds of `CLOCK_BOOTTIME`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Window {
    /// 0 if it was open from the process's start.
    pub start_ns: u64,
    /// `None` if it was not seen to close.
    pub end_ns: Option<u64>,
    /// When `memory` was read.
    pub memory_ns: u64,
    /// As in [`WindowChange`].
    pub memory: Vec<(u32, u64)>,
}

/// The reader's side. Its times are ticks until [`WindowList::convert`].
#[derive(Debug, Default)]
pub(crate) struct WindowList {
    /// `None` until there is a change.
    pub(crate) windows: Option<Vec<Window>>,
    /// There were too many, so the last one spans the rest.
    pub(crate) is_merged: bool,
    newest_tick: u64,
    amounts: usize,
}

impl WindowList {
    /// `None` if the body is damaged.
    pub(crate) fn add_block(&mut self, body: &[u8]) -> Option<()> {
        let mut input = Input(body);
        while !input.0.is_empty() {
            self.add(WindowChange::decode(&mut input)?);
        }
        Some(())
    }

    fn add(&mut self, WindowChange { opens, tick, memory_tick, mut memory }: WindowChange) {
        // Threads that change it at one time may read their clocks in the other order.
        let tick = tick.max(self.newest_tick);
        self.newest_tick = tick;
        let windows = self.windows.get_or_insert_default();
        let is_full = windows.len() == MAX_WINDOWS;
        match windows.last_mut() {
            Some(open) if open.end_ns.is_none() => open.end_ns = (!opens).then_some(tick),
            Some(last) if opens && is_full => {
                last.end_ns = None;
                self.is_merged = true;
            }
            _ if opens => {
                self.amounts += memory.len();
                if self.amounts > MAX_AMOUNTS {
                    memory = Vec::new();
                }
                let memory_ns = memory_tick.max(tick);
                windows.push(Window { start_ns: tick, end_ns: None, memory_ns, memory });
            }
            _ => {}
        }
    }

    pub(crate) fn convert(mut self, timeline: &Timeline) -> Self {
        let to_ns = |tick| if tick == 0 { 0 } else { timeline.to_ns(tick) };
        for window in self.windows.iter_mut().flatten() {
            window.start_ns = to_ns(window.start_ns);
            window.end_ns = window.end_ns.map(|tick| to_ns(tick).max(window.start_ns));
            window.memory_ns = to_ns(window.memory_ns);
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn change(opens: bool, tick: u64) -> WindowChange {
        WindowChange { opens, tick, memory_tick: tick + 1, memory: vec![(2, 10 * tick)] }
    }

    fn read(bodies: &[Vec<u8>]) -> WindowList {
        let mut list = WindowList::default();
        for body in bodies {
            list.add_block(body).unwrap();
        }
        list
    }

    #[test]
    fn a_later_segment_repeats_the_open_window_and_adds_none() {
        let mut log = WindowLog::default();
        log.add(vec![change(false, 1), change(true, 10), change(false, 20), change(true, 30)]);
        let first = log.take_bodies();
        log.mark_written();
        assert!(log.take_bodies().is_empty());
        log.mark_written();
        log.add(vec![change(false, 40)]);
        log.begin_segment();
        let second = log.take_bodies();

        let window = |start_ns, end_ns| Window {
            start_ns,
            end_ns: Some(end_ns),
            memory_ns: start_ns + 1,
            memory: vec![(2, 10 * start_ns)],
        };
        assert_eq!(read(&second).windows.unwrap(), [window(30, 40)]);
        let both = read(&[first, second].concat());
        assert_eq!(both.windows.unwrap(), [window(10, 20), window(30, 40)]);
    }

    #[test]
    fn the_last_window_spans_those_that_are_too_many() {
        let mut log = WindowLog::default();
        let changes = 2 * MAX_WINDOWS as u64 + 10;
        log.add((1..=changes).map(|tick| change(tick % 2 == 1, tick)).collect());
        let list = read(&log.take_bodies());
        let windows = list.windows.unwrap();
        assert!(list.is_merged && windows.len() == MAX_WINDOWS);
        assert_eq!(windows[MAX_WINDOWS - 1].end_ns, Some(changes));
    }
}
