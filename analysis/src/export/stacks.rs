//! A record's call stack, as the tables and the timeline show it.

use crate::schema::Line;
use crate::stacks::{Location, Stacks, TRUNCATED};
use rustc_hash::FxHashMap;
use std::sync::Arc;

/// Beyond this much text, the stacks are forgotten and spelt out again as they are needed.
const MAX_TEXT_BYTES: usize = 16 << 20;

pub(super) struct StackText {
    /// Unique in its process.
    pub(super) id: u32,
    pub(super) site: Option<Arc<Line>>,
    /// A function to a line, from the innermost.
    pub(super) frames: String,
}

/// Those of one process.
#[derive(Default)]
pub(super) struct StackTexts {
    by_id: FxHashMap<u32, StackText>,
    bytes: usize,
}

impl StackTexts {
    #[inline]
    pub(super) fn get(&mut self, stacks: &Stacks<'_>, id: u32) -> Option<&StackText> {
        if id == 0 {
            return None;
        }
        if self.bytes > MAX_TEXT_BYTES {
            *self = Self::default();
        }
        Some(self.by_id.entry(id).or_insert_with(|| {
            let mut lines: Vec<_> = stacks.locations(id).iter().map(|it| describe(it)).collect();
            if stacks.is_truncated(id) {
                lines.push(TRUNCATED.into());
            }
            let frames = lines.join("\n");
            self.bytes += frames.len() + size_of::<StackText>();
            StackText { id, site: stacks.line(id), frames }
        }))
    }
}

fn describe(Location { function, file, line, module, .. }: &Location) -> String {
    match module {
        Some(path) if *line == 0 => format!("{function} ({path})"),
        _ => format!("{function} ({file}:{line})"),
    }
}
