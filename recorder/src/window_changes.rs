//! The openings and closings of windows, on their way to the trace.

use crate::settings::Settings;
use ringtrace::Kind;
use ringtrace_trace::WindowChange;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// With this many unwritten, whole windows are left out. Their records are still kept.
const MAX_UNWRITTEN: usize = 1 << 14;

pub(crate) struct WindowChanges {
    traces_memory: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// `None` before the recorder has begun.
    is_open: Option<bool>,
    /// The first window has been open from the start. That is written only if it ever closes.
    is_implied: bool,
    unwritten: Vec<WindowChange>,
}

impl WindowChanges {
    pub(crate) fn new(settings: &Settings) -> Self {
        let mut kinds = settings.categories.iter().flat_map(|category| category.kinds);
        let traces_memory = kinds.any(|&kind| kind == Kind::MEMORY_ALLOCATION);
        Self { traces_memory, state: Mutex::default() }
    }

    /// Call it once the context runs, so that each allocation is either held here or recorded.
    pub(crate) fn opened(&self, tick: u64) {
        let mut state = self.lock();
        match state.is_open.replace(true) {
            None => state.is_implied = true,
            Some(true) => {}
            Some(false) => {
                let (memory_tick, memory) = if self.traces_memory {
                    ringtrace::internal::memory_in_use()
                } else {
                    (tick, Vec::new())
                };
                state.unwritten.push(WindowChange { opens: true, tick, memory_tick, memory });
            }
        }
    }

    pub(crate) fn closed(&self, tick: u64) {
        let mut state = self.lock();
        if state.is_open.replace(false) == Some(false) {
            return;
        }
        if std::mem::take(&mut state.is_implied) {
            state.unwritten.push(WindowChange { opens: true, ..WindowChange::default() });
        }
        if state.unwritten.len() > MAX_UNWRITTEN {
            state.unwritten.pop();
        } else {
            state.unwritten.push(WindowChange { tick, memory_tick: tick, ..Default::default() });
        }
    }

    pub(crate) fn take(&self) -> Vec<WindowChange> {
        std::mem::take(&mut self.lock().unwritten)
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
