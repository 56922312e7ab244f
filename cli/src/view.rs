//! `ringtrace view`: hands the timeline to Perfetto's UI. `docs/looking.md` is its manual.
//!
//! The UI runs in the browser and fetches the file from a port on loopback. Nothing is uploaded.

use crate::filter::FilterArguments;
use crate::progress::Progress;
use crate::say;
use anyhow::{Context, Result, anyhow};
use ringtrace_analysis::export::{Format, export};
use std::fs::File;
use std::io::{self, Seek, Write};
use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use tiny_http::{Header, Method, Request, Response, Server};

const ORIGIN: &str = "https://ui.perfetto.dev";
/// The UI's content security policy lets it fetch from this port.
const UI_PORT: u16 = 9001;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The trace's folder
    #[arg(value_name = "DIR", default_value = crate::DEFAULT_FOLDER)]
    folder: PathBuf,

    /// Listen on this port, or with 0 on any. The browser must reach it as 9001, as ssh -L can
    /// arrange
    #[arg(long, default_value_t = UI_PORT)]
    port: u16,

    /// Only print the address, and start no browser
    #[arg(long)]
    no_open: bool,

    #[command(flatten)]
    filter: FilterArguments,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, arguments.port)).with_context(|| {
        format!(
            "cannot listen on port {}: end what uses it, or over ssh give --port 0",
            arguments.port
        )
    })?;
    let port = listener.local_addr()?.port();
    let timeline = timeline(arguments)?;
    let server = Server::from_listener(listener, None).map_err(|error| anyhow!(error))?;

    // Other users of this machine can reach the port, and can claim any origin.
    let path = format!(
        "/{:016x}{:016x}/ringtrace.pftrace",
        ringtrace_trace::random_id(),
        ringtrace_trace::random_id()
    );
    let address = format!("{ORIGIN}/#!/?url=http://127.0.0.1:{UI_PORT}{path}");
    writeln!(io::stdout(), "{address}")?;
    say(format_args!(
        "serving the timeline on 127.0.0.1:{port} until Ctrl-C; open the address above"
    ));
    say(format_args!(
        "over ssh, first run this where the browser is: ssh -N -L {UI_PORT}:127.0.0.1:{port} THIS_HOST"
    ));
    if !arguments.no_open && port == UI_PORT && std::env::var_os("SSH_CONNECTION").is_none() {
        // Without a browser, the address has been printed.
        drop(open::that_detached(&address));
    }
    for request in server.incoming_requests() {
        if let Err(error) = answer(request, &path, &timeline) {
            say(format_args!("the browser did not get all of the timeline: {error}"));
        }
    }
    Ok(())
}

/// The file has no name any more, so it goes however this process ends.
fn timeline(arguments: &Arguments) -> Result<File> {
    let scratch = tempfile::tempdir().context("cannot make a temporary folder: set TMPDIR")?;
    let path = scratch.path().join("timeline");
    let filter = arguments.filter.filter();
    let overview =
        export(&arguments.folder, &filter, Format::Perfetto, &path, &Progress::new("exporting"))?;
    overview.notes().iter().chain(&overview.warnings).for_each(say);
    Ok(File::open(path)?)
}

fn answer(request: Request, path: &str, mut timeline: &File) -> io::Result<()> {
    let is_origin = |header: &Header| header.field.equiv("Origin") && header.value == ORIGIN;
    if !request.headers().iter().any(is_origin) {
        return request.respond(Response::empty(403));
    }
    let header = |name: &str, value: &str| Header::from_bytes(name, value).expect("it is ASCII");
    let allowed = header("Access-Control-Allow-Origin", ORIGIN);
    match request.method() {
        _ if request.url() != path => request.respond(Response::empty(404)),
        Method::Options => {
            let private = header("Access-Control-Allow-Private-Network", "true");
            request.respond(Response::empty(204).with_header(allowed).with_header(private))
        }
        Method::Get => {
            timeline.rewind()?;
            let response =
                Response::from_file(timeline.try_clone()?).with_chunked_threshold(usize::MAX);
            request.respond(
                response.with_header(allowed).with_header(header("Cache-Control", "no-store")),
            )
        }
        _ => request.respond(Response::empty(405)),
    }
}
