//! A tool that prints, at a program's exit, a histogram of each kernel's times.
//!
//!     cargo build -p ringtrace --example kernel_histogram
//!     HSA_TOOLS_LIB=$PWD/target/debug/examples/libkernel_histogram.so ./program

use ringtrace::{Buffer, BufferOptions, Context, Error, Kind, View};
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

/// Counts by the power of two that a time is under, in nanoseconds.
type Histogram = BTreeMap<u64, u64>;

fn start() -> Result<(), Error> {
    let kernels = Arc::new(Mutex::new(BTreeMap::<String, Histogram>::new()));
    let filled = Arc::clone(&kernels);
    let buffer = Buffer::new(BufferOptions::default(), move |batch| {
        let mut kernels = filled.lock().unwrap();
        for record in batch.records() {
            if let View::Dispatch(kernel) = record.view()
                && let Some(times) = kernel.times
            {
                let under = (times.duration_ns() + 1).next_power_of_two();
                *kernels.entry(kernel.name.into()).or_default().entry(under).or_default() += 1;
            }
        }
    })?;
    ringtrace::at_exit(move || print(&kernels.lock().unwrap()));

    let context = Context::new();
    context.route(Kind::KERNEL_DISPATCH, buffer)?;
    context.start()
}

fn print(kernels: &BTreeMap<String, Histogram>) {
    for (name, histogram) in kernels {
        let launches: u64 = histogram.values().sum();
        eprintln!("{name}: {launches} launches");
        for (under, count) in histogram {
            let bar = "#".repeat((40 * count).div_ceil(launches) as usize);
            eprintln!("  under {under:>10} ns {count:>8} {bar}");
        }
    }
}

ringtrace::tool!(start);
