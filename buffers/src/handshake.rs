//! Asking a background thread for one more round of its work, and learning when that is over.

use crate::sync::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

/// Any thread may ask, and one thread serves. Each side wakes the other by an [`Event`](crate::Event).
#[derive(Debug, Default)]
pub struct Handshake {
    /// The sum of all requests' steps.
    requests: AtomicU64,
    /// That sum before the last whole round. Written by the server.
    served: AtomicU64,
}

impl Handshake {
    /// Asks for a round, and returns the ticket that it will serve.
    pub fn request(&self, step: u64) -> u64 {
        // Pairs with the acquire in `begin`: the round sees what was done before.
        self.requests.fetch_add(step, Release) + step
    }

    /// The newest ticket.
    #[inline]
    pub fn requested(&self) -> u64 {
        self.requests.load(Relaxed)
    }

    /// Whether a round has been asked for that has not ended.
    #[inline]
    pub fn is_pending(&self) -> bool {
        self.served.load(Relaxed) != self.requested()
    }

    /// Begins a round, and returns the ticket to [finish](Self::finish) it with.
    pub fn begin(&self) -> u64 {
        // Pairs with the release in `request`.
        self.requests.load(Acquire)
    }

    /// Ends a round.
    pub fn finish(&self, ticket: u64) {
        // Pairs with the acquire in `is_served`.
        self.served.store(ticket, Release);
    }

    /// Whether a round that began after the ticket's request is over.
    pub fn is_served(&self, ticket: u64) -> bool {
        // Pairs with the release in `finish`: we see what the round did.
        self.served.load(Acquire) >= ticket
    }
}
