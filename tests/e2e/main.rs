//! The end-to-end tests, one module for each topic. They share one binary to keep linking short.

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
