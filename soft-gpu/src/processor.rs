//! The thread that plays every GPU. It lives while there are queues, and polls them all: a packet
//! that must wait is tried again on the next sweep, so no queue blocks another.

use std::fs::File;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, MutexGuard};
use std::time::Duration;
use std::{io, thread};

use crate::address_space::AddressSpace;
use crate::clock::{Clock, TICK_NS};
use crate::events::Events;
use crate::kernels::Kernels;
use crate::ledger::Ledger;
use crate::memory::Memory;
use crate::monitor::Monitor;
use crate::queue::{Doorbells, Gpu, Queue};
use crate::settings::Settings;
use crate::{Errno, complain, errno_of, kfd, lock, topology};

const SHORTEST_NAP_NS: u64 = 20_000;

pub(crate) struct Processor {
    pub(crate) clock: Clock,
    pub(crate) events: Events,
    settings: &'static Settings,
    machine: Mutex<Machine>,
    /// Threads that wait for the machine. Relaxed: it is only a hint to stand aside.
    waiting: AtomicUsize,
}

/// What the thread works on during a sweep, and ioctls change between sweeps.
pub(crate) struct Machine {
    pub(crate) memory: Memory,
    /// By the driver's queue id, which is also the doorbell's index.
    queues: Vec<Option<Queue>>,
    queues_made: u32,
    doorbells: Vec<Doorbells>,
    monitors: Vec<Monitor>,
    kernels: Kernels,
    ledger: Ledger,
    has_thread: bool,
    /// After a page fault, the driver runs no queue of the process again.
    faulted: bool,
}

impl Machine {
    fn queue(&mut self, id: u32) -> Result<&mut Queue, Errno> {
        self.queues.get_mut(id as usize).and_then(Option::as_mut).ok_or(libc::EINVAL)
    }
}

struct Sweep {
    progressed: bool,
    /// The next tick at which a kernel ends.
    next_end: u64,
}

impl Processor {
    pub(crate) fn new(
        settings: &'static Settings,
        clock: Clock,
        file: &File,
        ledger: Ledger,
    ) -> io::Result<Self> {
        let machine = Mutex::new(Machine {
            memory: Memory::new(),
            queues: Vec::new(),
            queues_made: 0,
            doorbells: (0..settings.gpus)
                .map(|gpu| Doorbells::new(file, gpu))
                .collect::<Result<_, _>>()?,
            monitors: (0..settings.gpus).map(|_| Monitor::default()).collect(),
            kernels: Kernels::new(settings),
            ledger,
            has_thread: false,
            faulted: false,
        });
        Ok(Self { clock, events: Events::new(), settings, machine, waiting: AtomicUsize::new(0) })
    }

