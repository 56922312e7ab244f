//! With `--stacks`, hangs and faults name lines.

use ringtrace_tests::checkout;
use ringtrace_trace::Kind;

use super::*;

/// The number of the one line of the job that holds this code.
#[track_caller]
fn line_of(code: &str) -> usize {
    let text = std::fs::read_to_string(checkout().join("tests/programs/rccl_job.hip")).unwrap();
    let found: Vec<_> = text.lines().zip(1..).filter(|(line, _)| line.contains(code)).collect();
    assert_eq!(found.len(), 1, "{code}");
    found[0].1
}

const ALL_REDUCE: &str = "ncclAllReduce(data, data, count,";

/// The report of three ranks, once the last is to blame for a hang with this cause.
fn hung(scenario: &str, cause: &str) -> Option<(Recording, Value)> {
    let (runtime, recording) = (Runtime::rocm7()?, Recording::new());
    let program = runtime.program_with("rccl_job.hip", &["-g"]);
    let mut command = recording.command(&SoftGpu::new().set("SPIN_US", 0), &["--stacks"], program);
    let _running = spawn(command.args([scenario, "3"]).arg(imitation(&runtime, &recording, &[])));
    let report = await_report(&recording, |report| {
        fields(&report["hang"], &["cause", "sequence", "waiting_ranks"])
            == json!([cause, 7, [0, 1]])
    });
    Some((recording, report))
}

#[test]
fn a_hang_names_the_collective_and_the_stuck_kernel() {
    let Some((recording, report)) = hung("stuck", "stuck_kernel") else { return };
    let (hang, waiting, stuck) = (&report["hang"], line_of(ALL_REDUCE), line_of("on_gpu->shut"));
    let words = format!(
        "ranks 0,1 are in AllReduce 7, from rccl_job.hip:{waiting}; rank 2 is stuck in the kernel \
         attention_soft_gpu_gate, from rccl_job.hip:{stuck}"
    );
    assert_eq!(hang["text"], words);
    assert_eq!(
        json!([hang["site"]["line"], hang["culprit_site"]["line"]]),
        json!([waiting, stuck])
    );

    let mut transfers = 0;
    for process in recording.processes() {
        let check = |record: ringtrace_trace::Record<'_>| {
            if record.kind() == Kind::COLLECTIVE {
                assert!(record.stack().is_some());
                transfers += 1;
            }
        };
        process.for_each(check).unwrap();
    }
    assert!(transfers >= 20, "{transfers}");
}

#[test]
fn a_fault_names_the_launch_and_the_allocation() {
    let Some((_, report)) = hung("overruns", "died") else { return };
    let fault = &report["faults"][0];
    let (launch, allocation) = (line_of("0, stream>>>(gate)"), line_of("hipMalloc(&cache"));
    let words = format!(
        "128 bytes past the 64 MiB allocated at rccl_job.hip:{allocation} in kv_grow. \
         Running: attention_soft_gpu_gate from rccl_job.hip:{launch} in step > decode"
    );
    assert!(fault["text"].as_str().unwrap().ends_with(&words), "{fault}");
    let sites = [&fault["kernels"][0]["site"], &fault["allocation"]["site"]];
    assert_eq!(sites.map(|site| site["line"].clone()), [launch, allocation]);
    assert_eq!(report["hang"]["culprit_site"], Value::Null);
}
