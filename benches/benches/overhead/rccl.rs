//! What recording adds to a collective, against what it adds to the plainest HIP call.

use std::cell::RefCell;

use criterion::Criterion;
use ringtrace_benches::{Setup, Subject, Table, Target, take_turns};
use ringtrace_tests::Recording;

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup) {
    let recording = Recording::new();
    let commands = setup.rccl_commands(&recording);
    let [untraced, traced] = commands.map(|mut command| RefCell::new(Subject::start(&mut command)));
    let [mut a, mut b, mut c, mut d] = [
        (&traced, "collectives"),
        (&untraced, "collectives"),
        (&traced, "queries"),
        (&untraced, "queries"),
    ]
    .map(|(subject, job)| move |count| subject.borrow_mut().time(job, count, 1));
    let path = "ncclAllReduce, recorded";
    if let Some(rounds) = take_turns(criterion, "rccl", path, &mut [&mut a, &mut b, &mut c, &mut d])
    {
        let added = |round: &[f64]| [round[0] - round[1], round[2] - round[3]];
        let [own, hips] = [0, 1].map(|call| rounds.median(|round| added(round)[call]));
        let ratio = rounds.median(|round| added(round)[0] / added(round)[1]);
        let detail = format!("{own:.0} ns added, a HIP call {hips:.0}");
        table.add(path, ratio, "× a HIP call's record", Target::AtMost(2.0), detail);
    }
}
