//! Traces that are sound in form and absurd in every number, through each command that reads them.

use super::*;
use ringtrace_records::Slot;
use ringtrace_records::catalog::{
    self, Agent, Catalog, Definition, Kernel, KindInfo, OperationInfo, Queue,
};
use ringtrace_records::clock::ClockSample;
use ringtrace_records::kind::KINDS;
use ringtrace_records::wire::Head;
use ringtrace_tests::{count, ringtrace};
use ringtrace_trace::{ProcessInfo, RingRange, Writer};
use std::path::Path;

/// Small ids that the catalog has, in each place of a word, and the edges of each type.
const WORDS: [u64; 10] =
    [0, 1, 2, 1 << 32 | 1, 0x0001_0001_0001_0001, 1 << 40, 1 << 62, (1 << 63) - 1, 1 << 63, !0];

struct Dice(u64);

impl Dice {
    fn below(&mut self, limit: u64) -> u64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        (self.0 >> 33) % limit
    }

    fn word(&mut self) -> u64 {
        WORDS[self.below(WORDS.len() as u64) as usize]
    }
}

fn names() -> Catalog {
    let catalog = catalog::empty();
    for entry in KINDS.iter() {
        let mut kind = KindInfo::default();
        kind.kind = entry.kind;
        kind.name = format!("KIND_{}", entry.kind.0);
        kind.operations = ["hipMalloc", "hipStreamSynchronize"].map(OperationInfo::named).into();
        catalog::add(&catalog, Definition::Kind(kind));
    }
    let (mut gpu, mut queue) = (Agent::default(), Queue::default());
    (gpu.gpu_index, queue.agent) = (Some(0), 1);
    catalog::add(&catalog, Definition::Agent(gpu));
    catalog::add(&catalog, Definition::Queue(queue));
    let mut kernel = Kernel::default();
    kernel.name = "gemm".into();
    catalog::add(&catalog, Definition::Kernel(kernel));
    catalog::add(&catalog, Definition::Counter(Default::default()));
    catalog::add(&catalog, Definition::CodeObject(Default::default()));
    catalog
}

fn record(dice: &mut Dice) -> [Slot; 3] {
    let mut slots = [(); 3].map(|()| Slot([(); 8].map(|()| dice.word())));
    let kind = KINDS[dice.below(KINDS.len() as u64) as usize].kind;
    let mut head = Head::new(kind, dice.below(5) as u16, dice.below(3) as u16);
    head.header.slots = 3;
    slots[0].set_header(head.header);
    slots[0].0[1] = 144 << 32 | dice.below(2);
    slots
}

fn add_process(folder: &Path, rank: u32, dice: &mut Dice) {
    let (catalog, mut info) = (names(), ProcessInfo::default());
    (info.pid, info.rank) = (rank, Some(rank));
    (info.host, info.boot_id) = (format!("host{rank}"), format!("boot{rank}"));
    let mut writer = Writer::create(folder, info, &catalog).unwrap();
    for _ in 0..dice.below(3) {
        let [tick, boottime_ns, realtime_ns] = [(); 3].map(|()| dice.word());
        writer.add_clock_sample(ClockSample { tick, boottime_ns, realtime_ns });
    }
    let slots: Vec<_> =
        (0..[10, 100, 2000][dice.below(3) as usize]).map(|_| record(dice)).collect();
    let (bytes, dropped) = (bytemuck::cast_slice(&slots), dice.word());
    writer.write(RingRange { ring: 1, position: 0, bytes, dropped }).unwrap();
    writer.finish().unwrap();
}

const FORMATS: &str = "perfetto csv sqlite json kineto parquet code-objects att flamegraph pprof";

const OTHER_COMMANDS: [&str; 7] = [
    "report trace",
    "report trace --json --from 1s",
    "report trace --by line",
    "diff trace trace",
    "explain trace gemm",
    "--from-trace trace --stats -f csv json pftrace rocpd -o rocprofv3",
    "snapshot trace --last 1s",
];

#[test]
fn no_number_makes_a_command_crash_or_run_on() {
    let mut failures = BTreeMap::new();
    for seed in 0..count(6, 100) as u64 {
        let (scratch, mut dice) = (tempfile::tempdir().unwrap(), Dice(seed));
        (0..2).for_each(|rank| add_process(&scratch.path().join("trace"), rank, &mut dice));
        let exports = FORMATS.split(' ').map(|it| format!("export trace --format {it} -o {it}"));
        for line in exports.chain(OTHER_COMMANDS.map(String::from)) {
            let mut command = ringtrace();
            command.current_dir(&scratch).env("RUST_BACKTRACE", "0");
            let finished = run(command.args(line.split(' ')));
            // With `diff`, 1 means a regression.
            let refusal_code = if line.starts_with("diff") { 2 } else { 1 };
            // A refusal says why. A report has nothing to refuse.
            let is_refusal = finished.status.code() == Some(refusal_code)
                && finished.stderr.starts_with("ringtrace: ")
                && !line.starts_with("report");
            if !finished.status.success() && !is_refusal {
                let cause = finished.stderr.rsplit("panicked").next().unwrap().to_owned();
                failures
                    .entry(cause)
                    .or_insert(format!("seed {seed}, {line}: {}", finished.stdout));
            }
        }
    }
    assert!(failures.is_empty(), "{failures:#?}");
}
