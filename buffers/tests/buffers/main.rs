//! Tests on real threads, mappings and system calls. The orderings are checked in loom-tests.

mod deadlines;
mod files;
mod grace;
mod policies;
mod recovery;
mod ring;
mod samples;
mod support;
mod threads;
mod waking;
