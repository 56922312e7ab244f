//! What tracing costs the program: `libringtrace.so` in the real runtime, against the floors.

mod calls;
mod floor;
mod footprint;
mod kernels;
mod lttng;
mod rings;
mod sdk;

use ringtrace_benches::{Setup, Table};
use ringtrace_tests::Runtime;

fn main() {
    let mut criterion = ringtrace_benches::criterion();
    let mut table = Table::default();
    let newer = Setup::new(Runtime::rocm6().expect("the benchmarks need ROCm 6.3.3"));
    let older = Setup::new(Runtime::system().expect("the benchmarks need the machine's ROCm"));

    calls::measure(&mut criterion, &mut table, &newer);
    sdk::measure(&mut criterion, &mut table, &newer);
    kernels::measure(&mut criterion, &mut table, &newer, true);
    kernels::measure(&mut criterion, &mut table, &older, false);
    rings::measure(&mut criterion, &mut table);
    footprint::measure(&mut criterion, &mut table, &newer);
    println!("\n{table}");
}
