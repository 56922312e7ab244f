//! Cutting the host's steady time into four parts with equal shares of the GPU's time.
//!
//! A host that runs ahead launches all its steps in a moment, so its own clock cannot tell early
//! steps from late ones.

use crate::intervals::Interval;

/// With this many samples, every second one is dropped.
const MAX_SAMPLES: usize = 1024;

/// Where each quarter begins, and where the last ends.
pub(super) type Quarters = [u64; 5];

/// An even sample of a process's kernels.
#[derive(Default)]
pub(super) struct Progress {
    /// Each one's start, and its launch.
    samples: Vec<(u64, u64)>,
    kernels: u64,
    halvings: u32,
}

impl Progress {
    #[inline(always)]
    pub(super) fn add(&mut self, launched_ns: u64, start_ns: u64) {
        if self.kernels.trailing_zeros() >= self.halvings {
            self.sample(launched_ns, start_ns);
        }
        self.kernels += 1;
    }

    #[cold]
    fn sample(&mut self, launched_ns: u64, start_ns: u64) {
        self.samples.push((start_ns, launched_ns));
        if self.samples.len() == MAX_SAMPLES {
            self.samples = self.samples.iter().copied().step_by(2).collect();
            self.halvings += 1;
        }
    }

    /// Of the time between two launches.
    pub(super) fn quarters(mut self, (first_ns, last_ns): Interval) -> Quarters {
        self.samples.retain(|(_, launched_ns)| *launched_ns >= first_ns);
        self.samples.sort_unstable();
        let from_ns = self.samples.first().map_or(first_ns, |(start_ns, _)| *start_ns);
        let to_ns = self.samples.last().map_or(last_ns, |(start_ns, _)| *start_ns);
        let mut edges = [first_ns, 0, 0, 0, last_ns];
        for index in 1..4 {
            let on_gpu_ns = from_ns + (to_ns - from_ns) / 4 * index as u64;
            let next = self.samples.iter().find(|(start_ns, _)| *start_ns >= on_gpu_ns);
            let on_host_ns = next.map_or(on_gpu_ns, |(_, launched_ns)| on_gpu_ns.min(*launched_ns));
            edges[index] = on_host_ns.clamp(edges[index - 1], last_ns);
        }
        edges
    }
}
