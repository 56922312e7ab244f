//! Whether a launch is among those that the user chose to measure.

use regex_lite::{Error, Regex};
use ringtrace::Dispatch;
use ringtrace_demangle::{name_matches, on_own_stack, parse_pattern, symbol_matches};
use ringtrace_launch::KernelChoice;
use std::collections::HashMap;

pub(crate) struct KernelFilter {
    choice: KernelChoice,
    pattern: Option<Regex>,
    include: Option<Regex>,
    exclude: Option<Regex>,
    /// Of all kernels, so far.
    launches: u64,
    /// By the ids of a kernel and a GPU, its launches so far, or `None` if its name is not chosen.
    iterations: HashMap<(u32, u32), Option<u64>>,
}

impl KernelFilter {
    /// `None` if every launch would pass. The choice's `max` is for the caller to keep.
    pub(crate) fn new(choice: KernelChoice) -> Result<Option<Self>, Error> {
        let all = KernelChoice { spelling: choice.spelling, max: choice.max, ..Default::default() };
        if choice == all {
            return Ok(None);
        }
        let parse = |text: &str| (!text.is_empty()).then(|| parse_pattern(text)).transpose();
        Ok(Some(Self {
            pattern: parse(&choice.pattern)?,
            include: parse(&choice.include)?,
            exclude: parse(&choice.exclude)?,
            choice,
            launches: 0,
            iterations: HashMap::new(),
        }))
    }

    /// Call this once for each launch.
    pub(crate) fn passes(&mut self, kernel: &Dispatch<'_>) -> bool {
        let launch = self.launches;
        self.launches += 1;
        let key = (kernel.kernel.map_or(0, |it| it.id), kernel.agent.map_or(0, |it| it.id));
        if !self.iterations.contains_key(&key) {
            let is_named = on_own_stack(|| self.is_named(kernel.name));
            self.iterations.insert(key, is_named.then_some(0));
        }
        let Some(Some(iteration)) = self.iterations.get_mut(&key) else { return false };
        *iteration += 1;
        let gpu = kernel.agent.and_then(|agent| agent.gpu_index).unwrap_or(0);
        self.choice.iterations.admits(*iteration)
            && self.choice.launches.admits(launch)
            && self.choice.gpus.admits(gpu.into())
    }

    fn is_named(&self, symbol: &str) -> bool {
        let matches = |pattern| name_matches(pattern, &self.choice.spelling.of(symbol));
        self.pattern.as_ref().is_none_or(|pattern| symbol_matches(pattern, symbol))
            && self.include.as_ref().is_none_or(matches)
            && !self.exclude.as_ref().is_some_and(matches)
    }
}
