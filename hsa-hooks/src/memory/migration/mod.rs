//! Page migrations, faults and queue evictions, which the kernel driver reports as text on a
//! descriptor for each GPU. Nothing is opened until a context wants them.

mod driver;
mod lines;
mod pairs;

use crate::agents::{self, Agents};
use crate::process::{PerProcess, lock, per_process};
use lines::Joiner;
use pairs::Pairs;
use ringtrace_core::{Kind, any_interest, spawn_untraced, unavailable};
use std::fs::File;
use std::io::Read;
use std::os::fd::AsRawFd;
use std::sync::{Mutex, MutexGuard, Once, OnceLock};
use std::time::{Duration, Instant};

/// One pass reads at most this many times from a descriptor, which is more than the driver holds.
const MAX_READS: usize = 64;

#[derive(Default)]
pub(crate) struct Migrations {
    /// The first runtime's agents. A later one has the same.
    nodes: OnceLock<Vec<Node>>,
    /// `None` inside if the driver would not report.
    reader: OnceLock<Option<Mutex<Reader>>>,
}

per_process!(Migrations);

struct Node {
    agent: u16,
    is_gpu: bool,
    /// `None` for a CPU, and if it cannot be had.
    driver_id: Option<u32>,
}

struct Source {
    events: File,
    driver_id: u32,
    agent: u16,
    joiner: Joiner,
}

struct Reader {
    sources: Vec<Source>,
    /// The driver's ids with our agents'. The host is 0.
    agents: Vec<(u64, u16)>,
    pairs: Pairs,
}

impl Reader {
    fn open(nodes: &[Node]) -> Result<Self, String> {
        let mut sources = Vec::new();
        for &Node { agent, driver_id, .. } in nodes.iter().filter(|node| node.is_gpu) {
            let driver_id = driver_id.ok_or("the driver's topology in /sys cannot be read")?;
            let events = driver::open_events(driver_id, lines::MASK)?;
            sources.push(Source { events, driver_id, agent, joiner: Joiner::default() });
        }
        let host = nodes.iter().find(|node| !node.is_gpu).map(|node| (0, node.agent));
        let gpus = sources.iter().map(|source| (source.driver_id.into(), source.agent));
        Ok(Self { agents: gpus.chain(host).collect(), sources, pairs: Pairs::default() })
    }

    /// Records what the driver has reported so far.
    fn drain(&mut self) {
        let agent = |node| self.agents.iter().find(|(id, _)| *id == node).map_or(0, |it| it.1);
        let mut bytes = [0; 4096];
        for Source { events, agent: gpu, joiner, .. } in &mut self.sources {
            for _ in 0..MAX_READS {
                if !driver::is_still_ours(events) {
                    break;
                }
                let Ok(count @ 1..) = events.read(&mut bytes) else { break };
                joiner.feed(&bytes[..count], |line| {
                    if let Some(parsed) = lines::parse(line, *gpu, agent) {
                        self.pairs.add(parsed);
                    }
                });
            }
        }
        for closed in self.sources.extract_if(.., |source| !driver::is_still_ours(&source.events)) {
            std::mem::forget(closed);
        }
    }
}

/// Notes a new runtime's agents, and listens to the driver as soon as a context wants it.
pub(crate) fn install(agents: &Agents) {
    let nodes = agents.all().into_iter().map(|(handle, agent)| {
        let is_gpu = agent.gpu_index.is_some();
        let driver_id = if is_gpu { agents::driver_id(handle) } else { None };
        Node { agent: agent.id as u16, is_gpu, driver_id }
    });
    Migrations::get_or_create().nodes.get_or_init(|| nodes.collect());
    static REGISTERED: Once = Once::new();
    REGISTERED.call_once(|| {
        ringtrace_core::after_reconfiguring(listen_if_wanted);
        ringtrace_core::before_flush(|deadline| with_reader(deadline, Reader::drain));
        // SAFETY: the handler is a plain function of a library that is never unloaded. It runs
        // before the service's own, which is older.
        unsafe { libc::atexit(finish) };
    });
    listen_if_wanted();
}

fn listen_if_wanted() {
    if !any_interest([Kind::PAGE_MIGRATION]) {
        return;
    }
    Migrations::with(|migrations| {
        let Some(nodes) = migrations.nodes.get() else { return };
        let start = || {
            let reader = Reader::open(nodes)?;
            spawn_untraced("ringtrace-kfd", || listen(migrations))
                .map_err(|error| format!("no thread could start: {error}"))?;
            Ok::<_, String>(reader)
        };
        // Told after the cell is set, since telling runs tracers' callbacks.
        let mut failure = None;
        migrations.reader.get_or_init(|| match start() {
            Ok(reader) => Some(Mutex::new(reader)),
            Err(reason) => {
                failure = Some(reason);
                None
            }
        });
        if let Some(reason) = failure {
            unavailable(Kind::PAGE_MIGRATION, &reason);
        }
    });
}

fn listen(migrations: &Migrations) {
    let Some(reader) = migrations.reader.wait() else { return };
    let watch =
        |it: &Source| libc::pollfd { fd: it.events.as_raw_fd(), events: libc::POLLIN, revents: 0 };
    let mut watched: Vec<_> = lock(reader).sources.iter().map(watch).collect();
    while !watched.is_empty() {
        // SAFETY: the pointer and length are those of a vector.
        if unsafe { libc::poll(watched.as_mut_ptr(), watched.len() as libc::nfds_t, -1) } < 0 {
            std::thread::sleep(Duration::from_millis(10));
        }
        let mut reader = lock(reader);
        reader.drain();
        // One that has failed, or is no longer ours, would wake us for ever.
        let is_ours = |fd| reader.sources.iter().any(|source| source.events.as_raw_fd() == fd);
        watched.retain(|it| it.revents & !libc::POLLIN == 0 && is_ours(it.fd));
    }
}

/// Returns false if the deadline came first, as it may while a full ring holds our thread up.
fn with_reader(deadline: Option<Instant>, work: fn(&mut Reader)) -> bool {
    let take = |reader: &'static Mutex<Reader>| -> Option<MutexGuard<'_, Reader>> {
        let Some(deadline) = deadline else { return Some(lock(reader)) };
        loop {
            match reader.try_lock() {
                Ok(reader) => return Some(reader),
                Err(_) if Instant::now() >= deadline => return None,
                Err(_) => std::thread::sleep(Duration::from_micros(100)),
            }
        }
    };
    let done = Migrations::with(|migrations| {
        let Some(Some(reader)) = migrations.reader.get() else { return true };
        let Some(mut reader) = take(reader) else { return false };
        work(&mut reader);
        true
    });
    done.unwrap_or(true)
}

extern "C" fn finish() {
    with_reader(Instant::now().checked_add(Duration::from_secs(1)), |reader| {
        reader.drain();
        reader.pairs.finish();
    });
}
