//! A tool that serves a live histogram of each kernel's times to Prometheus.
//!
//!     cargo build -p ringtrace --example prometheus
//!     HSA_TOOLS_LIB=$PWD/target/debug/examples/libprometheus.so ./program
//!
//! It answers at `http://127.0.0.1:9464/metrics`. `KERNEL_METRICS_ADDRESS` chooses another address,
//! where port 0 means any. It asks for no password, so keep it off networks that you do not trust.

use ringtrace::{Batch, Buffer, BufferOptions, Context, Kind, OnFull, View};
use std::collections::BTreeMap;
use std::error::Error;
use std::fmt::{self, Display};
use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::{Arc, Mutex};
use std::time::Duration;

const DEFAULT_ADDRESS: &str = "127.0.0.1:9464";

/// The buckets' upper bounds: 1 µs, 2 µs, and so on to about a second.
const BUCKETS: usize = 21;

/// Kernels beyond this many share one histogram, so that a JIT compiler cannot flood Prometheus.
const MAX_KERNELS: usize = 1000;

/// How long a client may stand still before the next one is served.
const CLIENT_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Clone, Default)]
struct Histogram {
    /// The last counts the times beyond all bounds.
    counts: [u64; BUCKETS + 1],
    total_ns: u64,
}

#[derive(Clone, Default)]
struct Metrics {
    /// By the kernel's name, and then by the GPU's number.
    kernels: BTreeMap<String, BTreeMap<u32, Histogram>>,
    dropped: u64,
}

fn bound_ns(bucket: usize) -> u64 {
    1000 << bucket
}

impl Metrics {
    fn add(&mut self, batch: &Batch<'_>) {
        self.dropped += batch.dropped();
        for record in batch.records() {
            let View::Dispatch(kernel) = record.view() else { continue };
            let Some(times) = kernel.times else {
                self.dropped += 1;
                continue;
            };
            let gpu = kernel.agent.and_then(|agent| agent.gpu_index).unwrap_or(0);
            let ns = times.duration_ns();
            let bucket = (0..BUCKETS).find(|&bucket| ns <= bound_ns(bucket)).unwrap_or(BUCKETS);
            let histogram = self.histogram(kernel.name, gpu);
            histogram.counts[bucket] += 1;
            histogram.total_ns += ns;
        }
    }

    fn histogram(&mut self, name: &str, gpu: u32) -> &mut Histogram {
        let fits = self.kernels.len() < MAX_KERNELS || self.kernels.contains_key(name);
        let name = if fits { name } else { "(other)" };
        self.kernels.entry(name.into()).or_default().entry(gpu).or_default()
    }
}

/// Prometheus's text format.
impl Display for Metrics {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        const NAME: &str = "gpu_kernel_duration_seconds";
        writeln!(out, "# HELP {NAME} How long kernels ran on the GPU.\n# TYPE {NAME} histogram")?;
        for (kernel, gpus) in &self.kernels {
            let kernel = kernel.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
            for (gpu, Histogram { counts, total_ns }) in gpus {
                let labels = format!(r#"kernel="{kernel}",gpu="{gpu}""#);
                let mut count = 0;
                for (bucket, added) in counts[..BUCKETS].iter().enumerate() {
                    count += added;
                    let bound = bound_ns(bucket) as f64 / 1e9;
                    writeln!(out, r#"{NAME}_bucket{{{labels},le="{bound}"}} {count}"#)?;
                }
                count += counts[BUCKETS];
                writeln!(out, r#"{NAME}_bucket{{{labels},le="+Inf"}} {count}"#)?;
                writeln!(out, "{NAME}_sum{{{labels}}} {}", *total_ns as f64 / 1e9)?;
                writeln!(out, "{NAME}_count{{{labels}}} {count}")?;
            }
        }
        const DROPPED: &str = "gpu_kernel_records_dropped_total";
        writeln!(out, "# HELP {DROPPED} Kernels that the histograms lack.")?;
        writeln!(out, "# TYPE {DROPPED} counter\n{DROPPED} {}", self.dropped)
    }
}

fn answer(mut client: &TcpStream, metrics: &Mutex<Metrics>) -> io::Result<()> {
    client.set_read_timeout(Some(CLIENT_TIMEOUT))?;
    client.set_write_timeout(Some(CLIENT_TIMEOUT))?;
    let lines = BufReader::new(client.take(16 << 10)).lines();
    let head = lines.take_while(|line| !line.as_ref().is_ok_and(String::is_empty));
    let head = head.collect::<io::Result<Vec<_>>>()?;
    if !head.first().is_some_and(|line| line.starts_with("GET /metrics ")) {
        return client.write_all(b"HTTP/1.0 404 Not Found\r\n\r\nTry /metrics\n");
    }
    // A copy, so that the buffer's callback waits neither for the formatting nor for the client.
    let copy = metrics.lock().unwrap().clone();
    let body = copy.to_string();
    let head = "HTTP/1.0 200 OK\r\nContent-Type: text/plain; version=0.0.4; charset=utf-8";
    client.write_all(format!("{head}\r\nContent-Length: {}\r\n\r\n{body}", body.len()).as_bytes())
}

fn start() -> Result<(), Box<dyn Error>> {
    let address = std::env::var("KERNEL_METRICS_ADDRESS").unwrap_or(DEFAULT_ADDRESS.into());
    let listener = TcpListener::bind(&address).map_err(|error| {
        format!("cannot listen on {address} ({error}): set KERNEL_METRICS_ADDRESS to another")
    })?;
    eprintln!("kernel metrics are at http://{}/metrics", listener.local_addr()?);

    let metrics = Arc::new(Mutex::new(Metrics::default()));
    let filled = Arc::clone(&metrics);
    // Monitoring must never hold the program up, so a full ring drops, and the drops are a metric.
    let options = BufferOptions::default().size(8 << 20).on_full(OnFull::Discard);
    let buffer = Buffer::new(options, move |batch| filled.lock().unwrap().add(batch))?;
    ringtrace::spawn_untraced("kernel-metrics", move || {
        loop {
            match listener.accept() {
                // A client that fails costs only its own answer.
                Ok((client, _)) => drop(answer(&client, &metrics)),
                // The program may have used up its descriptors.
                Err(_) => std::thread::sleep(CLIENT_TIMEOUT),
            }
        }
    })?;

    let context = Context::new();
    context.route(Kind::KERNEL_DISPATCH, buffer)?;
    Ok(context.start()?)
}

ringtrace::tool!(start);
