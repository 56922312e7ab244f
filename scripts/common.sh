# shellcheck shell=sh
# Shared by the scripts, which run from the root of the checkout.

say() { printf 'ringtrace: %s\n' "$*" >&2; }

fail() {
    say "$@"
    exit 1
}

has() { command -v "$1" >/dev/null 2>&1; }

# Whether the prefix $1 holds ROCr and HIP, ready to link against.
has_runtime() {
    for lib in lib lib64 lib/x86_64-linux-gnu; do
        [ -e "$1/$lib/libhsa-runtime64.so" ] && [ -e "$1/$lib/libamdhip64.so" ] && return 0
    done
    return 1
}

has_rocm() { [ -x "$1/bin/hipcc" ] && has_runtime "$1"; }

# Prints the prefix of the machine's ROCm. tests/src/runtime.rs searches in the same order.
find_rocm() {
    for prefix in ${ROCM_PATH:+"$ROCM_PATH"} /opt/rocm /usr; do
        has_rocm "$prefix" && printf '%s\n' "$prefix" && return 0
    done
    return 1
}
