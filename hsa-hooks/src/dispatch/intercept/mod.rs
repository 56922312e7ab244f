//! Intercept queues, whose packets the runtime shows us on their way to the GPU.

pub(super) mod feeder;
pub(super) mod flow_control;
pub(crate) mod shadowed_queues;
pub(super) mod unused_events;
