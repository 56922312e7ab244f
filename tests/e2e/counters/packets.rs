//! Who owns the packets' buffers, with every step of the allocator made to fail in turn.

use ringtrace_aql::Error;
use ringtrace_aql::abi::{Agent, Ptr, Status};
use ringtrace_aql::aqlprofile::*;
use ringtrace_aql::counters::{Definitions, Shape};
use ringtrace_tests::SoftGpu;
use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

#[derive(Default)]
struct Book {
    steps: Vec<String>,
    live: BTreeMap<usize, Pool>,
    bad_frees: usize,
}

struct Failing {
    at_step: usize,
    book: Mutex<Book>,
}

impl Failing {
    fn step(&self, name: String) -> Status {
        let steps = &mut self.book.lock().unwrap().steps;
        steps.push(name);
        if steps.len() == self.at_step { Status::OUT_OF_RESOURCES } else { Status::SUCCESS }
    }
}

// SAFETY: the memory is the host allocator's.
unsafe impl Allocator for Failing {
    fn allocate(&self, pool: Pool, bytes: usize) -> Result<Ptr, Status> {
        match self.step(format!("{pool:?}")) {
            Status::SUCCESS => HostAllocator.allocate(pool, bytes).inspect(|buffer| {
                self.book.lock().unwrap().live.insert(buffer.addr(), pool);
            }),
            status => Err(status),
        }
    }

    unsafe fn allow_access(&self, _: Ptr) -> Status {
        self.step("allow".into())
    }

    unsafe fn copy(&self, to: Ptr, from: Ptr, bytes: usize) -> Status {
        // SAFETY: `to` and `from` are host blocks of at least `bytes` bytes.
        unsafe { HostAllocator.copy(to, from, bytes) };
        self.step("copy".into())
    }

    unsafe fn free(&self, buffer: Ptr) {
        let mut book = self.book.lock().unwrap();
        match book.live.remove(&buffer.addr()) {
            // SAFETY: it was live.
            Some(_) => unsafe { HostAllocator.free(buffer) },
            None => book.bad_frees += 1,
        }
    }
}

/// Checks the steps of a build that works, and then that each can fail.
#[track_caller]
fn fail_each_step<T>(steps: &str, build: impl Fn(&Arc<dyn Allocator>) -> Result<T, Error>) {
    for at_step in 0..=steps.split(' ').count() {
        let failing = Arc::new(Failing { at_step, book: Mutex::default() });
        match build(&(Arc::clone(&failing) as Arc<dyn Allocator>)) {
            Ok(_packets) => {
                let book = failing.book.lock().unwrap();
                assert_eq!((at_step, book.steps.join(" ").as_str()), (0, steps));
                assert!(!book.live.is_empty());
            }
            Err(error) => assert!(error.to_string().contains("the runtime could not"), "{error}"),
        }
        let book = failing.book.lock().unwrap();
        assert_eq!((book.live.len(), book.bad_frees), (0, 0), "with step {at_step} failing");
        assert!(book.steps.len() >= at_step);
    }
}

fn soft_gpu() -> Library {
    Library::open(&SoftGpu::library()).unwrap()
}

#[test]
fn counter_packets_survive_a_failure_at_any_step() {
    let named = std::env::var_os(LIBRARY_VARIABLE).map(|_| Library::find().unwrap());
    let gpu = Gpu::register(&named.unwrap_or_else(soft_gpu), Shape::nominal("gfx90a")).unwrap();
    let definitions = Definitions::built_in("gfx90a");
    let counters = [definitions.find("L2_HIT_PERCENT").unwrap()];
    fail_each_step("Kernarg allow Cpu allow copy copy copy", |allocator| {
        CounterPackets::new(&gpu, allocator, &definitions, &counters)
    });
}

/// AMD's library needs a runtime for these, which the test's own process has not.
#[test]
fn trace_packets_markers_and_enablers_survive_a_failure_at_any_step() {
    let (library, agent) = (soft_gpu(), Agent(1));
    let mut options = ThreadTraceOptions::default();
    options.buffer_bytes = 1 << 20;
    // SAFETY: the software GPU does not look at the agent.
    unsafe {
        fail_each_step("Cpu allow Gpu Cpu allow copy copy", |allocator| {
            TracePackets::new(&library, allocator, agent, options)
        });
        fail_each_step("Cpu allow", |it| CodeObjectMarker::new(&library, it, agent, 1, 0..4096));
        fail_each_step("Cpu allow", |allocator| Enabler::new(&library, allocator, agent));
    }
}
