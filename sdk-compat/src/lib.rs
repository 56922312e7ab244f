//! `librocprofiler-sdk.so.1`: rocprofiler-sdk's C ABI over the crate `ringtrace`.
//! `docs/sdk-compat.md` says what is covered.
//!
//! Clients only describe what they want while they initialise. When the last has done so,
//! [`wiring`] builds that out of ringtrace's contexts and buffers, and nothing changes afterwards.
//!
//! Each exported function asks of its caller what the SDK's header says, and survives a null.

mod abi;
mod agents;
mod arguments;
mod attach;
mod boundary;
mod buffer;
mod calls;
mod channel;
mod code_objects;
mod context;
mod convert;
mod discovery;
mod domain;
mod external;
mod hip_objects;
mod migrations;
mod names;
mod ranges;
mod registration;
mod retirement;
mod services;
mod status;
mod threads;
mod unsupported;
mod wiring;
mod work_callbacks;

ringtrace::preloaded_library!();
ringtrace::tool!(registration::start);
