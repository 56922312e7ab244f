//! `top` and `view`.

use super::screen::open_terminal;
use super::*;
use ringtrace_tests::{Recording, Runtime, Server, SoftGpu};
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Stdio};
use std::sync::mpsc;
use std::time::Duration;

/// It ends with the test.
struct Owned(Child);

impl Drop for Owned {
    fn drop(&mut self) {
        drop(self.0.kill());
        drop(self.0.wait());
    }
}

/// `top` on a terminal, whose screen is emulated.
struct Top {
    child: Owned,
    keys: std::fs::File,
    output: mpsc::Receiver<Vec<u8>>,
    screen: vt100::Parser,
}

impl Top {
    fn start(folder: &Path) -> Self {
        let (keys, terminal) = open_terminal(120);
        let mut command = ringtrace();
        command.arg("top").arg(folder).env("TERM", "xterm");
        command.stdin(terminal.try_clone().unwrap()).stdout(terminal);
        // SAFETY: `setsid` is safe after a fork. It parts the child from the tests' own terminal.
        unsafe { command.pre_exec(|| Ok(_ = libc::setsid())) };
        let child = Owned(command.spawn().unwrap());
        let (send, output) = mpsc::channel();
        let mut shown = keys.try_clone().unwrap();
        std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(count @ 1..) = shown.read(&mut bytes) {
                drop(send.send(bytes[..count].to_vec()));
            }
        });
        Self { child, keys, output, screen: vt100::Parser::new(50, 120, 0) }
    }

    #[track_caller]
    fn wait_until(&mut self, is_done: impl Fn(&vt100::Screen) -> bool) {
        let deadline = std::time::Instant::now() + Duration::from_secs(60);
        while !is_done(self.screen.screen()) {
            match self
                .output
                .recv_timeout(deadline.saturating_duration_since(std::time::Instant::now()))
            {
                Ok(bytes) => self.screen.process(&bytes),
                Err(_) => panic!("the screen stayed at:\n{}", self.screen.screen().contents()),
            }
        }
    }

    #[track_caller]
    fn wait_for(&mut self, parts: &[&str]) {
        self.wait_until(|screen| {
            let words = screen.contents().split_whitespace().collect::<Vec<_>>().join(" ");
            parts.iter().all(|part| words.contains(part))
        });
        println!("{}", self.screen.screen().contents());
    }
}

#[test]
fn top_shows_the_last_seconds_and_puts_the_terminal_back() {
    let trace = trace_of(|process| {
        process.kernel("old", T, 2 * T);
        for at in (0..80).map(|step| 20 * T + step * 100 * MS) {
            process.push("step\x1b[2J", at);
            process.kernel("_Z4gemmPf", at + 75 * MS, at + 100 * MS);
            process.pop(at + 100 * MS);
        }
        process.drop_records(7);
    });
    let mut top = Top::start(trace.path());
    top.wait_for(&[
        "1 ended",
        "Dropped: 7",
        "GPU 0 of PID 100 25.0%",
        "gemm 47 1.18 s 25.0 ms",
        "step\\u{1b}[#J 47",
    ]);
    assert!(!top.screen.screen().contents().contains("old"));
    top.keys.write_all(b"q").unwrap();
    top.wait_until(|screen| !screen.alternate_screen());
    assert!(top.child.0.wait().unwrap().success());
    assert_says(&run(ringtrace().arg("top").arg(trace.path())).stderr, &["needs a terminal"]);
}

#[test]
fn top_follows_a_running_flight_recorder() {
    let Some(runtime) = Runtime::rocm7() else { return };
    let (recording, gpu) = (Recording::new(), SoftGpu::new());
    let mut server = Server::spawn(&mut recording.command(
        &gpu,
        &["--max-size", "8M"],
        Server::program(&runtime),
    ));
    server.ask("launch 3 alpha");
    let mut top = Top::start(&recording.folder());
    top.wait_for(&["1 running", "simulated"]);
    server.ask("launch 5 beta");
    top.wait_for(&["beta 5"]);
    server.finish();
    top.wait_for(&["1 ended"]);
}

#[test]
fn view_serves_the_timeline_to_perfettos_origin_alone() {
    let trace = trace_of(|process| process.kernel("gemm", T, T + MS));
    let mut command = ringtrace();
    command.arg("view").arg(trace.path()).args(["--port", "0", "--no-open"]);
    let mut view = Owned(command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap());
    let address = BufReader::new(view.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let path =
        address.strip_prefix("https://ui.perfetto.dev/#!/?url=http://127.0.0.1:9001").unwrap();
    let mut said = BufReader::new(view.0.stderr.take().unwrap()).lines().map(Result::unwrap);
    let ssh = said.find(|line| line.contains("ssh -N -L 9001:")).unwrap();
    let listening = ssh.split("9001:").nth(1).unwrap().split(' ').next().unwrap();

    let ask = |method: &str, path: &str, origin: &str| {
        let mut stream = TcpStream::connect(listening).unwrap();
        write!(
            stream,
            "{method} {path} HTTP/1.1\r\nHost: 127.0.0.1\r\n{origin}Connection: close\r\n\r\n"
        )
        .unwrap();
        let mut answer = Vec::new();
        stream.read_to_end(&mut answer).unwrap();
        let body =
            answer.split_off(answer.windows(4).position(|end| end == b"\r\n\r\n").unwrap() + 4);
        (String::from_utf8(answer).unwrap(), body)
    };
    let exported = trace.path().join("timeline");
    run(ringtrace()
        .arg("export")
        .arg(trace.path())
        .args(["--format", "perfetto", "-o"])
        .arg(&exported))
    .succeeded();
    const PERFETTO: &str = "Origin: https://ui.perfetto.dev\r\n";
    for _ in 0..2 {
        let (head, body) = ask("GET", path, PERFETTO);
        assert_says(&head, &["200 OK", "Access-Control-Allow-Origin: https://ui.perfetto.dev"]);
        assert_eq!(body, std::fs::read(&exported).unwrap());
    }
    assert_says(&ask("OPTIONS", path, PERFETTO).0, &["204", "Allow-Private-Network: true"]);
    for (path, origin, status) in [
        (path, "Origin: https://example.invalid\r\n", " 403 "),
        (path, "", " 403 "),
        ("/ringtrace.pftrace", PERFETTO, " 404 "),
    ] {
        let (head, body) = ask("GET", path, origin);
        assert!(head.contains(status) && body.is_empty(), "{head}");
    }
}

#[test]
fn a_replay_has_a_slice_in_the_timeline() {
    if !crate::export::has_readers() {
        return;
    }
    let trace = trace_of(|process| {
        for (correlation, at) in [(7, T), (8, T + 100)] {
            let launch = Launch { graph: 2, correlation, ..process.launch() };
            process.kernel_as(launch, "a", at, at + 10);
            process.kernel_as(Launch { delay_ns: 20, ..launch }, "b", at + 20, at + 30);
        }
    });
    let exported = trace.path().join("timeline");
    run(ringtrace()
        .arg("export")
        .arg(trace.path())
        .args(["--format", "perfetto", "-o"])
        .arg(&exported))
    .succeeded();
    let rows = "SELECT count(*), max(depth) FROM slice WHERE category = 'launch'";
    let replays = "SELECT name, ts, dur FROM slice WHERE category = 'graph' ORDER BY ts";
    crate::export::expect(
        "perfetto",
        &exported,
        &[
            (replays, json!([["graph 2", T, 30], ["graph 2", T + 100, 30]])),
            (rows, json!([[4, 0]])),
        ],
    );
}
