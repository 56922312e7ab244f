//! Asking the kernel driver for a GPU's event descriptor.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsRawFd, FromRawFd};

/// `AMDKFD_IOC_GET_VERSION` and `AMDKFD_IOC_SMI_EVENTS`. Each takes two `u32`s.
const GET_VERSION: libc::c_ulong = 0x8008_4b01;
const SMI_EVENTS: libc::c_ulong = 0xc008_4b1f;

/// The first version that reports migrations.
const OLDEST: [u32; 2] = [1, 10];

fn ask(driver: &File, request: libc::c_ulong, mut words: [u32; 2]) -> io::Result<[u32; 2]> {
    // SAFETY: both of our requests read and write only two `u32`s.
    let result = unsafe { libc::ioctl(driver.as_raw_fd(), request, &raw mut words) };
    if result == 0 { Ok(words) } else { Err(io::Error::last_os_error()) }
}

/// `F_SETSIG` and `F_GETSIG`, and the signal with which we mark a descriptor as ours. None is ever
/// sent, and an inode would not do: the driver's is shared with every `eventfd`.
const SET_SIGNAL: libc::c_int = 10;
const GET_SIGNAL: libc::c_int = 11;
const MARK: libc::c_int = 61;

/// False once the program has closed the descriptor, whose number may since be another file's.
pub(super) fn is_still_ours(events: &File) -> bool {
    // SAFETY: the request takes no argument.
    unsafe { libc::fcntl(events.as_raw_fd(), GET_SIGNAL) == MARK }
}

/// A descriptor that never blocks, for the events in `mask`. The error is for people.
pub(super) fn open_events(gpu_id: u32, mask: u64) -> Result<File, String> {
    let refused = |error: io::Error| format!("the driver gave no event descriptor: {error}");
    let driver = File::options().read(true).write(true).open("/dev/kfd").map_err(refused)?;
    let version @ [major, minor] = ask(&driver, GET_VERSION, [0; 2]).map_err(refused)?;
    if version < OLDEST {
        return Err(format!(
            "the driver reports it only from KFD 1.10 (Linux 6.0), and this is {major}.{minor}"
        ));
    }
    let descriptor = ask(&driver, SMI_EVENTS, [gpu_id, 0]).map_err(refused)?[1] as i32;
    // SAFETY: the driver has just made the descriptor for us.
    let mut events = unsafe {
        libc::fcntl(descriptor, libc::F_SETFD, libc::FD_CLOEXEC);
        libc::fcntl(descriptor, libc::F_SETFL, libc::O_NONBLOCK);
        libc::fcntl(descriptor, SET_SIGNAL, MARK);
        File::from_raw_fd(descriptor)
    };
    events.write_all(&mask.to_ne_bytes()).map_err(refused)?;
    Ok(events)
}
