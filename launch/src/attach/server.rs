//! The recorder's end, inside a program that may close our descriptors, reuse their numbers, or
//! fork.

use super::{BEHIND, WRITTEN, attacher_address, parent_of, recorder_address, socket};
use ringtrace_trace::os;
use std::io::{self, Read};
use std::mem::ManuallyDrop;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU64};
use std::time::Duration;

/// How often we look whether the program has closed our sockets, which wakes nobody.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Where a dormant process is asked for windows.
pub struct AttachServer {
    listener: Option<Guarded<UnixListener>>,
    attachers: Vec<Attacher>,
    folder: PathBuf,
}

struct Attacher {
    stream: Guarded<UnixStream>,
    /// It has been told that its window is open.
    is_greeted: bool,
}

impl Attacher {
    fn new(stream: UnixStream) -> Option<Self> {
        Some(Self { stream: Guarded::new(stream)?, is_greeted: false })
    }

    fn has_left(&self) -> bool {
        let Some(mut stream) = self.stream.get() else { return true };
        !stream.read(&mut [0]).is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    }
}

/// An attacher that has asked for its window to be closed, or has died.
pub struct ClosingSession(Guarded<UnixStream>);

impl ClosingSession {
    /// Tells it that the window is closed, and whether all of it is in the trace.
    pub fn dismiss(self, is_written: bool) {
        self.0.send(&[if is_written { WRITTEN } else { BEHIND }]);
    }
}

impl AttachServer {
    /// Starts listening, and joins any window that is open on this process or an ancestor.
    pub fn open(folder: &Path) -> io::Result<Self> {
        // Listening first: an attacher that we miss here will find us.
        let listener = Guarded::new(listen()?);
        let ancestors = std::iter::successors(Some(std::process::id()), |&pid| parent_of(pid));
        let calls = ancestors.take(256).filter_map(|pid| socket::connect(&attacher_address(pid)));
        let attachers = calls.filter_map(|(stream, _)| Attacher::new(stream));
        Ok(Self { listener, attachers: attachers.collect(), folder: folder.into() })
    }

    /// Whether anybody wants a window.
    pub fn is_attached(&self) -> bool {
        !self.attachers.is_empty()
    }

    /// Tells the new attachers that their window is open.
    pub fn greet(&mut self) {
        for attacher in &mut self.attachers {
            if !attacher.is_greeted {
                attacher.is_greeted = true;
                attacher.stream.send(&[self.folder.as_os_str().as_bytes(), &[0]].concat());
            }
        }
    }

    /// Sleeps until an attacher comes or goes, or for a second. Returns those that went.
    pub fn wait(&mut self) -> Vec<ClosingSession> {
        let streams = self.attachers.iter().map(|attacher| attacher.stream.descriptor());
        let listener = self.listener.as_ref().map(Guarded::descriptor);
        socket::wait_for_input(streams.chain(listener), CHECK_INTERVAL);

        let left = self.attachers.extract_if(.., |attacher| attacher.has_left());
        let closing = left.map(|attacher| ClosingSession(attacher.stream)).collect();
        match self.listener.as_ref().and_then(Guarded::get) {
            Some(listener) => match socket::accept(listener) {
                Ok((stream, _)) => self.attachers.extend(Attacher::new(stream)),
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                // Neither another user's calls nor a lack of descriptors may make us spin.
                Err(_) => std::thread::sleep(Duration::from_millis(20)),
            },
            None => self.listener = listen().ok().and_then(Guarded::new),
        }
        closing
    }
}

fn listen() -> io::Result<UnixListener> {
    socket::listen(&recorder_address(std::process::id()))
}

/// Our sockets, for a forked child to close: zero, or a descriptor above its inode's number.
/// Relaxed, since each value stands alone and is checked against the descriptor before any use.
static OPEN: [AtomicU64; 16] = [const { AtomicU64::new(0) }; 16];

/// What [`OPEN`] would hold for this descriptor, if it is a socket.
fn identity(descriptor: RawFd) -> Option<u64> {
    // SAFETY: `stat` is plain data, and valid for the call.
    let found = unsafe {
        let mut found: libc::stat = std::mem::zeroed();
        if libc::fstat(descriptor, &mut found) != 0 {
            return None;
        }
        found
    };
    let is_socket = found.st_mode & libc::S_IFMT == libc::S_IFSOCK;
    is_socket.then_some((descriptor as u64) << 32 | found.st_ino & u64::from(u32::MAX))
}

/// Otherwise the child would keep our name taken, and hide our death from an attacher.
extern "C" fn close_in_child() {
    let _errno = ringtrace_buffers::os::KeepErrno::save();
    for ours in OPEN.iter().map(|slot| slot.swap(0, Relaxed)).filter(|&ours| ours != 0) {
        let descriptor = (ours >> 32) as RawFd;
        if identity(descriptor) == Some(ours) {
            // SAFETY: it is ours, and the thread that owned it does not exist in the child.
            unsafe { libc::close(descriptor) };
        }
    }
}

/// A socket that is used and closed only while its descriptor is still ours.
struct Guarded<T> {
    socket: ManuallyDrop<T>,
    identity: u64,
    slot: &'static AtomicU64,
}

impl<T: From<OwnedFd> + Into<OwnedFd>> Guarded<T> {
    /// `None` if there are too many.
    fn new(socket: T) -> Option<Self> {
        // Not a `Once`, which a child that was forked during its call would wait for without end.
        static HAS_FORK_HANDLER: AtomicBool = AtomicBool::new(false);
        if !HAS_FORK_HANDLER.swap(true, Relaxed) {
            // SAFETY: the handler is a plain function, and glibc forgets it if we are unloaded.
            unsafe { libc::pthread_atfork(None, None, Some(close_in_child)) };
        }
        let moved = OwnedFd::from(os::move_high(socket.into().into()));
        let identity = identity(moved.as_raw_fd())?;
        let take = |slot: &&AtomicU64| slot.compare_exchange(0, identity, Relaxed, Relaxed).is_ok();
        let slot = OPEN.iter().find(take)?;
        Some(Self { socket: ManuallyDrop::new(moved.into()), identity, slot })
    }
}

impl<T> Guarded<T> {
    fn descriptor(&self) -> RawFd {
        (self.identity >> 32) as RawFd
    }

    fn get(&self) -> Option<&T> {
        (identity(self.descriptor()) == Some(self.identity)).then_some(&self.socket)
    }
}

impl Guarded<UnixStream> {
    /// An attacher that has died must not raise SIGPIPE here.
    fn send(&self, bytes: &[u8]) {
        if let Some(stream) = self.get() {
            let _ = rustix::net::send(stream, bytes, rustix::net::SendFlags::NOSIGNAL);
        }
    }
}

impl<T> Drop for Guarded<T> {
    fn drop(&mut self) {
        if self.get().is_some() {
            // SAFETY: `self` is being dropped, so the socket is not used again.
            unsafe { ManuallyDrop::drop(&mut self.socket) };
        }
        self.slot.store(0, Relaxed);
    }
}
