//! How the report behaves on a terminal and in a pipe.

use super::*;
use ringtrace_tests::spawn;
use std::fs::File;
use std::io::Read;
use std::os::fd::FromRawFd;
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};
use std::time::Duration;

const LONG: &str = "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIN3c108BFloat16EEENS_6detail5ArrayIPcLi3EEEEEviT0_T1_";
const ODD: &str = "a\x1b[2J\n\x7f\u{9b}\u{202e}z";

fn trace() -> TempDir {
    let folder = TempDir::new().unwrap();
    Synthetic::write(folder.path(), Identity { host: ODD, ..Identity::default() }, |process| {
        process.push(ODD, T);
        process.kernel(LONG, T, T + 3 * MS);
        process.kernel(ODD, T + 7 * MS, T + 8 * MS);
        process.counter(process.launch(), ODD, T, ODD, 1.0);
        process.unfinished_kernel(ODD, T + 8 * MS);
        process.pop(T + 8 * MS);
    });
    folder
}

/// A terminal of this width and 50 rows: our end, and the program's.
pub(super) fn open_terminal(columns: u16) -> (File, File) {
    let size = libc::winsize { ws_row: 50, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the pointers are valid or null, and the two new descriptors are ours alone.
    let (ours, theirs) = unsafe {
        assert_eq!(libc::openpty(&mut ours, &mut theirs, null_mut(), null(), &size), 0);
        (File::from_raw_fd(ours), File::from_raw_fd(theirs))
    };
    // Unlike the original, a clone is closed in the programs that other tests start.
    (ours, theirs.try_clone().unwrap())
}

/// What a command shows on a terminal of this width. `meanwhile` is given its PID.
fn on_a_terminal(columns: u16, mut command: Command, meanwhile: impl FnOnce(u32)) -> String {
    let (mut ours, terminal) = open_terminal(columns);
    command.env_remove("COLUMNS").env("TERM", "xterm");
    let mut child = command.stdout(terminal.try_clone().unwrap()).stderr(terminal).spawn().unwrap();
    drop(command);
    meanwhile(child.id());
    let mut shown = Vec::new();
    // The end of a terminal's output is an error.
    drop(ours.read_to_end(&mut shown));
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap().replace("\r\n", "\n")
}

fn report_command(folder: &TempDir, no_colour: &str) -> Command {
    let mut command = ringtrace();
    command.arg("report").arg(folder.path()).env("NO_COLOR", no_colour);
    command
}

#[test]
fn colour_is_only_for_a_terminal_without_no_color() {
    let trace = trace();
    assert_says(&on_a_terminal(100, report_command(&trace, ""), drop), &["\x1b[1mKernel"]);
    assert!(!on_a_terminal(100, report_command(&trace, "1"), drop).contains('\x1b'));
    assert!(!text(&trace, &[]).contains('\x1b'));
}

#[test]
fn control_characters_reach_no_output() {
    let trace = trace();
    for options in [&[][..], &["--full-names"], &["--json"]] {
        let text = text(&trace, options);
        assert!(
            !text.chars().any(|c| c == '\u{202e}' || (c.is_control() && c != '\n')),
            "{text:?}"
        );
    }
    assert_eq!(report(&trace, &[])["ranges"][0]["name"], ODD);
}

#[test]
fn names_are_shortened_to_fit_unless_asked_for_whole() {
    let trace = trace_of(|process| {
        process.kernel(LONG, T, T + 3 * MS);
        process.kernel("short", T + 7 * MS, T + 8 * MS);
    });
    for columns in [60, 80, 132] {
        let shown = on_a_terminal(columns, report_command(&trace, "1"), drop);
        assert!(shown.lines().all(|line| line.chars().count() <= columns.into()), "{shown}");
        assert_says(&shown, &["at::native::", "…", "75.0%"]);
    }
    let whole = report(&trace, &[])["kernels"][0]["name"].as_str().unwrap().to_owned();
    assert_says(
        &whole,
        &["vectorized_elementwise_kernel<4, at::native::CUDAFunctor_add<c10::BFloat16>"],
    );
    assert_says(&text(&trace, &["--full-names"]), &[&whole]);
}

#[test]
fn bars_show_shares_and_the_picture_shows_when_the_gpu_worked() {
    let text = text(trace(), &[]);
    assert_says(&text, &["75.0%  ███████▌", "25.0%  ██▌"]);
    assert_says(&text, &[&["█".repeat(27), "·".repeat(36), "█".repeat(9)].concat()]);
}

#[test]
fn top_sets_the_number_of_rows() {
    let trace =
        trace_of(|process| (1..=30).for_each(|n| process.kernel(&format!("k{n}"), T, T + n)));
    let shown =
        |options: &[&str]| text(&trace, options).lines().filter(|it| it.starts_with('k')).count();
    assert_eq!([shown(&[]), shown(&["--top", "2"]), shown(&["--top", "99"])], [10, 2, 30]);
    assert_says(&text(&trace, &[]), &["and 20 more, with 210 ns"]);
}

#[test]
fn a_closed_pipe_is_no_error() {
    let (trace, (reader, writer)) = (trace(), std::io::pipe().unwrap());
    drop(reader);
    let output = report_command(&trace, "").stdout(writer).stderr(Stdio::piped()).output().unwrap();
    assert!(output.status.success() && output.stderr.is_empty(), "{output:?}");
}

/// Makes the work long on any machine, by letting the process run only in short turns.
fn slow_down(pid: u32) {
    let has_ended =
        || std::fs::read_to_string(format!("/proc/{pid}/stat")).unwrap().contains(") Z ");
    // SAFETY: the call takes only integers, and the process is our child, not yet reaped.
    let signal = |signal| unsafe { libc::kill(pid as i32, signal) };
    let has_read = || {
        let counts = std::fs::read_to_string(format!("/proc/{pid}/io")).unwrap_or_default();
        let bytes = counts.lines().find_map(|line| line.strip_prefix("rchar: ")?.parse().ok());
        bytes.unwrap_or(0u64)
    };
    let (mut stops, mut read) = (0, 0);
    while !has_ended() && stops < 8 {
        // Stops are spread over the reading, so that one falls after the bar's clock has started.
        if has_read() > 2 * read + 100_000 {
            signal(libc::SIGSTOP);
            std::thread::sleep(Duration::from_millis(350));
            (stops, read) = (stops + 1, has_read());
            signal(libc::SIGCONT);
        }
        std::thread::sleep(Duration::from_micros(200));
    }
}

#[test]
fn long_work_shows_a_bar_on_a_terminal_only() {
    let trace = trace_of(|process| {
        (0..500_000).for_each(|n| process.kernel("a", T + 9 * n, T + 9 * n + n % 7))
    });
    let shown = on_a_terminal(100, report_command(&trace, "1"), slow_down);
    assert_says(&shown, &["reading [", "of 1,000,000 records"]);
    let running = spawn(&mut report_command(&trace, "1"));
    slow_down(running.pid());
    assert_eq!(running.finish().succeeded().stderr, "");
}
