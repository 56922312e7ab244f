//! A flame graph as an SVG with no script. Callers lie below what they call, and kernels on top.

use super::Sample;
use crate::filter::Selection;
use crate::overview::Overview;
use crate::stacks::Owner;
use crate::text::{counted, duration, escaped, percent, shortened};
use anyhow::Result;
use rustc_hash::FxHashMap;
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

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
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

/// What a box says, and its colour.
type Label = (String, Colour);

/// The launches that have one sequence of labels. A tree would take a hundred times the memory,
/// since stacks that differ in an outer frame share none of their inner boxes.
struct Tower {
    /// Indices of labels, from the outermost caller to the kernel.
    labels: Box<[u32]>,
    calls: u64,
    total_ns: u64,
}

#[derive(Default)]
struct Towers {
    label_indices: FxHashMap<Label, u32>,
    /// The calls and the time, by [`Tower::labels`].
    sums: FxHashMap<Box<[u32]>, (u64, u64)>,
}

impl Towers {
    fn add(&mut self, sample: &Sample<'_>) {
        let mut labels = vec![self.index((sample.kernel.into(), Colour::Kernel))];
        let shown = sample.locations.iter().filter(|it| it.owner != Owner::Runtime);
        for location in shown.take(MAX_DEPTH) {
            let colour = if location.owner == Owner::User { Colour::User } else { Colour::Library };
            labels.push(self.index((location.to_string(), colour)));
        }
        labels.reverse();
        let (calls, total_ns) = self.sums.entry(labels.into()).or_default();
        *calls += sample.calls;
        *total_ns = total_ns.saturating_add(sample.total_ns);
    }

    fn index(&mut self, label: Label) -> u32 {
        let next = self.label_indices.len() as u32;
        *self.label_indices.entry(label).or_insert(next)
    }

    /// The labels by their indices, and the towers sorted so that those of one box are neighbours.
    fn finish(self) -> (Vec<Label>, Vec<Tower>) {
        let mut labels: Vec<_> = self.label_indices.into_iter().collect();
        labels.sort_unstable_by_key(|&(_, index)| index);
        let tower = |(labels, (calls, total_ns))| Tower { labels, calls, total_ns };
        let mut towers: Vec<_> = self.sums.into_iter().map(tower).collect();
        towers.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        (labels.into_iter().map(|(label, _)| label).collect(), towers)
    }
}

fn total_ns(towers: &[Tower]) -> u64 {
    towers.iter().map(|tower| tower.total_ns).fold(0, u64::saturating_add)
}

/// Splits the towers of a box that has `depth` labels by their next label. A kernel's have none.
fn callees(towers: &[Tower], depth: usize) -> impl Iterator<Item = (u32, &[Tower])> {
    let groups = towers.chunk_by(move |a, b| a.labels.get(depth) == b.labels.get(depth));
    groups.filter_map(move |group| Some((*group[0].labels.get(depth)?, group)))
}

/// A box's own row, and those above it that have a box of `min_ns` or more.
fn rows(towers: &[Tower], depth: usize, min_ns: f64) -> usize {
    let drawn = callees(towers, depth).filter(|(_, group)| total_ns(group) as f64 >= min_ns);
    1 + drawn.map(|(_, group)| rows(group, depth + 1, min_ns)).max().unwrap_or(0)
}

pub(in crate::export) fn write(selection: &Selection<'_>, path: &Path) -> Result<Overview> {
    let mut towers = Towers::default();
    let overview = super::read(selection, |sample| {
        towers.add(&sample);
        Ok(())
    })?;
    let (labels, towers) = towers.finish();
    let all_ns = total_ns(&towers).max(1) as f64;
    let pixels_per_ns = (WIDTH - 2.0 * MARGIN) / all_ns;
    let height = HEADING + ROW * rows(&towers, 0, MIN_BOX / pixels_per_ns) as f64 + MARGIN;
    let out = BufWriter::new(File::create_new(path)?);
    Picture { out, labels: &labels, height, all_ns, pixels_per_ns }
        .draw(&towers, overview.simulated)?;
    Ok(overview)
}

struct Picture<'a> {
    out: BufWriter<File>,
    labels: &'a [Label],
    height: f64,
    all_ns: f64,
    pixels_per_ns: f64,
}

impl Picture<'_> {
    fn draw(mut self, towers: &[Tower], is_simulated: bool) -> io::Result<()> {
        let height = self.height;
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
        self.draw_box(("all", Colour::Library), towers, 0, MARGIN)?;
        writeln!(self.out, "</svg>")?;
        self.out.flush()
    }

    fn draw_box(
        &mut self,
        (name, colour): (&str, Colour),
        towers: &[Tower],
        depth: usize,
        mut x: f64,
    ) -> io::Result<()> {
        let y = self.height - MARGIN - ROW * (depth + 1) as f64;
        let ns = total_ns(towers);
        let width = ns as f64 * self.pixels_per_ns;
        if width < MIN_BOX {
            return Ok(());
        }
        let name = escaped(name);
        write!(
            self.out,
            r##"<g><title>{}: {}, {}, in {}</title><rect x="{x:.2}" y="{y}" width="{width:.2}" height="{ROW}" fill="{}" stroke="#fff" stroke-width="{:.2}"/>"##,
            xml(&name),
            duration(ns),
            percent(ns as f64 / self.all_ns),
            counted(towers.iter().map(|tower| tower.calls).sum(), "kernel"),
            colour.code(),
            (width / 4.0).min(1.0),
        )?;
        if let columns @ 4.. = ((width - 6.0) / CHARACTER) as usize {
            let label = xml(&shortened(&name, columns));
            write!(self.out, r#"<text x="{:.2}" y="{}">{label}</text>"#, x + 3.0, y + 13.0)?;
        }
        writeln!(self.out, "</g>")?;
        let labels = self.labels;
        let mut above: Vec<_> =
            callees(towers, depth).map(|(index, group)| (&labels[index as usize], group)).collect();
        above.sort_unstable_by_key(|&(label, _)| label);
        for ((name, colour), group) in above {
            self.draw_box((name, *colour), group, depth + 1, x)?;
            x += total_ns(group) as f64 * self.pixels_per_ns;
        }
        Ok(())
    }
}

/// `text` has no control characters. XML forbids two more.
fn xml(text: &str) -> String {
    let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
    text.replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}
