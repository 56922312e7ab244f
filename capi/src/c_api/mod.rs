//! The C API: a thin layer over the Rust one. `make header` turns it into `ringtrace.h`, so the
//! comments on public items are written for a reader of C.
//!
//! A new class of record needs a struct and a function in a file of its own, like `dispatch.rs`.
//! A field that is added to a released struct starts past its old `sizeof`, never in its padding.
//! `layout_tests.rs` holds each struct against its released layout.

#![allow(non_camel_case_types)]
#![allow(clippy::missing_safety_doc, reason = "the header's opening gives the rules for pointers")]

pub mod status;

pub mod buffer;
pub mod catalog;
pub mod clock;
pub mod context;
pub mod custom;
pub mod kinds;
pub mod process;
pub mod record;
pub mod registry;
pub mod work;

pub mod history;
pub mod stored;

pub mod call;
pub mod code_object;
pub mod dispatch;
pub mod field;
pub mod marker;
pub mod memory;
pub mod profile;
pub mod profile_choice;
pub mod stack;

mod names;
mod pointers;

/// cbindgen:ignore
#[cfg(test)]
mod layout_tests;
/// cbindgen:ignore
#[cfg(test)]
mod view_tests;
