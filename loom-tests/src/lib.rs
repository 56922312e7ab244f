//! Loom models of `ringtrace-buffers`, through its public interface. They exist only under
//! `--cfg loom`: run `make loom`. See docs/concurrency.md.

#![cfg(all(test, loom))]

mod event;
mod flusher;
mod grace;
mod off_switch;
mod ring;
#[path = "../../buffers/tests/buffers/samples.rs"]
mod samples;
mod support;
mod writer;
