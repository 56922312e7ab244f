//! A program that traces itself with a kind of its own. It needs no GPU and no ROCm.
//!
//!     cargo run -p ringtrace --example own_kind

use ringtrace::{Buffer, BufferOptions, Context, CustomKind, Error, ExternalCorrelation};
use std::time::Duration;

#[derive(Clone, Copy, ringtrace::Pod, ringtrace::Zeroable)]
#[bytemuck(crate = "ringtrace")]
#[repr(C)]
struct Search {
    below: u32,
    found: u32,
}

fn main() -> Result<(), Error> {
    let searches = CustomKind::<Search>::register("SEARCH", &["primes"])?;
    let buffer = Buffer::new(BufferOptions::default(), move |batch| {
        for record in batch.records() {
            let Some(Search { below, found }) = searches.read(&record) else { continue };
            let job = record.external_correlation();
            let what = record.operation_name();
            let ns = record.times().duration_ns();
            println!("job {job}: {found} {what} below {below}, in {ns} ns");
        }
    })?;
    let context = Context::new();
    context.route(searches.kind(), buffer)?;
    context.start()?;

    for (job, below) in (1..).zip([100, 1_000, 10_000]) {
        let _job = ExternalCorrelation::scope(job)?;
        let mut search = searches.span(0, Search { below, found: 0 })?;
        let is_prime = |n: &u32| (2..=n.isqrt()).all(|factor| !n.is_multiple_of(factor));
        search.payload.found = (2..below).filter(is_prime).count() as u32;
    }

    context.stop()?;
    context.flush(Duration::from_secs(5))
}
