//! Loom models of `ringtrace-buffers` and of the hooks' protocols. They exist only under
//! `--cfg loom`: run `make loom`. See docs/concurrency.md.

#![cfg(all(test, loom))]

mod event;
mod flusher;
mod gate;
mod grace;
mod interest;
mod off_switch;
#[allow(dead_code, reason = "the models use only a part")]
#[path = "../../hsa-hooks/src/protocols/mod.rs"]
mod protocols;
mod reentrant_lock;
mod ring;
#[path = "../../buffers/tests/buffers/samples.rs"]
mod samples;
mod stamps;
mod support;
mod switch;
mod wake;
mod writer;
