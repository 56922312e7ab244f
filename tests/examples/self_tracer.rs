//! A program that links the crate and traces itself. It runs the `main` of the library that its
//! second argument names, and prints what it saw.

use ringtrace::code_objects::{self, Change};
use ringtrace::{Buffer, BufferOptions, Context, CustomKind, Details, Error, ExternalCorrelation};
use ringtrace::{Kind, Phase, Profile, View, clock, fields};
use std::collections::BTreeMap;
use std::ffi::CString;
use std::sync::Mutex;
use std::time::Duration;

static SEEN: Mutex<BTreeMap<String, u64>> = Mutex::new(BTreeMap::new());

fn count(what: impl Into<String>, number: u64) {
    *SEEN.lock().unwrap().entry(what.into()).or_default() += number;
}

/// Loads the workload, which starts no runtime, and gives its `main`.
fn load_workload() -> extern "C" fn() -> i32 {
    let path = CString::new(std::env::args().nth(2).unwrap()).unwrap();
    // SAFETY: the names are C strings, and the workload's `main` has this type.
    unsafe {
        let library = libc::dlopen(path.as_ptr(), libc::RTLD_NOW);
        assert!(!library.is_null(), "{:?}", std::ffi::CStr::from_ptr(libc::dlerror()));
        std::mem::transmute::<*mut libc::c_void, extern "C" fn() -> i32>(libc::dlsym(
            library,
            c"main".as_ptr(),
        ))
    }
}

fn tracing(kind: Kind) -> Result<Context, Error> {
    let buffer = Buffer::new(BufferOptions::default(), |batch| {
        for record in batch.records() {
            match record.view() {
                View::Dispatch(kernel) => {
                    count(format!("{} under {}", kernel.name, record.external_correlation()), 1);
                    count("correlations", record.correlation());
                    count("kernel_starts_us", record.times().start_ns / 1000);
                }
                View::Counter(counter) => {
                    count(format!("{} of {}", counter.name, counter.dispatch.name), 1)
                }
                View::Stream(_) | View::Marker(_) => count(record.operation_name(), 1),
                _ => {}
            }
        }
    })?;
    let context = Context::new();
    context.route(kind, buffer)?;
    Ok(context)
}

fn finish(context: Context) -> Result<(), Error> {
    context.stop()?;
    context.flush(Duration::from_secs(60))?;
    let hooked: Vec<_> = ringtrace::hooked_runtimes().map(|it| it.name.as_str()).collect();
    println!("hooked {hooked:?}, tools {:?}", std::env::var_os("HSA_TOOLS_LIB"));
    for (what, number) in &*SEEN.lock().unwrap() {
        println!("{what} {number}");
    }
    Ok(())
}

/// The one line, and a context that starts only when the runtime has long been up.
fn hooks_first() -> Result<(), Error> {
    let workload = load_workload();
    ringtrace::hook_runtime()?;
    workload();
    let context = tracing(Kind::KERNEL_DISPATCH)?;
    context.start()?;
    workload();
    finish(context)
}

/// `start` alone, for a context that wants nothing but `kind`.
fn only(kind: Kind) -> Result<(), Error> {
    let workload = load_workload();
    let context = tracing(kind)?;
    context.start()?;
    workload();
    finish(context)
}

fn too_late() -> Result<(), Error> {
    load_workload()();
    let context = tracing(Kind::KERNEL_DISPATCH)?;
    println!("{}", context.start().unwrap_err());
    assert!(!context.is_running()?);
    finish(context)
}

/// Every type of callback, each of which a guest gets through C.
fn everything() -> Result<(), Error> {
    let workload = load_workload();
    let context = tracing(Kind::KERNEL_DISPATCH)?;
    context.on_call(Kind::HIP_API, |call| match call.phase {
        Phase::Enter => call.user_data = call.correlation,
        Phase::Exit => count(call.name(), u64::from(call.user_data == call.correlation)),
    })?;
    context.on_work(|work| {
        if work.kind == Kind::KERNEL_DISPATCH {
            work.external_correlation += 1;
        }
    })?;
    context.on_call(Kind::HSA_API, |_| panic!("a bug of the tool's"))?;
    context.start()?;
    assert_eq!(context.on_definitions(|| {}), Err(Error::ConfigurationLocked));
    let _step = ExternalCorrelation::scope(41)?;
    workload();
    code_objects::watch(|change, executable| {
        for loaded in executable.code_objects.iter().filter(|_| change == Change::Created) {
            if loaded.kernels.iter().any(|it| it.kernel.name == "alpha") {
                count("elf", u64::from(loaded.code_object.matches(&loaded.elf().unwrap())));
            }
        }
    });
    finish(context)
}

fn counters() -> Result<(), Error> {
    let workload = load_workload();
    assert!(Profile::counters(&[], "").unwrap_err().to_string().contains("1 to 1024"));
    let waves = Profile::counters(&["SQ_WAVES"], "").unwrap();
    let context = tracing(Kind::COUNTER)?;
    context.on_dispatch(move |_, kernel| (kernel.name == "beta").then_some(waves))?;
    context.start()?;
    workload();
    finish(context)
}

#[derive(Clone, Copy, ringtrace::Pod, ringtrace::Zeroable)]
#[bytemuck(crate = "ringtrace")]
#[repr(C)]
struct Request {
    tokens: u32,
    temperature: f32,
    thread: i32,
    tier: [u8; 4],
}

/// It has no context of its own, and starts no runtime.
fn own_kinds() -> Result<(), Error> {
    let fields = fields!(Request { tokens, temperature, thread, tier }, model);
    let requests = CustomKind::register_with_fields("REQUEST", &["served", "queued"], &fields)?;
    let request = Request { tokens: 512, temperature: 0.5, thread: -3, tier: *b"pro\0" };
    let now_ns = clock::boottime_ns();
    let details = Details::default().text("=l\"la,ma\n");
    requests.write_with(0, &request, details.times(now_ns - 5000, now_ns - 2000))?;
    requests.write_with(
        0,
        &Request { tokens: 256, ..request },
        details.times(now_ns - 1000, now_ns),
    )?;
    ringtrace::on_fork_child(|| panic!("a bug of the tool's"));
    // SAFETY: the child only writes a record, which goes to a trace of its own, and exits.
    unsafe {
        if libc::fork() == 0 {
            libc::exit(requests.write(1, &request).is_err().into());
        }
        libc::wait(std::ptr::null_mut());
    }
    println!("start {}", now_ns - 5000);
    Ok(())
}

fn main() -> Result<(), Error> {
    match std::env::args().nth(1).unwrap().as_str() {
        "hooks_first" => hooks_first(),
        "only_streams" => only(Kind::STREAM),
        "only_markers" => only(Kind::MARKER_API),
        "too_late" => too_late(),
        "everything" => everything(),
        "counters" => counters(),
        "own_kinds" => own_kinds(),
        other => panic!("no scenario is called {other}"),
    }
}
