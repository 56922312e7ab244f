//! `ringtrace top`: a live view of a running job. `docs/looking.md` is its manual.

mod screen;

use anyhow::{Context, Result, ensure};
use ratatui::DefaultTerminal;
use ratatui::crossterm::event::{self, Event, KeyCode, KeyModifiers};
use ringtrace_analysis::live::Live;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, SystemTime};

const REFRESH: Duration = Duration::from_millis(500);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,
}

pub(crate) fn run(Arguments { folder }: &Arguments) -> Result<()> {
    let live = Live::open(folder)?;
    ensure!(
        io::stdout().is_terminal(),
        "top needs a terminal; `ringtrace report` also reads a running job"
    );
    // So that the terminal is put back as it was.
    let is_stopped = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        signal_hook::flag::register(signal, Arc::clone(&is_stopped))?;
    }
    let mut terminal = ratatui::try_init().context("cannot take over the terminal")?;
    let shown = show(live, folder, &mut terminal, &is_stopped);
    ratatui::restore();
    shown
}

fn show(
    mut live: Live,
    folder: &Path,
    terminal: &mut DefaultTerminal,
    is_stopped: &AtomicBool,
) -> Result<()> {
    // Relaxed, since the flag publishes nothing else.
    while !is_stopped.load(Relaxed) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let frame = live.update(now.as_nanos() as u64)?;
        terminal.draw(|screen| screen::draw(screen, folder, &frame))?;
        if event::poll(REFRESH)?
            && let Event::Key(key) = event::read()?
        {
            let is_interrupt =
                key.code == KeyCode::Char('c') && key.modifiers == KeyModifiers::CONTROL;
            if is_interrupt || matches!(key.code, KeyCode::Char('q') | KeyCode::Esc) {
                break;
            }
        }
    }
    Ok(())
}
