//! Enqueueing a kernel, against an intercept queue whose handler does nothing, and against no tool.

use criterion::Criterion;
use ringtrace_benches::{Kind, Setup, Subject, Table, Target, take_turns};

/// The targets hold only where `judged`; the rest is shown beside them.
pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup, judged: bool) {
    let rocm = setup.runtime.major();
    let mut pass_through = Subject::start(&mut setup.pass_through_command());
    let mut untraced = setup.untraced();
    let mut row = |path: &str, subject: &mut Subject, job: &str, target: Target| {
        let path = format!("{path}, ROCm {rocm}");
        // A pass-through queue crashes once the hardware's is full: before 6.0, and on 7.2.
        let crashes = job == "sustained" && rocm != 6;
        let mut subjects = vec![subject, &mut untraced];
        if !crashes {
            subjects.push(&mut pass_through);
        }
        let mut timers: Vec<_> =
            subjects.into_iter().map(|subject| |count| subject.time(job, count, 1)).collect();
        let mut contenders: Vec<_> = timers.iter_mut().map(|timer| timer as _).collect();
        let Some(rounds) = take_turns(criterion, "kernels", &path, &mut contenders) else {
            return;
        };
        let detail = format!("{:.0} ns, untraced {:.0}", rounds.ns(0), rounds.ns(1));
        if crashes {
            table.add(&path, rounds.ratio(0, 1), "× untraced", Target::None, detail);
            return;
        }
        let detail =
            format!("{detail} ({:.2} ×), pass-through {:.0}", rounds.ratio(0, 1), rounds.ns(2));
        let target = if judged { target } else { Target::None };
        table.add(&path, rounds.ratio(0, 2), "× pass-through", target, detail);
    };

    let mut traced = setup.counting(Kind::Kernels, "on");
    row("Enqueue", &mut traced, "enqueue", Target::AtMost(1.0));
    row("Enqueue 1,000 at once", &mut traced, "enqueue_graph", Target::AtMost(1.0));
    row("Enqueue, own signal", &mut traced, "enqueue_own", Target::AtMost(1.0));
    row("Enqueue, shared signal", &mut traced, "enqueue_shared", Target::None);
    row("Sustained, all timed", &mut traced, "sustained", Target::AtMost(2.0));
    drop(traced);
    row("Enqueue, dormant", &mut setup.counting(Kind::Kernels, "off"), "enqueue", Target::None);
    if judged {
        for (name, mut peer) in setup.peers("RINGTRACE_BENCH_KERNEL_PEERS") {
            row(&format!("Enqueue, {name}"), &mut peer, "enqueue", Target::None);
        }
    }
}
