# Each target installs what it lacks, and says so first.
.PHONY: help demo test test-full lint

help:
	@echo 'make demo       trace a HIP program on the stand-in GPU and show its kernels'
	@echo 'make test       run every test, with stress tests at a small count'
	@echo 'make test-full  run every test, optimised and at its full count'
	@echo 'make lint       check formatting, clippy and shellcheck'

demo:
	@scripts/install rust compilers rocm
	@scripts/demo

test:
	@scripts/install rust compilers rocm rocm6
	cargo test --locked --workspace

test-full:
	@scripts/install rust compilers rocm rocm6
	RINGTRACE_TEST_FULL=1 cargo test --locked --workspace --release

lint:
	@scripts/install rust compilers linters
	cargo fmt --all --check
	cargo clippy --locked --workspace --all-targets -- -D warnings
	shellcheck -x $$(grep -rlE '^#!.*[ /](ba)?sh$$' scripts .ci) scripts/common.sh