    /// Holds the thread between two sweeps.
    pub(crate) fn pause(&self) -> MutexGuard<'_, Machine> {
        self.waiting.fetch_add(1, Relaxed);
        let machine = lock(&self.machine);
        self.waiting.fetch_sub(1, Relaxed);
        machine
    }

    pub(crate) fn create_queue(
        &'static self,
        gpu: usize,
        request: &mut kfd::CreateQueue,
    ) -> Result<(), Errno> {
        let mut machine = self.pause();
        let queue = Queue::new(gpu, machine.queues_made, request)?;
        let id = machine.queues.iter().position(Option::is_none).unwrap_or(machine.queues.len());
        request.doorbell_offset = machine.doorbells[gpu].claim(id).ok_or(libc::ENOMEM)?;
        request.queue_id = id as u32;
        if !machine.has_thread {
            self.spawn().map_err(errno_of)?;
            machine.has_thread = true;
        }
        if id == machine.queues.len() {
            machine.queues.push(None);
        }
        machine.queues[id] = Some(queue);
        machine.queues_made += 1;
        Ok(())
    }

    pub(crate) fn update_queue(&self, request: &kfd::UpdateQueue) -> Result<(), Errno> {
        let suspended = request.percentage & 0xff == 0 || request.ring == 0;
        self.pause().queue(request.queue_id)?.remap(suspended);
        Ok(())
    }

    /// Lets a queue make cooperative launches, as only one of a process may on each GPU.
    pub(crate) fn allocate_gws(&self, request: &mut kfd::AllocQueueGws) -> Result<(), Errno> {
        let mut machine = self.pause();
        let wanted = request.count > 0;
        let gpu = machine.queue(request.queue_id)?.gpu;
        let mut queues = machine.queues.iter().flatten();
        if wanted && queues.any(|queue| queue.gpu == gpu && queue.has_gws) {
            return Err(libc::EBUSY);
        }
        machine.queue(request.queue_id)?.has_gws = wanted;
        request.first = 0;
        Ok(())
    }

    pub(crate) fn destroy_queue(&self, id: u32) -> Result<(), Errno> {
        let mut machine = self.pause();
        let slot = machine.queues.get_mut(id as usize).ok_or(libc::EINVAL)?;
        match slot.take() {
            Some(_) => Ok(()),
            None => Err(libc::EINVAL),
        }
    }

    fn spawn(&'static self) -> io::Result<()> {
        // A panic that ended only this thread would leave the program waiting for ever.
        let body = || {
            if std::panic::catch_unwind(|| self.run()).is_err() {
                std::process::abort();
            }
        };
        // SAFETY: signal sets are plain bits, and the calling thread gets its mask back. The new
        // thread inherits the full one, so the program's signals never land on it.
        unsafe {
            let mut all = std::mem::zeroed();
            let mut before = std::mem::zeroed();
            libc::sigfillset(&mut all);
            libc::pthread_sigmask(libc::SIG_SETMASK, &all, &mut before);
            let spawned = thread::Builder::new().name("soft-gpu".into()).spawn(body);
            libc::pthread_sigmask(libc::SIG_SETMASK, &before, std::ptr::null_mut());
            spawned.map(drop)
        }
    }

    fn run(&self) {
        tune_thread(self.settings.cpu);
        let mut last_progress = self.clock.now();
        loop {
            while self.waiting.load(Relaxed) > 0 {
                thread::sleep(Duration::from_nanos(SHORTEST_NAP_NS));
            }
            let Some(sweep) = self.sweep() else { return };
            let now = self.clock.now();
            if sweep.progressed {
                last_progress = now;
            } else {
                self.rest((now - last_progress) * TICK_NS, sweep.next_end.saturating_sub(now));
            }
        }
    }

    /// Spins briefly, then naps for longer and longer. It naps rather than yields, because on a
    /// busy machine a yield costs a whole time slice, while a sleeper is woken on time.
    fn rest(&self, idle_ns: u64, ticks_to_next_end: u64) {
        let spin_ns = self.settings.spin_us * 1000;
        let next_end_ns = ticks_to_next_end.saturating_mul(TICK_NS);
        if idle_ns < spin_ns || next_end_ns < spin_ns {
            std::hint::spin_loop();
        } else {
            // A doorbell is a plain store, which wakes nobody, so the nap is an idle GPU's delay.
            let nap = (idle_ns / 8).clamp(SHORTEST_NAP_NS, self.settings.nap_us * 1000);
            thread::sleep(Duration::from_nanos(nap.min(next_end_ns)));
        }
    }

    /// Gives every queue a turn. Returns `None` when the thread is no longer needed.
    fn sweep(&self) -> Option<Sweep> {
        let machine = &mut *lock(&self.machine);
        if machine.faulted || machine.queues.iter().all(Option::is_none) {
            machine.has_thread = false;
            return None;
        }
        let mut sweep = Sweep { progressed: false, next_end: u64::MAX };
        for (id, queue) in machine.queues.iter_mut().enumerate() {
            let Some(queue) = queue.as_mut().filter(|queue| !queue.suspended) else { continue };
            let mut gpu = Gpu {
                index: queue.gpu,
                space: AddressSpace::new(&machine.memory, queue.gpu),
                clock: &self.clock,
                events: &self.events,
                monitor: &mut machine.monitors[queue.gpu],
                kernels: &mut machine.kernels,
                ledger: &mut machine.ledger,
            };
            match queue.advance(&mut gpu, machine.doorbells[queue.gpu].answer(id)) {
                Ok(progressed) => sweep.progressed |= progressed,
                Err(fault) => {
                    let gpu = queue.gpu;
                    let address = fault.address;
                    let purpose = fault.purpose;
                    complain(format!(
                        "page fault: {purpose} at {address:#x} is not mapped to GPU {gpu}"
                    ));
                    self.events.report_fault(address, topology::gpu_id(gpu));
                    machine.faulted = true;
                    break;
                }
            }
            sweep.next_end = sweep.next_end.min(queue.next_end());
        }
        Some(sweep)
    }
}

/// Asks for punctual naps, and moves the calling thread to a CPU if one is given.
fn tune_thread(cpu: Option<usize>) {
    // SAFETY: both calls affect only this thread, and the settings keep `cpu` within a set.
    unsafe {
        libc::prctl(libc::PR_SET_TIMERSLACK, 1000 as libc::c_ulong);
        let Some(cpu) = cpu else { return };
        let mut set = std::mem::zeroed();
        libc::CPU_SET(cpu, &mut set);
        if libc::sched_setaffinity(0, size_of::<libc::cpu_set_t>(), &set) != 0 {
            complain(format!(
                "RINGTRACE_SOFT_GPU_CPU is {cpu}, which this process may not use, so it is ignored: \
                 choose a CPU from `taskset -cp $$`"
            ));
        }
    }
}
