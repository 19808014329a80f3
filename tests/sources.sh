#!/usr/bin/env bash
# Every Rust file belongs to a crate of some workspace. The compiler never sees one that lacks its
# `mod`, so its tests would not run and nothing would say so.
set -euo pipefail
cd -P "$(dirname "$0")/.."

files_named() { find "$PWD" -name target -prune -o -name "$1" -print; }

# rustfmt follows every `mod` from every target's root, under any `cfg`, and compiles nothing.
files_in_crates() {
    files_named Cargo.toml | xargs -d '\n' grep -lx '\[workspace]' | while read -r workspace; do
        "${CARGO:-cargo}" fmt --all --manifest-path "$workspace" -- --check --verbose || true
    done | sed -n 's/^Formatting //p' | xargs -d '\n' realpath
}

included_files() {
    files_named '*.rs' | xargs -d '\n' grep -H '^include!("' |
        sed -E 's|[^/]*:include!\("(.*)"\);|\1|' | xargs -r -d '\n' realpath
}

strays=$(comm -23 <(files_named '*.rs' | sort) <({ files_in_crates && included_files; } | sort -u))
if [[ -n $strays ]]; then
    sed "s|^$PWD/||; s|\$| is in no crate|" <<<"$strays"
    exit 1
fi
echo "ok every Rust file is in a crate"
