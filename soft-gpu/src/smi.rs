//! The driver's SMI event descriptors. A client writes a mask of events, then reads lines of text.

use std::io::{ErrorKind, Read};
use std::os::fd::{AsRawFd, IntoRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::{Errno, clock, errno_of, lock};

/// The driver's own limit on a line.
const MAX_LINE_BYTES: usize = 96;

struct Client {
    gpu: usize,
    socket: UnixStream,
    /// Bit `event - 1` asks for an event.
    mask: u64,
}

pub(crate) struct Smi {
    gpus: usize,
    clients: Mutex<Vec<Client>>,
}

impl Smi {
    pub(crate) fn new(gpus: usize) -> Self {
        Self { gpus, clients: Mutex::default() }
    }

    pub(crate) fn open(&self, gpu: usize) -> Result<RawFd, Errno> {
        let (socket, theirs) = UnixStream::pair().map_err(errno_of)?;
        socket.set_nonblocking(true).and(theirs.set_nonblocking(true)).map_err(errno_of)?;
        let mut clients = lock(&self.clients);
        clients.retain_mut(Client::refresh);
        clients.push(Client { gpu, socket, mask: 0 });
        Ok(theirs.into_raw_fd())
    }

    /// Sends a line to the GPU's clients that ask for the event, and counts those with room for it.
    pub(crate) fn emit(
        &self,
        gpu: usize,
        event: u32,
        fields: &str,
        split_at: usize,
    ) -> Result<i32, Errno> {
        let now = clock::host_ns(libc::CLOCK_BOOTTIME);
        let line = format!("{event:x} {now} -{} {fields}\n", std::process::id());
        if gpu >= self.gpus || !(1..=64).contains(&event) || line.len() > MAX_LINE_BYTES {
            return Err(libc::EINVAL);
        }
        let (first, rest) = line.as_bytes().split_at(split_at.min(line.len() - 1));
        let mut clients = lock(&self.clients);
        clients.retain_mut(Client::refresh);
        let asking = clients.iter().filter(|c| c.gpu == gpu && c.mask >> (event - 1) & 1 != 0);
        Ok(asking.filter(|client| client.deliver(first, rest)).count() as i32)
    }
}

impl Client {
    /// Takes the newest mask. Returns whether the client is still there.
    fn refresh(&mut self) -> bool {
        let mut mask = [0; 8];
        loop {
            match self.socket.read_exact(&mut mask) {
                Ok(()) => self.mask = u64::from_ne_bytes(mask),
                Err(error) => return error.kind() == ErrorKind::WouldBlock,
            }
        }
    }

    /// A line is sent whole or dropped whole, but `rest` waits until `first` has been read.
    fn deliver(&self, first: &[u8], rest: &[u8]) -> bool {
        // Like the driver's queue, ours overflows. Stopping well short of the socket's own limit
        // leaves room for both parts.
        const FULL: libc::c_int = 128 << 10;
        if self.backlog() > FULL {
            return false;
        }
        if !first.is_empty() && self.send(first) {
            let deadline = Instant::now() + Duration::from_secs(5);
            while self.backlog() > 0 && Instant::now() < deadline {
                std::thread::sleep(Duration::from_micros(200));
            }
        }
        self.send(rest)
    }

    fn send(&self, bytes: &[u8]) -> bool {
        let socket = self.socket.as_raw_fd();
        // SAFETY: the pointer and length are those of a slice.
        let sent =
            unsafe { libc::send(socket, bytes.as_ptr().cast(), bytes.len(), libc::MSG_NOSIGNAL) };
        sent == bytes.len() as isize
    }

    /// The kernel memory taken by what the client has not read.
    fn backlog(&self) -> libc::c_int {
        let mut bytes: libc::c_int = 0;
        // SAFETY: this request writes one integer.
        unsafe { libc::ioctl(self.socket.as_raw_fd(), libc::TIOCOUTQ, &mut bytes) };
        bytes
    }
}
