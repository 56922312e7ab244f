//! Rings in files.

use crate::support::*;
use ringtrace_buffers::{Config, ThreadRings};
use std::fs;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use tempfile::tempdir;

fn rig_in(folder: &Path) -> Rig {
    Rig::new(Config { folder: Some(folder.to_owned()), ..config(1024, PATIENT) })
}

fn assert_works_without_a_file(folder: &Path) {
    let rig = rig_in(folder);
    rig.write(&mut ThreadRings::default(), 0..2000);
    assert_eq!(rig.flushed(), (Vec::from_iter(0..2000), 0));
    assert_eq!((rig.buffer.rings(), rig.buffer.rings_without_file()), (1, 1));
    assert!(rig.close(after(AGES)));
}

#[test]
fn a_rings_file_is_private_and_wholly_allocated() {
    isolated(|| {
        // SAFETY: the call takes no pointers.
        unsafe { libc::umask(0) };
        let folder = tempdir().unwrap();
        let rig = rig_in(folder.path());
        rig.write(&mut ThreadRings::default(), [1]);
        let file = fs::metadata(folder.path().join("1.ring")).unwrap();
        assert_eq!((file.mode() & 0o7777, file.len()), (0o600, 4096 + 1024 * 64));
        assert!(file.blocks() * 512 >= file.len());
        assert_eq!(rig.buffer.rings_without_file(), 0);
    });
}

#[test]
fn closing_removes_the_files_of_live_and_exited_threads() {
    let folder = tempdir().unwrap();
    let rig = rig_in(folder.path());
    let mut live = ThreadRings::default();
    rig.write(&mut live, [1]);
    rig.write(&mut ThreadRings::default(), [2]);
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 2);
    assert!(rig.close(after(AGES)));
    assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    assert_eq!(rig.seen().values, [1, 2]);

    live.forget_closed();
    let maps = fs::read_to_string("/proc/self/maps").unwrap();
    assert!(!maps.contains(folder.path().to_str().unwrap()));
}

#[test]
fn a_symbolic_link_is_neither_followed_nor_removed() {
    for contents in [Some("precious"), None] {
        let folder = tempdir().unwrap();
        let (link, target) = (folder.path().join("1.ring"), folder.path().join("target"));
        contents.inspect(|contents| fs::write(&target, contents).unwrap());
        symlink(&target, &link).unwrap();
        assert_works_without_a_file(folder.path());
        assert_eq!(fs::read_to_string(&target).ok().as_deref(), contents);
        assert!(link.is_symlink());
    }
}

#[test]
fn an_existing_file_is_left_alone() {
    let folder = tempdir().unwrap();
    fs::write(folder.path().join("1.ring"), "precious").unwrap();
    let rig = rig_in(folder.path());
    ThreadRings::default().write(&rig.buffer, 1, |slots| fill(slots, 1));
    assert!(folder.path().join("2.ring").is_file());
    assert_eq!(fs::read_to_string(folder.path().join("1.ring")).unwrap(), "precious");
}

#[test]
fn a_missing_folder_gives_an_anonymous_ring() {
    assert_works_without_a_file(&tempdir().unwrap().path().join("missing"));
}

#[test]
fn a_file_size_limit_raises_no_signal_and_leaves_no_file() {
    isolated(|| {
        let folder = tempdir().unwrap();
        let before = set_limit(libc::RLIMIT_FSIZE, 4096);
        assert_works_without_a_file(folder.path());
        set_limit(libc::RLIMIT_FSIZE, before);
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 0);
    });
}

#[test]
fn a_forked_child_does_not_inherit_a_ring() {
    isolated(|| {
        let folder = tempdir().unwrap();
        let rig = rig_in(folder.path());
        let mut page = std::ptr::null_mut();
        ThreadRings::default().write(&rig.buffer, 1, |slots| {
            fill(slots, 1);
            page = slots.as_mut_ptr().map_addr(|address| address & !(page_size() - 1)).cast();
        });
        // SAFETY: `msync` only looks the address up, and the child makes no other call but `_exit`.
        unsafe {
            assert_eq!(libc::msync(page, 1, libc::MS_ASYNC), 0);
            let child = libc::fork();
            if child == 0 {
                libc::_exit((libc::msync(page, 1, libc::MS_ASYNC) == 0).into());
            }
            let mut status = -1;
            assert_eq!(libc::waitpid(child, &mut status, 0), child);
            assert_eq!(status, 0, "the ring is mapped in the child");
        }
    });
}

fn page_size() -> usize {
    // SAFETY: the call takes no pointers.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) as usize }
}
