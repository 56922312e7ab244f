//! `record --att`. The software GPU's trace is a list of tokens: see `docs/soft-gpu.md`.

use super::{assert_ran_alone, record};
use ringtrace_tests::{Recording, SoftGpu, on_each_runtime};
use ringtrace_trace::View;
use std::collections::BTreeMap;

/// By the kernel's index and the shader engine: the whole trace, and whether it was cut.
pub(super) fn traces(recording: &Recording) -> BTreeMap<(u64, u32), (Vec<u8>, bool)> {
    let mut traces: BTreeMap<_, (Vec<u8>, bool)> = BTreeMap::new();
    recording.collect::<()>(|record| {
        let View::ThreadTrace(piece) = record.view() else { return None };
        let (data, full) = traces.entry((piece.dispatch.index, piece.shader_engine)).or_default();
        assert_eq!(piece.offset, data.len() as u64);
        data.extend(piece.data);
        *full = piece.buffer_full;
        None
    });
    traces
}

/// The words after the text of each token, once the header is passed.
fn tokens(data: &[u8]) -> Vec<[u64; 3]> {
    let words = |token: &[u8]| {
        assert_eq!(&token[..8], b"soft-gpu");
        bytemuck::pod_read_unaligned(&token[8..])
    };
    data[8..].chunks(32).map(words).collect()
}

on_each_runtime! {
    fn each_engine_has_the_markers_and_then_its_share_of_the_waves(runtime) {
        let gpu = SoftGpu::new().set("HIDE_VRAM", 1).with_ledger();
        let options = "--att --att-target-cu 5 --att-simd-select 0x3 --att-shader-engine-mask 3 \
                       --att-buffer-size 2M --kernel-regex alpha|gamma";
        let options: Vec<_> = options.split(' ').collect();
        let (recording, _) = record(runtime, &gpu, &options, &["four"], None);
        let (traces, ledger) = (traces(&recording), gpu.ledger());
        assert_ran_alone(&ledger, "alpha");
        let load = recording.collect(|record| match record.view() {
            View::CodeObject(load) => Some((load.load, load.delta as u64)),
            _ => None,
        })[0];

        let expected = [(0, 0, 6), (0, 1, 5), (2, 0, 350), (2, 1, 350), (3, 0, 1), (3, 1, 0)];
        assert_eq!(traces.len(), expected.len());
        for (index, engine, waves) in expected {
            let (data, full) = &traces[&(index, engine)];
            let header: u64 = bytemuck::pod_read_unaligned(&data[..8]);
            assert_eq!((header >> 20 & 31, header >> 26 & 63, *full), (5, engine.into(), false));
            let tokens = tokens(data);
            let first_wave = tokens.iter().position(|token| token[0] == 2).unwrap_or(tokens.len());
            let marked: Vec<_> = tokens[..first_wave].iter().map(|token| token[1]).collect();
            let on_channel = |channel: u64, value| marked.windows(2).any(|it| it == [channel << 8 | 4, value]);
            assert!(on_channel(2, load.1 & 0xffff_ffff) && on_channel(3, load.1 >> 32), "{marked:x?}");
            assert!(on_channel(0, load.0 << 2 | 2), "{marked:x?}");
            let name = if index == 2 { "_Z5gammaPi" } else { "alpha" };
            let wave = [2, 0x305, ledger.named(name).next().unwrap().kernel_object];
            let found: Vec<_> = tokens.into_iter().filter(|token| token[0] == 2).collect();
            assert_eq!(found, vec![wave; waves]);
        }
    }

    fn a_full_buffer_is_delivered_and_flagged(runtime) {
        let options = ["--att", "--att-buffer-size", "512K"];
        let (recording, finished) = record(runtime, &SoftGpu::new(), &options, &["one", "40000"], None);
        let (data, full) = &traces(&recording)[&(0, 0)];
        assert!(*full && (256 << 10..=(512 << 10) + 8).contains(&data.len()), "{}", data.len());
        assert_eq!(tokens(data).last().unwrap()[0], 2);
        assert!(finished.stderr.contains("buffer filled up"));
    }

    fn a_mask_that_misses_every_engine_is_explained(runtime) {
        let options = ["--att", "--att-shader-engine-mask", "0x4"];
        let (recording, finished) = record(runtime, &SoftGpu::new(), &options, &["four"], None);
        assert!(finished.stderr.contains("selects none of the GPU's 2 engines"));
        assert_eq!(recording.report()["records"]["kernel"], 4);
    }
}
