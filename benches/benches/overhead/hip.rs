//! What a HIP program feels under the recorder's defaults, against no tool.

use criterion::Criterion;
use ringtrace_benches::{Setup, Subject, Table, Target, take_turns};
use ringtrace_tests::Recording;

/// The targets hold only where `judged`; the rest is shown beside them.
pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup, judged: bool) {
    let mut untraced = Subject::start(&mut setup.hip_command());
    for (state, is_paused) in [("recorded", false), ("dormant", true)] {
        let recording = Recording::new();
        let mut traced = Subject::start(&mut setup.recorded_hip_command(&recording, is_paused));
        for (name, job) in [("hipLaunchKernel", "launches"), ("A node of a graph", "nodes")] {
            let path = format!("{name}, {state}, ROCm {}", setup.runtime.major());
            let mut time_traced = |count| traced.time(job, count, 1);
            let mut time_untraced = |count| untraced.time(job, count, 1);
            let Some(rounds) =
                take_turns(criterion, "hip", &path, &mut [&mut time_traced, &mut time_untraced])
            else {
                continue;
            };
            let target = if judged && is_paused { Target::AtMost(1.03) } else { Target::None };
            let detail = format!("{:.0} ns, untraced {:.0}", rounds.ns(0), rounds.ns(1));
            table.add(&path, rounds.ratio(0, 1), "× untraced", target, detail);
        }
    }
}
