//! A traced call: `hsa_signal_load_relaxed`, which by itself costs next to nothing.

use criterion::Criterion;
use ringtrace_benches::{Rounds, Subject, Table, Target, take_turns};
use ringtrace_tests::Recording;

use crate::floor::Floor;
use crate::setup::{Kind, Setup};

/// How many calls go to disk in all, at least.
const RECORDED_CALLS: u64 = 100_000_000;

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup) {
    let mut row = Row { criterion, table };
    let mut counting = setup.counting(Kind::HsaCalls, "on");
    row.over_floor("HSA call, 1 thread", &mut counting, "calls", 1, Target::AtMost(1.2));
    row.over_floor("HSA call, 2 threads", &mut counting, "calls", 2, Target::AtMost(1.2));
    row.over_floor("HSA call, p99.9", &mut counting, "slow_call", 1, Target::AtMost(5.0));
    drop(counting);
    for (name, mut peer) in setup.peers() {
        row.over_floor(&format!("HSA call, {name}"), &mut peer, "calls", 1, Target::None);
    }
    let mut markers = setup.counting(Kind::Markers, "on");
    markers.time("ranges", 1, 1);
    row.over_floor("ROCTx push and pop", &mut markers, "ranges", 1, Target::AtMost(2.0));
    drop(markers);
    row.recorded(setup);
    row.not_tracing(setup, "HSA call, dormant", "off");
    row.not_tracing(setup, "HSA call, after a stop", "stopped");
}

struct Row<'a> {
    criterion: &'a mut Criterion,
    table: &'a mut Table,
}

impl Row<'_> {
    fn over_floor(
        &mut self,
        path: &str,
        subject: &mut Subject,
        job: &str,
        threads: usize,
        target: Target,
    ) -> Option<Rounds> {
        let mut floor = Floor::new(threads);
        let mut traced = |count| subject.time(job, count, threads);
        let rounds = take_turns(
            self.criterion,
            "calls",
            path,
            &mut [&mut traced, &mut |count| floor.time(count)],
        )?;
        let detail = format!("{:.1} ns, floor {:.1}", rounds.ns(0), rounds.ns(1));
        self.table.add(path, rounds.ratio(0, 1), "× floor", target, detail);
        Some(rounds)
    }

    fn recorded(&mut self, setup: &Setup) {
        let recording = Recording::new();
        let mut subject = setup.recorded(&recording, &["--trace", "hsa"]);
        if self
            .over_floor("HSA call under record", &mut subject, "calls", 1, Target::AtMost(1.5))
            .is_none()
        {
            return;
        }
        subject.time("calls", RECORDED_CALLS, 1);
        drop(subject);
        let process = recording.process();
        let (calls, lost) = (process.record_count(), process.dropped());
        assert!(calls >= RECORDED_CALLS && lost == 0, "{calls} calls recorded, {lost} lost");
        let bytes = process.bytes() as f64 / calls as f64;
        let detail = format!("{} million calls, none lost", calls / 1_000_000);
        self.table.add("HSA call on disk", bytes, "bytes", Target::AtMost(8.0), detail);
    }

    fn not_tracing(&mut self, setup: &Setup, path: &str, mode: &str) {
        let (mut loaded, mut bare) = (setup.counting(Kind::HsaCalls, mode), setup.untraced());
        let mut contenders =
            [&mut loaded, &mut bare].map(|subject| |count| subject.time("calls", count, 1));
        let [loaded, bare] = &mut contenders;
        let Some(rounds) = take_turns(self.criterion, "calls", path, &mut [loaded, bare]) else {
            return;
        };
        let detail = format!("{:.1} ns, untraced {:.1}", rounds.ns(0), rounds.ns(1));
        let added = rounds.median(|round| round[0] - round[1]);
        self.table.add(path, added, "ns added", Target::AtMost(3.0), detail);
    }
}
