//! A flame graph as an SVG with no script. Callers lie below what they call, and kernels on top.

use crate::filter::Selection;
use crate::overview::Overview;
use crate::stacks::Owner;
use crate::text::{counted, duration, escaped, percent, shortened};
use anyhow::Result;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::Path;

/// In pixels.
const WIDTH: f64 = 1200.0;
const MARGIN: f64 = 10.0;
const HEADING: f64 = 44.0;
const ROW: f64 = 18.0;
const CHARACTER: f64 = 7.3;
/// A narrower box is not drawn.
const MIN_BOX: f64 = 0.2;

/// With more boxes than this in one stack, the outer ones are left out. Only inlining makes so many.
const MAX_DEPTH: usize = 512;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Colour {
    User,
    Library,
    Kernel,
}

impl Colour {
    fn code(self) -> &'static str {
        match self {
            Self::User => "#f6a95c",
            Self::Library => "#d9d4cc",
            Self::Kernel => "#7cc4e8",
        }
    }
}

#[derive(Default)]
struct Node {
    total_ns: u64,
    calls: u64,
    callees: BTreeMap<(String, Colour), Node>,
}

impl Node {
    fn add(&mut self, calls: u64, total_ns: u64) {
        self.calls += calls;
        self.total_ns = self.total_ns.saturating_add(total_ns);
    }

    /// Its own row, and those above it that have a box of `min_ns` or more.
    fn rows(&self, min_ns: f64) -> usize {
        let drawn = self.callees.values().filter(|it| it.total_ns as f64 >= min_ns);
        1 + drawn.map(|it| it.rows(min_ns)).max().unwrap_or(0)
    }
}

pub(in crate::export) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let mut root = Node::default();
    let overview = super::read(selection, |sample| {
        let shown = sample.locations.iter().filter(|it| it.owner != Owner::Runtime).take(MAX_DEPTH);
        let colour = |owner| if owner == Owner::User { Colour::User } else { Colour::Library };
        let callers: Vec<_> = shown.map(|it| (it.to_string(), colour(it.owner))).collect();
        let mut node = &mut root;
        node.add(sample.calls, sample.total_ns);
        for key in callers.into_iter().rev().chain([(sample.kernel.into(), Colour::Kernel)]) {
            node = node.callees.entry(key).or_default();
            node.add(sample.calls, sample.total_ns);
        }
    })?;
    let all_ns = root.total_ns.max(1) as f64;
    let out = BufWriter::new(File::create_new(path)?);
    Picture { out, all_ns, pixels_per_ns: (WIDTH - 2.0 * MARGIN) / all_ns }
        .draw(&root, overview.simulated)?;
    Ok(overview)
}

struct Picture {
    out: BufWriter<File>,
    all_ns: f64,
    pixels_per_ns: f64,
}

impl Picture {
    fn draw(mut self, root: &Node, is_simulated: bool) -> io::Result<()> {
        let height = HEADING + ROW * root.rows(MIN_BOX / self.pixels_per_ns) as f64 + MARGIN;
        let note = if is_simulated { ", simulated by the software GPU" } else { "" };
        writeln!(
            self.out,
            r##"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" viewBox="0 0 {WIDTH} {height}" font-family="monospace" font-size="12">
<rect width="100%" height="100%" fill="#fff"/>
<text x="{MARGIN}" y="24" font-size="15">GPU time by call stack{note}</text>"##
        )?;
        let legend = [
            (Colour::User, "your code"),
            (Colour::Library, "libraries"),
            (Colour::Kernel, "kernels"),
        ];
        for ((colour, label), x) in legend.into_iter().zip([890, 995, 1100]) {
            let (fill, text_x) = (colour.code(), x + 16);
            writeln!(
                self.out,
                r#"<rect x="{x}" y="13" width="12" height="12" fill="{fill}"/><text x="{text_x}" y="23">{label}</text>"#
            )?;
        }
        self.draw_box(("all", Colour::Library), root, MARGIN, height - MARGIN - ROW)?;
        writeln!(self.out, "</svg>")?;
        self.out.flush()
    }

    fn draw_box(
        &mut self,
        (name, colour): (&str, Colour),
        node: &Node,
        x: f64,
        y: f64,
    ) -> io::Result<()> {
        let width = node.total_ns as f64 * self.pixels_per_ns;
        if width < MIN_BOX {
            return Ok(());
        }
        let name = escaped(name);
        write!(
            self.out,
            r##"<g><title>{}: {}, {}, in {}</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{ROW}" fill="{}" stroke="#fff" stroke-width="{:.2}"/>"##,
            xml(&name),
            duration(node.total_ns),
            percent(node.total_ns as f64 / self.all_ns),
            counted(node.calls, "kernel"),
            colour.code(),
            (width / 4.0).min(1.0),
        )?;
        if let columns @ 4.. = ((width - 6.0) / CHARACTER) as usize {
            let label = xml(&shortened(&name, columns));
            write!(self.out, r#"<text x="{:.2}" y="{}">{label}</text>"#, x + 3.0, y + 13.0)?;
        }
        writeln!(self.out, "</g>")?;
        let mut x = x;
        for ((name, colour), callee) in &node.callees {
            self.draw_box((name, *colour), callee, x, y - ROW)?;
            x += callee.total_ns as f64 * self.pixels_per_ns;
        }
        Ok(())
    }
}

/// `text` has no control characters. XML forbids two more.
fn xml(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
