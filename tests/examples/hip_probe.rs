//! A tracer for the HIP tests, which prints what it sees. `HIP_PROBE` says what it starts with:
//! `calls`, `kernels` or nothing. A program may start and stop the same two by name.

use ringtrace::{Buffer, BufferOptions, Call, Context, Error, Kind, Phase, View};
use std::ffi::{CStr, c_char};
use std::fmt::Write;
use std::sync::LazyLock;
use std::time::Duration;

static CALLS: LazyLock<Context> = LazyLock::new(|| {
    let context = Context::new();
    context.on_call(Kind::HIP_API, print_call).unwrap();
    context
});

static KERNELS: LazyLock<Context> = LazyLock::new(|| {
    let buffer = Buffer::new(BufferOptions::default(), |batch| {
        for record in batch.records() {
            if let View::Dispatch(it) = record.view() {
                let workgroups = it.grid[0] / u32::from(it.workgroup[0]);
                let timed = u8::from(it.times.is_some());
                println!(
                    "kernel {workgroups} {} {} {} {timed}",
                    it.stream, it.graph, it.graph_node
                );
            }
        }
    });
    let context = Context::new();
    context.route(Kind::KERNEL_DISPATCH, buffer.unwrap()).unwrap();
    context
});

fn print_call(call: &mut Call<'_>) {
    let hip = ringtrace::catalog().kind(Kind::HIP_API).unwrap();
    let mut line = format!("{:?} {}", call.phase, call.name());
    for name in &hip.operations[usize::from(call.operation)].arguments {
        call.argument(name).inspect(|value| write!(line, " {name}={value}").unwrap());
    }
    match call.phase {
        Phase::Enter => call.user_data = call.correlation,
        Phase::Exit => assert_eq!(call.user_data, call.correlation),
    }
    call.result.inspect(|result| write!(line, " -> {result}").unwrap());
    println!("{line}");
}

fn context(name: &[u8]) -> Context {
    if name == b"calls" { *CALLS } else { *KERNELS }
}

/// # Safety
/// `name` is a string.
#[unsafe(no_mangle)]
unsafe extern "C" fn hip_probe_switch(name: *const c_char, on: bool) {
    // SAFETY: `name` is a C string that lasts for the call.
    let context = context(unsafe { CStr::from_ptr(name) }.to_bytes());
    if on { context.start() } else { context.stop() }.unwrap();
    context.flush(Duration::from_secs(60)).unwrap();
}

fn start() -> Result<(), Error> {
    std::env::var("HIP_PROBE").map_or(Ok(()), |name| context(name.as_bytes()).start())
}

ringtrace::tool!(start);
