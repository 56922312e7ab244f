//! A traced call: `hsa_signal_load_relaxed`, which by itself costs next to nothing.

use criterion::Criterion;
use ringtrace_benches::{Contender, Kind, Rounds, Setup, Subject, Table, Target, take_turns};
use ringtrace_tests::Recording;

use crate::floor::Floor;
use crate::lttng::Lttng;

/// How many calls go to disk in all, at least.
const RECORDED_CALLS: u64 = 100_000_000;

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup) {
    let mut row = Row { criterion, table };
    let mut counting = setup.counting(Kind::HsaCalls, "on");
    row.over_floor("HSA call, 1 thread", &mut counting, "calls", 1, Target::AtMost(1.1));
    row.over_floor("HSA call, 2 threads", &mut counting, "calls", 2, Target::AtMost(1.15));
    row.over_floor("HSA call, p99.9", &mut counting, "slow_call", 1, Target::AtMost(5.0));
    drop(counting);
    for (name, mut peer) in setup.peers("RINGTRACE_BENCH_PEERS") {
        for (threads, words) in [(1, "1 thread"), (2, "2 threads")] {
            let path = format!("HSA call, {words}, {name}");
            row.over_floor(&path, &mut peer, "calls", threads, Target::None);
        }
    }
    let mut markers = setup.counting(Kind::Markers, "on");
    row.over_floor("ROCTx push and pop", &mut markers, "ranges", 1, Target::AtMost(1.6));
    drop(markers);
    row.recorded(setup);
    let recording = Recording::new();
    let mut unpinned = setup.unpinned().recorded(&recording, &["--trace", "hsa"]);
    let path = "HSA call under record, not pinned";
    row.over_floor(path, &mut unpinned, "calls", 1, Target::AtMost(1.25));
    drop((unpinned, recording));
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
        self.against_lttng(setup, &mut subject);
        let mut floor = Floor::new(1);
        let [traced, floor] =
            [subject.time("calls", RECORDED_CALLS, 1), floor.time(RECORDED_CALLS)]
                .map(|ns| ns as f64 / RECORDED_CALLS as f64);
        let (path, detail) =
            ("The same, 100 million in one go", format!("{traced:.1} ns, floor {floor:.1}"));
        self.table.add(path, traced / floor, "× floor", Target::AtMost(1.5), detail);
        drop(subject);
        let process = recording.process();
        let (calls, lost) = (process.record_count(), process.dropped());
        assert!(calls >= RECORDED_CALLS && lost == 0, "{calls} calls recorded, {lost} lost");
        let bytes = process.bytes() as f64 / calls as f64;
        let detail = format!("{} million calls, none lost", calls / 1_000_000);
        self.table.add("HSA call on disk", bytes, "bytes", Target::AtMost(8.0), detail);
    }

    fn against_lttng(&mut self, setup: &Setup, recorded: &mut Subject) {
        let (mut lttng, path) = (Lttng::start(setup), format!("{} tracepoint", Lttng::name()));
        let mut ours = |count| recorded.time("calls", count, 1);
        let contenders: &mut [Contender<'_>] = &mut [&mut ours, &mut |count| lttng.time(count)];
        let Some(rounds) = take_turns(self.criterion, "calls", &path, contenders) else { return };
        let detail = format!("{:.1} ns, ours {:.1}", rounds.ns(1), rounds.ns(0));
        self.table.add(&path, rounds.ratio(1, 0), "× ours", Target::AtLeast(3.0), detail);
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
