//! `ringtrace attach`: opens a recording window in a program that was started with tracing paused.

use crate::text::counted;
use crate::{say, shell};
use anyhow::{Context, Result, bail, ensure};
use ringtrace_launch::attach::{self, AttachListener, Session, Stage};
use ringtrace_launch::{parse_duration, variable};
use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::time::{Duration, Instant};

/// How long a process may take to open or close its window. It waits 5 s for a slow disk.
const PATIENCE: Duration = Duration::from_secs(10);

/// How often we look whether the process has ended.
const CHECK_INTERVAL: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The PID of `ringtrace record --paused`, or of any process that it has started
    pid: u32,

    /// Detach after this long, such as 500ms or 2s [default: on Ctrl-C]
    #[arg(long, value_name = "TIME", value_parser = parse_duration)]
    duration: Option<Duration>,
}

pub(crate) fn run(&Arguments { pid, duration }: &Arguments) -> Result<()> {
    let started = attach::start_of(pid).with_context(|| format!("no process has PID {pid}"))?;
    let mut window = Window::open(pid)?;
    let is_answered = |window: &Window| window.count(Stage::Asked) == 0;
    window.wait(Some(PATIENCE), is_answered);

    let until = if duration.is_some() { "" } else { "; Ctrl-C detaches" };
    match window.count(Stage::Open) {
        0 => say(format_args!("waiting for a process of PID {pid} to use a GPU{until}")),
        count => say(format_args!("recording {}{until}", counted(count, "process"))),
    }
    if !window.is_interrupted {
        window.wait(duration, |window| {
            window.count(Stage::Open) == 0 && attach::start_of(pid) != Some(started)
        });
    }
    window.close(pid)
}

struct Window {
    /// `None` once we are detaching.
    listener: Option<AttachListener>,
    sessions: Vec<Session>,
    /// The processes that have recorded, and where.
    recorded: BTreeSet<u32>,
    folders: BTreeSet<PathBuf>,
    interrupts: UnixStream,
    is_interrupted: bool,
}

impl Window {
    fn open(pid: u32) -> Result<Self> {
        let interrupts = catch_interrupts()?;
        // Before the calls, so that a process that starts meanwhile is not missed.
        let listener = match AttachListener::open(pid) {
            Err(error) if error.kind() == io::ErrorKind::AddrInUse => {
                bail!(
                    "PID {pid} is already attached to: wait for that `attach` to end, or interrupt it"
                )
            }
            opened => Some(opened.context("cannot make a socket")?),
        };
        let family = attach::family(pid);
        let sessions: Vec<_> =
            family.iter().filter_map(|&member| Session::connect(member)).collect();
        if sessions.is_empty() {
            check_dormant(pid, &family)?;
        }
        Ok(Self {
            listener,
            sessions,
            recorded: BTreeSet::new(),
            folders: BTreeSet::new(),
            interrupts,
            is_interrupted: false,
        })
    }

    /// How many processes are at this stage. One may have two sessions, if each end called the
    /// other.
    fn count(&self, stage: Stage) -> u64 {
        self.pids(stage).len() as u64
    }

    fn pids(&self, stage: Stage) -> BTreeSet<u32> {
        self.sessions.iter().filter(|session| session.stage() == stage).map(Session::pid).collect()
    }

    /// Serves the sessions until `is_done`, the time is up, or a signal asks us to end.
    fn wait(&mut self, time: Option<Duration>, is_done: impl Fn(&Self) -> bool) {
        let start = Instant::now();
        loop {
            self.sessions.extend(std::iter::from_fn(|| self.listener.as_ref()?.accept()));
            for session in &mut self.sessions {
                session.receive();
                if let Some(folder) = session.folder() {
                    self.recorded.insert(session.pid());
                    self.folders.insert(folder.into());
                }
            }
            self.sessions
                .retain(|session| !matches!(session.stage(), Stage::Written | Stage::Gone));
            let interrupted = self.interrupts.read(&mut [0; 1024]).is_ok();
            self.is_interrupted |= interrupted;
            let left = time.map_or(CHECK_INTERVAL, |time| time.saturating_sub(start.elapsed()));
            if interrupted || left.is_zero() || is_done(self) {
                return;
            }
            let sessions = self.sessions.iter().filter(|session| session.stage() != Stage::Behind);
            let others =
                self.listener.iter().map(AsRawFd::as_raw_fd).chain([self.interrupts.as_raw_fd()]);
            attach::wait_for_input(
                sessions.map(AsRawFd::as_raw_fd).chain(others),
                left.min(CHECK_INTERVAL),
            );
        }
    }

    fn close(mut self, pid: u32) -> Result<()> {
        // A process that has called is recording already, whether or not we have answered.
        self.wait(Some(Duration::ZERO), |_| true);
        self.listener = None;
        for session in &self.sessions {
            session.close();
        }
        self.wait(Some(PATIENCE), |window| {
            window.sessions.iter().all(|session| session.stage() == Stage::Behind)
        });
        let recorded = counted(self.recorded.len() as u64, "process");
        for folder in &self.folders {
            let folder = shell::quoted(folder);
            say(format_args!(
                "detached from {recorded}; see the records with: ringtrace report {folder}"
            ));
        }
        if let Some(session) = self.sessions.first() {
            let problem = match session.stage() {
                Stage::Behind => "has not written all of its records yet: is the disk stalled?",
                _ => "did not answer: is it stopped? It will stop recording when it runs again",
            };
            bail!("PID {} {problem}", session.pid());
        }
        ensure!(
            !self.recorded.is_empty(),
            "nothing was recorded: no process of PID {pid} has started its GPU runtime. Attach \
             later, and from the same container"
        );
        Ok(())
    }
}

/// With no recorder to call, fails unless one may yet start.
fn check_dormant(pid: u32, family: &[u32]) -> Result<()> {
    let user = ringtrace_trace::os::user();
    let owner = |pid: u32| fs::metadata(format!("/proc/{pid}")).map(|found| found.uid()).ok();
    let is_dormant = |&member: &u32| owner(member) == Some(user) && starts_paused(member);
    if family.iter().any(is_dormant) {
        return Ok(());
    }
    if let Some(other) = owner(pid).filter(|&owner| owner != user) {
        bail!("PID {pid} belongs to another user (id {other}): attach as that user");
    }
    bail!(
        "PID {pid} was not started for attaching. Start it with `ringtrace record --paused -- \
         PROGRAM`, or with libringtrace.so in LD_PRELOAD and HSA_TOOLS_LIB, {}=DIR and {}=1",
        variable::OUTPUT,
        variable::PAUSED
    )
}

/// Whether the process has a paused recorder's variables, or is a `record --paused` that may not
/// have started its program yet.
fn starts_paused(pid: u32) -> bool {
    let read = |name: &str| {
        let bytes = fs::read(format!("/proc/{pid}/{name}")).unwrap_or_default();
        String::from_utf8_lossy(&bytes).split('\0').map(String::from).collect::<Vec<_>>()
    };
    let words = read("cmdline");
    let has_word = |wanted: &str| words.iter().any(|word| word == wanted);
    if has_word("record") && has_word("--paused") {
        return true;
    }
    let environment = read("environ");
    let has_entry = |start: String| environment.iter().any(|entry| entry.starts_with(&start));
    has_entry(format!("{}=1", variable::PAUSED)) && has_entry(format!("{}=", variable::OUTPUT))
}

/// A socket that gets a byte for each signal that would have ended us.
fn catch_interrupts() -> io::Result<UnixStream> {
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    for signal in [libc::SIGINT, libc::SIGTERM] {
        signal_hook::low_level::pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(reader)
}
