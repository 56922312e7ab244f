//! Per-thread lock-free record rings and the flusher that drains them.
