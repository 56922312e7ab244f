//! The warnings that the service writes and that readers of a trace must recognise.

/// Our own code panicked.
pub const INTERNAL_ERROR: &str = "an internal error has switched tracing off; please report it";

/// The allocator's reserve is running out.
pub const OUT_OF_MEMORY: &str = "the process is out of memory, so tracing is switched off and the \
     rest of its run is missing; raise its limit (ulimit -v)";

/// The warnings which say that the rest of a process's run was not traced.
pub const SWITCHED_OFF_WARNINGS: [&str; 2] = [INTERNAL_ERROR, OUT_OF_MEMORY];
