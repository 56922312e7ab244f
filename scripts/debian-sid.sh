# shellcheck shell=sh
# Packages of Debian sid and experimental, fetched from this machine's Debian mirror and unpacked
# into a folder. It needs no root, and leaves the machine's packages and apt's own lists alone.

sid_libraries=usr/lib/x86_64-linux-gnu

sid_apt() {
    command=$1
    shift
    APT_CONFIG=$sid_state/apt.conf "apt-$command" "$@"
}

# Gives apt lists of its own, in which nothing is installed and ROCm's newest packages win.
open_sid() {
    [ -z "${sid_state:-}" ] || return 0
    has apt-get && has dpkg-deb || return 1
    # shellcheck disable=SC2016 # Apt expands it.
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | head -n 1)
    [ -n "$mirror" ] || return 1
    sid_state=$(mktemp -d)
    trap 'rm -rf "$sid_state"' EXIT
    mkdir -p "$sid_state/lists/partial" "$sid_state/empty"
    : >"$sid_state/status"
    for suite in sid experimental; do
        echo "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main"
    done >"$sid_state/sources.list"
    printf '%s\n' 'Package: lib*hip* lib*roc* libhsa* libamd* librccl* libmiopen* hip* rocm*' \
        'Pin: release a=experimental' 'Pin-Priority: 500' >"$sid_state/preferences"
    cat >"$sid_state/apt.conf" <<END
Dir::Etc::SourceList "$sid_state/sources.list";
Dir::Etc::SourceParts "$sid_state/empty";
Dir::Etc::Preferences "$sid_state/preferences";
Dir::Etc::PreferencesParts "$sid_state/empty";
Dir::State::Lists "$sid_state/lists";
Dir::State::status "$sid_state/status";
Dir::Cache "$sid_state";
APT::Sandbox::User "$(id -un)";
END
    sid_apt get -qq -o Acquire::Languages=none update >&2
}

# The newest version of the package $1.
sid_version() {
    sid_apt cache policy "$1" | sed -n 's/^ *Candidate: \([0-9].*\)/\1/p'
}

# Prints the packages named, with those that they need. Left out are sid's C and C++ headers,
# linker and sanitizers, since programs are built with the machine's own.
sid_closure() {
    sid_apt get --simulate --no-install-recommends install "$@" | sed -n 's/^Inst \([^ ]*\) .*/\1/p' |
        grep -Ev '^(libc6?-dev.*|linux-libc-dev|lib(stdc\+\+|gcc|objc|clang-rt)-.*-dev|lib32.*|libc6-i386|.*binutils.*|lib.*san[0-9]+)$'
}

# usage: sid_unpack FOLDER PACKAGE...
sid_unpack() {
    into=$1
    shift
    downloads=$(mktemp -d "$sid_state/downloads-XXXX")
    mkdir -p "$into" && (cd "$downloads" && sid_apt get -qq download "$@" >&2) &&
        find "$downloads" -name '*.deb' -print0 | xargs -0 -P "$(nproc)" -I '{}' dpkg-deb -x '{}' "$into" &&
        rm -r "$downloads"
}

# usage: sid_relocate TREE FOLDER [SEARCH-PATH]
# Sid's programs need its newer glibc. So those in FOLDER get the loader and the libraries of TREE,
# which must hold libc6 and patchelf. A library's own RUNPATH would hide these, and is replaced.
sid_relocate() {
    libraries=$1/$sid_libraries
    search=${3:+$3:}$libraries
    loader=$libraries/ld-linux-x86-64.so.2
    cp "$1/usr/bin/patchelf" "$sid_state/patchelf"
    patchelf() { "$loader" --library-path "$libraries" "$sid_state/patchelf" "$@"; }
    find "$2" -type f \( -path '*/bin/*' -o -name '*.so*' \) ! -name 'libc.so.*' | while read -r file; do
        if patchelf --print-interpreter "$file" >/dev/null 2>&1; then
            patchelf --set-interpreter "$loader" --force-rpath --set-rpath "$search" "$file" || exit 1
        elif [ -n "$(patchelf --print-rpath "$file" 2>/dev/null)" ]; then
            patchelf --force-rpath --set-rpath "$search" "$file" || exit 1
        fi
    done
}
