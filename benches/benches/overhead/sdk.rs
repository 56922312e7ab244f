//! A buffered HSA call, for a client of rocprofiler-sdk that runs on our layer.

use criterion::Criterion;
use ringtrace_benches::{Contender, Setup, Subject, Table, Target, program, take_turns};
use ringtrace_tests::optimised_library;

use crate::floor::Floor;

pub(crate) fn measure(criterion: &mut Criterion, table: &mut Table, setup: &Setup) {
    let layer = optimised_library("ringtrace-sdk-compat");
    let flags = ["-shared", layer.to_str().unwrap()];
    let client = setup.runtime.program_with(program("sdk_counting.c"), &flags);
    let mut command = setup.untraced_command();
    // The client finds the layer by its soname, since the runtime has loaded it by then.
    command.env("HSA_TOOLS_LIB", layer).env("ROCP_TOOL_LIBRARIES", client);
    let (mut subject, mut floor) = (Subject::start(&mut command), Floor::new(1));

    let path = "HSA call, through the SDK's ABI";
    let contenders: &mut [Contender<'_>] =
        &mut [&mut |count| subject.time("calls", count, 1), &mut |count| floor.time(count)];
    let Some(rounds) = take_turns(criterion, "calls", path, contenders) else { return };
    let detail = format!("{:.1} ns, floor {:.1}", rounds.ns(0), rounds.ns(1));
    table.add(path, rounds.ratio(0, 1), "× floor", Target::AtMost(2.0), detail);
}
