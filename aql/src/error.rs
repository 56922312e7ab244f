//! Why counters or a thread trace cannot be had.

/// Why counters or a thread trace cannot be had. It displays the cause and the remedy.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct ProfileError(pub(crate) String);

impl ProfileError {
    /// For ringtrace's own crates.
    #[doc(hidden)]
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}
