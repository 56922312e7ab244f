//! Abstract sockets that never block, between processes of one user.

use ringtrace_trace::os;
use std::io;
use std::os::fd::{AsRawFd, FromRawFd, RawFd};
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
    let mut address = libc::sockaddr_un { sun_family: libc::AF_UNIX as u16, sun_path: [0; 108] };
    let path = address.sun_path.get_mut(1..=name.len())?;
    path.copy_from_slice(bytemuck::cast_slice(name.as_bytes()));
    let length = std::mem::offset_of!(libc::sockaddr_un, sun_path) + 1 + name.len();
    let flags = libc::SOCK_STREAM | libc::SOCK_CLOEXEC | libc::SOCK_NONBLOCK;
    // SAFETY: nobody else owns the new descriptor, and the address is as long as we say.
    unsafe {
        let descriptor = Some(libc::socket(libc::AF_UNIX, flags, 0)).filter(|&new| new >= 0)?;
        let stream = UnixStream::from_raw_fd(descriptor);
        let called = libc::connect(descriptor, (&raw const address).cast(), length as u32);
        checked((called == 0).then_some(stream)?)
    }
}

/// Anybody may use any abstract name, so only the kernel's word on the peer counts.
fn checked(stream: UnixStream) -> Option<(UnixStream, u32)> {
    let mut peer = libc::ucred { pid: 0, uid: 0, gid: 0 };
    let place = (&raw mut peer).cast();
    let mut length = size_of::<libc::ucred>() as u32;
    // SAFETY: `peer` is as long as we say, and the descriptor is open.
    let asked = unsafe {
        libc::getsockopt(
            stream.as_raw_fd(),
            libc::SOL_SOCKET,
            libc::SO_PEERCRED,
            place,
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
    // SAFETY: the list is as long as we say.
    unsafe { libc::poll(list.as_mut_ptr(), list.len() as libc::nfds_t, milliseconds) };
}
