//! Abstract sockets that never block, between processes of one user.

use ringtrace_trace::os;
use rustix::net::{AddressFamily, SocketAddrUnix, SocketFlags, SocketType};
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};
use std::time::Duration;

pub(super) fn listen(name: &str) -> io::Result<UnixListener> {
    let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(name)?)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

/// The next caller of this user's, and its PID. Others are hung up on.
pub(super) fn accept(listener: &UnixListener) -> io::Result<(UnixStream, u32)> {
    let (stream, _) = listener.accept()?;
    stream.set_nonblocking(true)?;
    checked(stream).ok_or(io::ErrorKind::PermissionDenied.into())
}

/// Calls a listener of this user's. The standard library's call would wait for one that is full.
pub(super) fn connect(name: &str) -> Option<(UnixStream, u32)> {
    let address = SocketAddrUnix::new_abstract_name(name.as_bytes()).ok()?;
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    let socket =
        rustix::net::socket_with(AddressFamily::UNIX, SocketType::STREAM, flags, None).ok()?;
    rustix::net::connect(&socket, &address).ok()?;
    checked(socket.into())
}

/// Anybody may use any abstract name, so only the kernel's word on the peer counts.
fn checked(stream: UnixStream) -> Option<(UnixStream, u32)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let mut length = size_of::<libc::ucred>() as u32;
    // Not rustix, whose PID cannot be 0, as that of a peer in another namespace is.
    // SAFETY: `peer` is writable for `length` bytes, and `stream` keeps the descriptor open.
    let asked = unsafe {
        let answer = (&raw mut peer).cast();
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            answer,
            &mut length,
        )
    };
    (asked == 0 && peer.uid == os::user()).then_some((stream, peer.pid as u32))
}

/// Sleeps until one of the descriptors has input or has ended, or for at most `timeout`.
pub fn wait_for_input(descriptors: impl Iterator<Item = RawFd>, timeout: Duration) {
    let watch = |fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 };
    let mut list: Vec<_> = descriptors.map(watch).collect();
    let milliseconds = timeout.as_micros().div_ceil(1000).try_into().unwrap_or(i32::MAX);
    // SAFETY: the pointer and the length are those of `list`. A descriptor that the program has
    // closed is only reported as such, which is why these are raw.
    unsafe { libc::poll(list.as_mut_ptr(), list.len() as libc::nfds_t, milliseconds) };
}
