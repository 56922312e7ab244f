# shellcheck shell=sh
# shellcheck disable=SC2154 # debian-sid.sh sets sid_libraries.
# The programs that `make test-full` traces. Each folder lies over .rocm/7, whose loader and
# libraries it uses, and adds only the packages that are not there.

# usage: over_rocm7 NAME WHAT
# Makes .rocm/NAME with the function unpack_NAME, unless it was made for this .rocm/7.
over_rocm7() {
    rocm7
    tree=$(realpath -m .rocm/7)
    layer=$(realpath -m ".rocm/$1")
    if [ ! -e "$tree/installed-at" ]; then
        say "the tests of $2 will be skipped, because they need ROCm 7."
        return
    fi
    wanted="$layer over $(cat "$tree/version")"
    [ "$(cat "$layer/installed" 2>/dev/null)" != "$wanted" ] || return 0
    open_sid || fail "there is no apt with a Debian mirror to fetch $2 from."
    on_offer=$(sid_version libamdhip64-dev)
    [ "${on_offer%%-*}" = "$(cat "$tree/version")" ] ||
        fail "Debian has moved on to ROCm ${on_offer%%-*}. Remove $tree, and try again."
    say "unpacking $2 into $layer"
    rm -rf "$layer"
    "unpack_$1" || fail "$2 could not be unpacked. When the error above is fixed, try again."
    printf '%s\n' "$wanted" >"$layer/installed"
}

# usage: add_packages PACKAGE...
add_packages() {
    missing=$(sid_closure "$@" | grep -vx libmiopen-tests-data | while read -r package; do
        notes=$tree/usr/share/doc/$package
        [ -e "$notes" ] || [ -L "$notes" ] || echo "$package"
    done)
    # shellcheck disable=SC2086 # One word for each package.
    [ -n "$missing" ] && sid_unpack "$layer" $missing &&
        sid_relocate "$tree" "$layer" "$layer/$sid_libraries:$layer/$sid_libraries/llama"
}

frameworks() { over_rocm7 frameworks 'RCCL, JAX and CuPy (5 GB)'; }

unpack_frameworks() {
    add_packages librccl-dev librocblas5 libhipblaslt1 libhipblas3 libmiopen1 libhipfft0 libhiprand1 \
        librocthrust-dev libhipcub-dev libamd-smi27 || return
    add_python && add_shims && write_python_launcher
}

add_python() {
    python=$(readlink "$tree/usr/bin/python3")
    # A copy that is left as it is, since patchelf damages a program with fixed addresses.
    sid_unpack "$layer" "$python-minimal" &&
        pip install --no-compile --root-user-action ignore --target "$layer/python" \
            --python-version "${python#python}" --ignore-requires-python --platform manylinux_2_28_x86_64 \
            --platform manylinux_2_27_x86_64 --platform manylinux2014_x86_64 \
            jax==0.12.0 jaxlib==0.12.0 jax-rocm7-plugin==0.12.0 jax-rocm7-pjrt==0.12.0 cupy-rocm-7-0==14.2.0
}

# The wheels are built for AMD's own ROCm, and link libraries that Debian lacks or names otherwise.
add_shims() {
    shims=$layer/shims
    mkdir -p "$shims" || return
    find "$layer/python" \( -path '*rocm*' -o -path '*cupy*' \) -name '*.so' \
        -exec nm --dynamic --undefined-only --just-symbols '{}' + | sort -u >"$shims/wanted"
    ln -sf "../$sid_libraries/libamd_smi.so.27" "$shims/libamd_smi.so.26" &&
        stub_library librocm_sysdeps_drm.so.2 '^drm' &&
        stub_library librocm_sysdeps_drm_amdgpu.so.1 '^amdgpu_' &&
        stub_library librocm_sysdeps_numa.so.1 '_libnuma_' &&
        stub_library librocprofiler-sdk.so.1 '^rocprofiler_' &&
        stub_library libroctracer64.so.4 '^roctracer_'
}

# usage: stub_library NAME PATTERN
# Makes a library of the wanted functions that match, each in its version. Every one of them fails.
stub_library() {
    awk -F @ -v pattern="$2" -v map="$shims/versions" '
        BEGIN { print "UNUSED {};" >map }
        $0 ~ pattern {
            print "int " $1 "(void) { return -1; }"
            if ($2) versions[$2] = versions[$2] $1 "; "
        }
        END { for (version in versions) print version " { " versions[version] "};" >map }
    ' "$shims/wanted" >"$shims/stubs.c" &&
        cc -shared -fPIC "$shims/stubs.c" -o "$shims/$1" "-Wl,-soname,$1,--version-script=$shims/versions"
}

write_python_launcher() {
    libraries=$tree/$sid_libraries
    cat >"$layer/python3" <<END && chmod +x "$layer/python3"
#!/bin/sh
export PYTHONHOME='$tree/usr' PYTHONPATH='$layer/python' PYTHONDONTWRITEBYTECODE=1
# CuPy asks hipcc where the headers are, and JAX looks for the linker.
export ROCM_HOME='$tree/usr' CPLUS_INCLUDE_PATH='$layer/usr/include'
export PATH='$tree/usr/bin':'$(echo "$tree"/usr/lib/llvm-*/bin)':"\$PATH"
exec '$libraries/ld-linux-x86-64.so.2' --library-path '$layer/shims:$layer/$sid_libraries:$libraries' \\
    '$layer/usr/bin/$python' "\$@"
END
}

llama() { over_rocm7 llama 'llama.cpp (5 GB)'; }

unpack_llama() { add_packages llama.cpp-tools libggml0-backend-hip; }
