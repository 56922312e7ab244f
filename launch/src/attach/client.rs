//! The attacher's end.

use super::{WRITTEN, attacher_address, recorder_address, socket};
use std::ffi::OsStr;
use std::io::{self, Read};
use std::net::Shutdown;
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

/// Takes the calls of processes that start while a window is open.
#[derive(Debug)]
pub struct AttachListener(UnixListener);

impl AttachListener {
    /// For the family of `pid`. Fails with `AddrInUse` if that has an attacher already.
    pub fn open(pid: u32) -> io::Result<Self> {
        socket::listen(&attacher_address(pid)).map(Self)
    }

    /// A process that has called, if one has.
    pub fn accept(&self) -> Option<Session> {
        socket::accept(&self.0).ok().map(Session::new)
    }
}

impl AsRawFd for AttachListener {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

/// How far a window has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// The process has not answered yet.
    Asked,
    /// It is recording.
    Open,
    /// It has stopped, and the window is in the trace.
    Written,
    /// It has stopped, and is still writing.
    Behind,
    /// It has ended, or has hung up.
    Gone,
}

/// A window of one process. Dropping it closes the window.
#[derive(Debug)]
pub struct Session {
    stream: UnixStream,
    pid: u32,
    received: Vec<u8>,
    has_ended: bool,
}

impl Session {
    fn new((stream, pid): (UnixStream, u32)) -> Self {
        Self { stream, pid, received: Vec::new(), has_ended: false }
    }

    /// Asks for a window. `None` unless `pid` is this user's, and has a recorder that was paused.
    pub fn connect(pid: u32) -> Option<Self> {
        socket::connect(&recorder_address(pid)).map(Self::new).filter(|session| session.pid == pid)
    }

    /// The process.
    pub fn pid(&self) -> u32 {
        self.pid
    }

    /// Asks it to close the window.
    pub fn close(&self) {
        drop(self.stream.shutdown(Shutdown::Write));
    }

    /// Takes in what it has said since, without waiting.
    pub fn receive(&mut self) -> Stage {
        let limit = (2 * libc::PATH_MAX as u64).saturating_sub(self.received.len() as u64);
        let read = (&self.stream).take(limit).read_to_end(&mut self.received);
        self.has_ended |= !read.is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock);
        self.stage()
    }

    /// As of the last [`Session::receive`].
    pub fn stage(&self) -> Stage {
        match self.received.split(|&byte| byte == 0).nth(1) {
            Some([WRITTEN, ..]) => Stage::Written,
            Some([_, ..]) => Stage::Behind,
            _ if self.has_ended => Stage::Gone,
            Some([]) => Stage::Open,
            None => Stage::Asked,
        }
    }

    /// The trace's folder, once the window has opened.
    pub fn folder(&self) -> Option<&Path> {
        let end = self.received.iter().position(|&byte| byte == 0)?;
        Some(Path::new(OsStr::from_bytes(&self.received[..end])))
    }
}

impl AsRawFd for Session {
    fn as_raw_fd(&self) -> RawFd {
        self.stream.as_raw_fd()
    }
}
