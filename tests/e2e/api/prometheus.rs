//! The example that serves histograms. Every socket here is on loopback, and is the test's own.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;
use std::time::{Duration, Instant};

use ringtrace_tests::{Running, Runtime, Server, SoftGpu, checkout, example, run, spawn};
use serde_json::Value;

fn with_tool(runtime: &Runtime) -> Command {
    let mut command =
        SoftGpu::new().kernel_ns(12_000).workgroup_ns(0).command(Server::program(runtime));
    command.env("HSA_TOOLS_LIB", example("ringtrace", "prometheus"));
    command
}

/// The loopback address that a process names on stderr, after `before`.
fn address_after(running: &mut Running, before: &str) -> String {
    let before = format!("{before}127.0.0.1:");
    let said = running.wait_for_warning(&before);
    let port = said.split_once(&before).unwrap().1.chars().take_while(char::is_ascii_digit);
    format!("127.0.0.1:{}", port.collect::<String>())
}

/// A program that has run some kernels and goes on running, and its tool's address.
fn serving(runtime: &Runtime) -> (Server, String) {
    let mut server = Server::spawn(with_tool(runtime).env("KERNEL_METRICS_ADDRESS", "127.0.0.1:0"));
    server.ask("launch 30 alpha");
    server.ask("launch 5 beta");
    let address = address_after(&mut server.running, "http://");
    (server, address)
}

fn get(address: &str, path: &str) -> String {
    let mut stream = TcpStream::connect(address).unwrap();
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[track_caller]
fn eventually<T: std::fmt::Debug>(mut look: impl FnMut() -> T, is_right: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        let seen = look();
        if is_right(&seen) {
            return seen;
        }
        assert!(start.elapsed() < Duration::from_secs(120), "{seen:?}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn it_serves_each_kernels_histogram_while_the_program_runs() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (server, address) = serving(&runtime);
    let has_beta = |page: &String| page.contains("_count{kernel=\"beta\",gpu=\"0\"} 5\n");
    let page = eventually(|| get(&address, "/metrics"), has_beta);
    for (bound, count) in [("0.000008", 0), ("0.000016", 30), ("+Inf", 30)] {
        let line = format!("_bucket{{kernel=\"alpha\",gpu=\"0\",le=\"{bound}\"}} {count}\n");
        assert!(page.contains(&line), "{line}{page}");
    }
    assert!(get(&address, "/other").starts_with("HTTP/1.0 404"));

    let mut second = with_tool(&runtime);
    let second =
        run(second.env("KERNEL_METRICS_ADDRESS", &address).arg("launch 1 alpha")).succeeded();
    assert!(second.stderr.contains(&format!("cannot listen on {address}")), "{second}");
    server.finish();

    // It names the address whether or not that is free.
    let by_default =
        run(with_tool(&runtime).env_remove("KERNEL_METRICS_ADDRESS").arg("pid")).succeeded();
    assert!(by_default.stderr.contains("127.0.0.1:9464"), "{by_default}");
}

#[test]
#[ignore = "needs `scripts/install prometheus`: `make test-full` runs this"]
fn prometheus_itself_scrapes_it() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let program = checkout().join(".tools/prometheus/usr/bin/prometheus");
    assert!(program.exists(), "run `scripts/install prometheus`");
    let (mut server, target) = serving(&runtime);
    let folder = tempfile::tempdir().unwrap();
    let job =
        format!("{{job_name: gpu, scrape_interval: 1s, static_configs: [targets: ['{target}']]}}");
    std::fs::write(folder.path().join("prometheus.yml"), format!("scrape_configs: [{job}]"))
        .unwrap();
    let mut command = Command::new(program);
    command.env_clear().current_dir(folder.path()).arg("--web.listen-address=127.0.0.1:0");
    let mut prometheus =
        spawn(command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]));
    let address = address_after(&mut prometheus, "\"Listening on\" address=");

    let query = |expression: &str| {
        let encoded: String = expression.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let answer = get(&address, &format!("/api/v1/query?query={encoded}"));
        let answer: Value = serde_json::from_str(answer.split_once("\r\n\r\n")?.1).ok()?;
        answer["data"]["result"][0]["value"][1].as_str()?.parse::<f64>().ok()
    };
    let launches = || query("sum(gpu_kernel_duration_seconds_count)");
    eventually(launches, |count| *count == Some(35.0));
    server.ask("launch 100 alpha");
    eventually(launches, |count| *count == Some(135.0));
    let median =
        query("histogram_quantile(0.5, gpu_kernel_duration_seconds_bucket{kernel='alpha'})");
    assert!((median.unwrap() - 12e-6).abs() < 1e-9, "{median:?}");
    let seconds = query("gpu_kernel_duration_seconds_sum{kernel='beta'}").unwrap();
    assert!((seconds - 5.0 * 12e-6).abs() < 1e-6, "{seconds}");
    assert_eq!(query("gpu_kernel_records_dropped_total"), Some(0.0));
    server.finish();
}
