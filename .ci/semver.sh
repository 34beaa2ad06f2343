#!/usr/bin/env bash
# Fails if a program that compiles against the released commit, with all features, may no longer do so.
# With --install, it only installs cargo-semver-checks.
set -euo pipefail
cd "$(dirname "$0")/.."

# It must know the format of rustdoc's JSON, so a new Rust can need a new version.
readonly version=0.51.0
# Outside the checkout, since it takes minutes to compile.
readonly tool=${XDG_CACHE_HOME:-$HOME/.cache}/redisson-locks/cargo-semver-checks-$version
readonly work=$PWD/target/ci

mkdir -p "$tool" "$work"
# Optimising it would take far longer than it ever runs.
CARGO_PROFILE_RELEASE_OPT_LEVEL=0 CARGO_PROFILE_RELEASE_LTO=off CARGO_PROFILE_RELEASE_PANIC=abort \
    PATH=$tool/bin:$PATH flock "$tool" cargo install --quiet --locked --root "$tool" "cargo-semver-checks@$version"
[[ ${1-} != --install ]] || exit 0

echo "The released features are still there"
features=$(git show "$(<tests/released/commit):Cargo.toml" | sed -n '/^\[features\]/,/^\[dep/s/^\([a-z-]*\) = .*/\1/p')
cargo tree --locked --package redisson-locks --features "$features" --edges normal --depth 0

# Left to itself, the tool would check every dependency twice more. tests/released has the released source,
# and --examples gives dependencies the features with which clippy has checked them.
# JSON is unstable in rustdoc. Only it may see RUSTC_BOOTSTRAP, or build scripts would run again.
install /dev/stdin "$work/rustdoc" <<'WRAPPER'
#!/bin/sh
RUSTC_BOOTSTRAP=1 exec rustdoc "$@"
WRAPPER
RUSTDOC=$work/rustdoc \
    RUSTDOCFLAGS="-Z unstable-options --output-format json --document-private-items --document-hidden-items --cap-lints allow" \
    cargo doc --quiet --locked --workspace --all-features --no-deps --lib --examples
sed 's/"released_locks"/"redisson_locks"/g' target/doc/released_locks.json >"$work/released.json"

"$tool/bin/cargo-semver-checks" semver-checks --release-type minor \
    --baseline-rustdoc "$work/released.json" --current-rustdoc target/doc/redisson_locks.json
