//! What tracing costs the program: `libringtrace.so` in the real runtime, against the floors.

mod calls;
mod floor;
mod footprint;
mod hip;
mod kernels;
mod lttng;
mod rccl;
mod rings;
mod sdk;
mod stacks;

use ringtrace_benches::{Setup, Table};
use ringtrace_tests::Runtime;

fn main() {
    let mut criterion = ringtrace_benches::criterion();
    let mut table = Table::default();
    let newest = Setup::new(Runtime::rocm7().expect("the benchmarks need ROCm 7"));
    let older = [Runtime::rocm6(), Runtime::system()].map(|runtime| {
        Setup::new(runtime.expect("the benchmarks need ROCm 6.3.3 and the machine's"))
    });

    calls::measure(&mut criterion, &mut table, &newest);
    sdk::measure(&mut criterion, &mut table, &newest);
    kernels::measure(&mut criterion, &mut table, &newest, true);
    for setup in &older {
        kernels::measure(&mut criterion, &mut table, setup, false);
    }
    hip::measure(&mut criterion, &mut table, &newest, true);
    hip::measure(&mut criterion, &mut table, &older[0], false);
    stacks::measure(&mut criterion, &mut table, &newest, &older[0]);
    rccl::measure(&mut criterion, &mut table, &newest);
    rings::measure(&mut criterion, &mut table);
    footprint::measure(&mut criterion, &mut table, &newest);
    println!("\n{table}");
}
