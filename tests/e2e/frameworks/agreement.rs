//! Comparing the whole of a trace with the ledger.

use std::collections::BTreeMap;

use ringtrace_tests::{Ledger, Packet, PacketKind, Recording};
use ringtrace_trace::View;

use crate::dispatch::device_times;

/// How far the runtime's fit of the GPU's clock to the host's may be from the truth.
const CLOCK_ERROR_NS: u64 = 5_000;

/// A start and an end.
type Interval = (u64, u64);
/// Work that is alike has the same key, and is told apart by its order in time.
type Grouped<Key> = BTreeMap<Key, Vec<Interval>>;
/// The process, name, grid and workgroup.
type KernelKey = (u32, String, [u32; 3], [u32; 3]);
/// The process and the bytes.
type CopyKey = (u32, u64);

/// What a trace and the ledger both hold.
pub(super) struct Agreed {
    /// Those that launched kernels.
    pub(super) processes: usize,
    pub(super) kernels: Vec<String>,
    pub(super) copied_bytes: Vec<u64>,
    /// Packets that no ring of the doorbell was seen to cover.
    pub(super) unrung: usize,
}

impl Agreed {
    /// Asserts that the trace is whole and has no warning, and that it has the ledger's kernels
    /// and copies, with their times, and no others.
    pub(super) fn check(recording: &Recording, ledger: &Ledger) -> Self {
        let report = recording.report();
        let losses = [&report["dropped"], &report["unfinished_count"]];
        assert!(report["complete"] == true && losses == [0, 0], "{report:#}");
        let (kernels, copies) = traced(recording);

        let mut true_kernels = Grouped::new();
        for it in ledger.kernels() {
            let key = (it.pid, it.name.to_string(), it.grid, it.workgroup.map(u32::from));
            true_kernels.entry(key).or_default().push(interval(it));
        }
        for ((start, end), (true_start, true_end)) in paired(&kernels, &true_kernels) {
            let true_length = true_end - true_start;
            // The software GPU's tick is 10 ns, and the runtime's estimate of it is rough at first.
            let agrees = start.abs_diff(true_start) <= CLOCK_ERROR_NS
                && (end - start).abs_diff(true_length) <= 20 + true_length / 500;
            assert!(agrees, "a kernel has {start}..{end} for {true_start}..{true_end}");
        }

        let mut true_copies = Grouped::new();
        for copy in ledger.copies().filter(|copy| is_the_programs(copy, ledger)) {
            true_copies.entry((copy.pid, copy.bytes)).or_default().push(interval(copy));
        }
        let pairs = paired(&copies, &true_copies);
        for &((start, end), (true_start, true_end)) in &pairs {
            // A copy engine takes its timestamps in packets of their own, around the copy.
            let holds = start <= true_start + CLOCK_ERROR_NS && true_end <= end + CLOCK_ERROR_NS;
            assert!(holds, "a copy has {start}..{end} for {true_start}..{true_end}");
        }
        // Those packets are late only when the software GPU's thread is preempted.
        let is_tight = |((start, end), (true_start, true_end)): &&(Interval, Interval)| {
            end - start <= true_end - true_start + 100_000
        };
        assert!(2 * pairs.iter().filter(is_tight).count() > pairs.len(), "{pairs:?}");

        let mut pids: Vec<_> = kernels.keys().map(|key| key.0).collect();
        pids.dedup();
        Self {
            processes: pids.len(),
            unrung: ledger.packets.iter().filter(|packet| packet.unrung).count(),
            kernels: kernels.iter().flat_map(|(key, all)| vec![key.1.clone(); all.len()]).collect(),
            copied_bytes: copies.iter().flat_map(|(key, all)| vec![key.1; all.len()]).collect(),
        }
    }

    /// How many kernels have `part` in their name.
    pub(super) fn launches(&self, part: &str) -> usize {
        self.kernels.iter().filter(|name| name.contains(part)).count()
    }

    pub(super) fn copies_of(&self, bytes: u64) -> usize {
        self.copied_bytes.iter().filter(|&&copied| copied == bytes).count()
    }
}

fn traced(recording: &Recording) -> (Grouped<KernelKey>, Grouped<CopyKey>) {
    let (mut kernels, mut copies) = (Grouped::new(), Grouped::new());
    for process in recording.processes() {
        assert_eq!(process.warnings().collect::<Vec<_>>(), [""; 0]);
        let pid = process.info().pid;
        let visit = |record: ringtrace_trace::Record| match record.view() {
            View::Dispatch(it) => {
                assert!(it.times.is_some(), "{} has no times", it.name);
                let key = (pid, it.name.to_owned(), it.grid, it.workgroup.map(u32::from));
                kernels.entry(key).or_default().push(device_times(&record));
            }
            View::Copy(it) => {
                assert!(it.times.is_some(), "a copy of {} bytes has no times", it.bytes);
                copies.entry((pid, it.bytes)).or_default().push(device_times(&record));
            }
            _ => {}
        };
        process.for_each(visit).unwrap();
    }
    (kernels, copies)
}

/// False of a fill, and of the copy by which ROCr loads code: it drops the instruction cache next.
fn is_the_programs(copy: &Packet, ledger: &Ledger) -> bool {
    if copy.kind == PacketKind::Kernel && copy.name.is_empty() {
        let on_its_queue = |it: &&Packet| (it.pid, it.queue) == (copy.pid, copy.queue);
        let next = ledger.packets.iter().filter(on_its_queue).find(|it| it.index > copy.index);
        if next.is_some_and(|next| next.kind == PacketKind::Pm4) {
            return false;
        }
    }
    copy.source != 0
}

fn interval(packet: &Packet) -> Interval {
    (packet.start.ns, packet.end.expect("it never ended").ns)
}

/// Asserts that both have as many of each key, and pairs each traced interval with the true one.
#[track_caller]
fn paired<Key: Ord + std::fmt::Debug>(
    traced: &Grouped<Key>,
    truth: &Grouped<Key>,
) -> Vec<(Interval, Interval)> {
    let count = |groups: &Grouped<Key>, key: &Key| groups.get(key).map_or(0, Vec::len);
    let counts = traced
        .keys()
        .chain(truth.keys())
        .map(|key| (key, [traced, truth].map(|it| count(it, key))));
    let different: BTreeMap<_, _> = counts.filter(|(_, [traced, truth])| traced != truth).collect();
    assert!(different.is_empty(), "the counts in the trace and in the ledger: {different:?}");
    let in_order = |intervals: &Vec<Interval>| {
        let mut sorted = intervals.clone();
        sorted.sort_unstable();
        sorted
    };
    traced.values().flat_map(in_order).zip(truth.values().flat_map(in_order)).collect()
}
