//! The software GPU keeps the promises of `docs/soft-gpu.md`, under the real runtimes.

mod hip;
mod memory;
mod process;
mod queues;
