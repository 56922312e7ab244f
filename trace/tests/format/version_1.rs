//! A trace that the first release recorded, which every later one must read. Never remake it.
//!
//! It is two ranks of `tests/programs/command_job.c` on the software GPU. Rank 0 exits, and rank 1
//! is ended by SIGTERM with a kernel still running.

use ringtrace_trace::{Kind, Process, Status, Trace, Unfinished, View};

fn processes() -> Vec<Process> {
    let trace = Trace::open(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/version-1")).unwrap();
    trace.processes().map(Result::unwrap).collect()
}

#[test]
fn its_processes_are_described() {
    let describe = |process: &Process| {
        let info = process.info();
        assert!(process.is_simulated() && process.runtimes().count() == 1);
        assert_eq!((info.host.as_str(), process.dropped()), ("example", 0));
        (info.rank, info.pid, info.command.join(" "), process.status(), process.record_count())
    };
    assert_eq!(
        processes().iter().map(describe).collect::<Vec<_>>(),
        [
            (Some(0), 6186, "./job small".into(), Status::Exited, 97),
            (Some(1), 6202, "./job stuck".into(), Status::Recovered, 107),
        ]
    );
}

#[test]
fn its_records_have_their_names_and_times() {
    let (mut kernels, mut doorbells, mut left) = (Vec::new(), 0, Vec::new());
    for process in processes() {
        let mut unfinished = Unfinished::default();
        let each = |record: ringtrace_trace::Record<'_>| {
            unfinished.add(&record);
            if let View::Dispatch(kernel) = record.view() {
                kernels.push((
                    kernel.name.to_owned(),
                    kernel.grid[0],
                    record.times().duration_ns(),
                ));
            }
            let is_call = record.kind() == Kind::HSA_API;
            doorbells +=
                u32::from(is_call && record.operation_name() == "hsa_signal_store_screlease");
        };
        process.for_each(each).unwrap();
        assert_eq!(process.damage(), []);
        let named = |it: &ringtrace_trace::UnfinishedKernel| {
            (it.name(process.catalog()).to_owned(), it.submitted_ns)
        };
        left.extend(unfinished.into_list().iter().map(named));
    }
    let alphas =
        (1..=10).map(|groups| ("alpha".to_owned(), 64 * groups, 2000 + 1000 * u64::from(groups)));
    let of_one_rank: Vec<_> = alphas.chain([("_Z5gammaPi".into(), 64, 3000)]).collect();
    assert_eq!(kernels, [&of_one_rank[..]; 2].concat());
    assert_eq!(doorbells, 2 * 12 + 1);
    assert_eq!(left, [("soft_gpu_gate".into(), 5_209_356_359_758)]);
}
