//! Turns any text from the driver into records, by the way that the real reader takes.

#![cfg_attr(fuzzing, no_main)]

#[allow(dead_code)]
#[path = "../../hsa-hooks/src/memory/migration/lines.rs"]
mod lines;
#[path = "../../hsa-hooks/src/memory/migration/pairs.rs"]
mod pairs;

use lines::{Joiner, Part};
use pairs::Pairs;
use ringtrace::operations::migration::{DROPPED, UNMAP};
use ringtrace::{Buffer, BufferOptions, Context, Kind, View};
use ringtrace_fuzz::{Choices, samples};
use std::sync::LazyLock;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

ringtrace_fuzz::target!(check, seeds);

/// How many of the driver's lines the delivered records stand for.
static DELIVERED: AtomicUsize = AtomicUsize::new(0);

static BUFFER: LazyLock<Buffer> = LazyLock::new(|| {
    let options = BufferOptions::default().interval(None).patience(Duration::MAX);
    let buffer = Buffer::new(options, |batch| {
        for record in batch.records() {
            samples::examine(&record);
            let View::Migration(it) = record.view() else { panic!("{record:?}") };
            let is_one_line = it.incomplete || matches!(record.operation(), UNMAP | DROPPED);
            DELIVERED.fetch_add(if is_one_line { 1 } else { 2 }, Relaxed);
        }
    });
    let (buffer, context) = (buffer.unwrap(), Context::new());
    context.route(Kind::PAGE_MIGRATION, buffer).and_then(|()| context.start()).unwrap();
    buffer
});

fn check(input: &[u8]) {
    let (buffer, mut input) = (*BUFFER, Choices(input));
    let (read_bytes, repeats) = (1 + input.below(256), input.any::<u8>());
    let texts = join(input.0, read_bytes);
    assert_eq!(texts, join(input.0, usize::MAX), "the lines depend on where reads split them");

    let parse = |text: &String| lines::parse(text, 2, |node| node as u16);
    let mut lines: Vec<_> = texts.iter().filter_map(parse).collect();
    // No input is long enough to have more starts open than are remembered.
    if let (255, [.., last]) = (repeats, &lines[..])
        && last.part == Part::Start
    {
        lines.resize(lines.len() + 4096, *last);
    }
    let mut pairs = Pairs::default();
    lines.iter().for_each(|&line| pairs.add(line));
    pairs.finish();
    if !lines.is_empty() {
        buffer.flush(Duration::MAX).unwrap();
    }
    assert_eq!(DELIVERED.swap(0, Relaxed), lines.len(), "a line is in no record, or in two");
}

fn join(text: &[u8], read_bytes: usize) -> Vec<String> {
    let (mut joiner, mut lines) = (Joiner::default(), Vec::new());
    for piece in text.chunks(read_bytes) {
        joiner.feed(piece, |line| lines.push(line.to_owned()));
    }
    lines
}

fn seeds() -> Vec<Vec<u8>> {
    let texts = [
        "5 100 -7 @7f000(200) 0->3e9 3e9:0 1\n6 200 -7 @7f000(200) 0->3e9 1 -14\n",
        "7 100 -7 @7f000(3e9) W\n8 150 -7 @7f000(3e9) M\n8 160 -7 @7f001(3e9) U\n",
        "9 100 -7 3e9 2\na 150 -7 3e9 R\na 200 -7 3e9\n9 300 -7 3e9 1\n",
        "b 100 -7 @7f000(10) 3e9 0\ne 200 -7 12\n",
    ];
    let seeds =
        texts.iter().flat_map(|text| [0, 255].map(|it| [&[6, it], text.as_bytes()].concat()));
    seeds.collect()
}
