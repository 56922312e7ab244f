//! How long work keeps its caller informed.

/// Hears how the reading of a trace goes. Any thread may call it.
pub trait Observer: Sync {
    /// Reading begins, and will take this many records.
    fn start(&self, records: u64);

    /// This many more have been read. It is called for each block.
    fn advance(&self, records: u64);

    /// Something is left out, and the work goes on.
    fn warn(&self, message: &str);
}
