//! The end-to-end tests, one module for each topic. They share one binary to keep linking short.

// Its `#[test]` lets a test that needs the software GPU be skipped on a real one.
#[macro_use(test)]
extern crate ringtrace_tests;

mod api;
mod code_objects;
mod command;
mod counters;
mod dispatch;
mod events;
mod export;
mod frameworks;
mod harness;
mod hip;
mod hsa_calls;
mod install;
mod jobs;
mod layers;
mod reliability;
mod report;
mod sdk;
mod soft_gpu;
mod stacks;
mod windows;
