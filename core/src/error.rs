//! Why a call was refused.

/// Why a call was refused. A call that fails changes nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The context was destroyed, or belongs to the parent of this forked process.
    #[error("context not found: it was destroyed, or was made before a fork; create a new one")]
    ContextNotFound,
    /// The buffer was destroyed, or belongs to the parent of this forked process.
    #[error("buffer not found: it was destroyed, or was made before a fork; create a new one")]
    BufferNotFound,
    /// No kind has this number.
    #[error("kind not found: use a built-in kind or register one")]
    KindNotFound,
    /// The kind has no such operation.
    #[error("operation not found: look it up among the kind's operations")]
    OperationNotFound,
    /// The context already routes this kind or has this callback, or the kind's name is taken.
    #[error("service already configured: use another context, or another name for a new kind")]
    AlreadyConfigured,
    /// The context is running.
    #[error("configuration locked: stop the context first")]
    ConfigurationLocked,
    /// An argument is out of range; the text says which, and what it may be.
    #[error("invalid argument: {0}")]
    InvalidArgument(&'static str),
    /// The call would wait for the callback that it was made from.
    #[error("not allowed inside a callback, where it would deadlock: call it from another thread")]
    InCallback,
    /// The timeout passed first. The work still goes on.
    #[error("timed out: a callback is slow or stuck; try again, or allow more time")]
    TimedOut,
    /// The system or one of our tables has no more room; the text says of what.
    #[error("out of resources: {0}")]
    OutOfResources(&'static str),
    /// The GPU runtime cannot be traced in this process; the text says why, and what to do.
    #[error("the runtime is not hooked: {0}")]
    NotHooked(&'static str),
}
