#!/usr/bin/env bash
# Shows that the loom models bite. In a temporary copy, weakens each ordering of the modelled
# code in turn, and fails unless some model fails every time. See docs/concurrency.md.
# usage: scripts/weaken-orderings.sh [FILE_OR_FOLDER...], from the checkout's root. The default is all.
set -euo pipefail
export LC_ALL=C RUSTFLAGS="--cfg loom" RUST_BACKTRACE=0

root=$(cd "$(dirname "$0")/.." && pwd)
# The facade and the system calls that it replaces: loom does not run these.
readonly unmodelled=(--exclude=sync.rs --exclude=os.rs)
readonly protocols=hsa-hooks/src/protocols
sources=("$@")
((${#sources[@]} > 0)) || sources=(buffers/src "$protocols")
readonly seconds_per_model=600

copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$root"/{.cargo,buffers,loom-tests,Cargo.lock} "$copy"
mkdir -p "$copy/$protocols"
cp -R "$root/$protocols/." "$copy/$protocols"
sed -z 's/members = \[[^]]*\]/members = ["buffers", "loom-tests"]/g' "$root/Cargo.toml" \
    >"$copy/Cargo.toml"
cd "$copy"

die() {
    echo "weaken-orderings: $*" >&2
    exit 2
}

# Sets `binary`. The target folder is kept only to save building loom again.
build() {
    if ! cargo test --no-run --color never -p ringtrace-loom-tests \
        --target-dir "$root/target/loom-mutants" >build.log 2>&1; then
        cat build.log >&2
        die "$1 does not compile"
    fi
    binary=$(sed -n 's/^ *Executable .*(\(.*\))$/\1/p' build.log)
}

# Sets `failed` to the first model that fails, trying those of module $1 first.
run_models() {
    local model status
    failed=
    for model in $(grep "^$1::" models || true) $(grep -v "^$1::" models); do
        status=0
        # The braces silence the shell's own report of an abort, which is how a deadlock ends.
        { timeout "$seconds_per_model" "$binary" --exact "$model" --nocapture >model.log 2>&1; } \
            2>/dev/null || status=$?
        ((status != 0)) || continue
        # A timeout, a kill or a model that loom gave up on has found nothing.
        if ! grep -aq 'panicked at' model.log || grep -aq 'exceeded maximum' model.log; then
            cat model.log >&2
            die "$model ended with status $status and no verdict"
        fi
        failed=$model
        return
    done
}

# Prints file:line:byte offset:text for every ordering above Relaxed, outside comments and imports.
find_orderings() {
    local fences='(light|heavy)_fence\(\)|\bfence\((\w+::)*\w+\)'
    grep -rHnboP "${unmodelled[@]}" \
        "(^\s*use .*|//.*)(*SKIP)(*FAIL)|$fences|\b(Acquire|Release|AcqRel|SeqCst)\b" "${sources[@]}" |
        sort -t: -k1,1 -k3,3n
}

# Prints each form that is one step weaker than $1.
weaker_forms() {
    local ordering=std::sync::atomic::Ordering
    case $1 in
        Acquire | Release) echo "$ordering::Relaxed" ;;
        AcqRel) echo "$ordering::Acquire $ordering::Release" ;;
        *_fence\(\) | fence\(*SeqCst\)) echo "loom::sync::atomic::fence($ordering::AcqRel)" ;;
        fence\(*Acquire\) | fence\(*Release\)) echo "()" ;;
        *) die "loom cannot judge $1; use Acquire, Release, AcqRel or fence(SeqCst)" ;;
    esac
}

ulimit -c 0
build "the unchanged copy"
"$binary" --list | sed -n 's/: test$//p' >models
[[ -s models ]] || die "found no models"
run_models none
[[ -z $failed ]] || { cat model.log >&2 && die "$failed fails with nothing weakened"; }
echo "unchanged: all $(wc -l <models) models pass"

find_orderings >orderings || die "found no orderings"
killed=0 survived=0
while IFS=: read -r -u 3 file line offset text; do
    forms=$(weaker_forms "$text")
    cp "$file" original
    for form in $forms; do
        what="$file:$line $text -> ${form//std::sync::atomic::Ordering::/}"
        {
            head -c "$offset" original
            printf %s "$form"
            tail -c "+$((offset + ${#text} + 1))" original
        } >"$file"
        build "$what"
        run_models "$(basename "$file" .rs)"
        if [[ -n $failed ]]; then
            echo "killed    $what, by $failed"
            killed=$((killed + 1))
        else
            echo "SURVIVED  $what"
            survived=$((survived + 1))
        fi
    done
    cp original "$file"
done 3<orderings

echo "$killed killed, $survived survived"
if ((survived > 0)); then
    echo "Write a model that needs each survivor, or weaken it in the source." >&2
    exit 1
fi
