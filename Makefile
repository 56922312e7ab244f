# Each target installs what it lacks, and says so first.
.PHONY: bench dist help demo fuzz test test-full loom lint header

# Its own target folder, since the flag would rebuild everything else.
WITH_LOOM = RUSTFLAGS='--cfg loom' CARGO_TARGET_DIR=target/loom

help:
	@echo 'make demo       trace a HIP program on the software GPU and show its kernels'
	@echo 'make test       run every test, with stress tests at a small count'
	@echo 'make test-full  run every test at its full count, on the optimised libraries and command'
	@echo 'make loom       check the lock-free protocols with loom'
	@echo 'make fuzz       run each fuzz target with ASan, for FUZZ_SECONDS (600)'
	@echo 'make bench      measure what tracing costs, and print a table of ratios'
	@echo 'make dist       build the release tarball'
	@echo 'make lint       check formatting, clippy, the scripts, and the library packages and their docs'
	@echo 'make header     regenerate capi/include/ringtrace.h'

demo:
	@scripts/install rust compilers rocm
	@scripts/demo

test:
	@scripts/install rust compilers rocm rocm6 rocm7 roctx readers rocrand tinygrad probes
	cargo test --locked --workspace -- $(TEST_OPTIONS)
	@$(MAKE) --no-print-directory loom

test-full:
	@scripts/install rust compilers rocm rocm6 rocm7 roctx readers analysers rocrand tinygrad probes hip7_headers triton pythons stack_readers packaging prometheus frameworks llama
	RINGTRACE_TEST_FULL=1 cargo test --locked --workspace --no-fail-fast
	RINGTRACE_TEST_FULL=1 cargo test --locked --workspace --lib --test e2e -- --ignored hip:: sdk:: abi:: frameworks:: stacks:: prometheus::
	@$(MAKE) --no-print-directory loom
	scripts/weaken-orderings.sh
	@$(MAKE) --no-print-directory fuzz

fuzz:
	@scripts/fuzz

bench:
	@scripts/install rust compilers rocm rocm6 rocm7 lttng pythons
	cargo bench --locked -p ringtrace-benches --bench overhead
	cargo bench --locked -p ringtrace-benches --bench stop
	cargo bench --locked -p ringtrace-benches --bench scale
	cargo bench --locked -p ringtrace-benches --bench ranks

dist:
	@scripts/install rust compilers
	@scripts/dist

loom:
	@scripts/install rust compilers
	$(WITH_LOOM) cargo test --locked -p ringtrace-loom-tests

lint:
	@scripts/install rust compilers linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	$(WITH_LOOM) cargo clippy --locked -p ringtrace-loom-tests --all-targets -- -D warnings
	scripts/check-packages
	scripts/lint-scripts

header:
	@scripts/install rust compilers
	cargo run -p ringtrace-header
