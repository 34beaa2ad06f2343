#!/usr/bin/env bash
# Uses the crate as its users do: on the oldest Rust that it claims, with each feature alone, and from
# outside the checkout. The git URL gives the last commit. Needs redis-server and micromamba.
set -euo pipefail
cd "$(dirname "$0")/.."

readonly checkout=$PWD work=$PWD/target/ci
outside=$(mktemp -d)
readonly outside
export CARGO_PROFILE_DEV_DEBUG=false CARGO_INCREMENTAL=0

redis-server --port 0 --unixsocket "$outside/redis.sock" --save '' --dir "$outside" >/dev/null &
readonly server=$! url=redis+unix://$outside/redis.sock
trap 'kill "$server"; rm -rf "$outside"' EXIT

echo "The default build has nothing that only a feature needs"
default_crates=$(cargo tree --locked --package redisson-locks --edges normal,build --prefix none | cut -d' ' -f1)
optional_crates=$(sed -n 's/^\([a-z0-9_-]*\) = .*optional = true.*/\1/p' Cargo.toml)
[[ -n $optional_crates ]]
if grep -Fx "$optional_crates" <<<"$default_crates"; then
    exit 1
fi

oldest=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
readonly toolchain=$work/rust-$oldest
[[ -x $toolchain/bin/cargo ]] ||
    micromamba create --quiet --yes --prefix "$toolchain" --channel conda-forge "rust=$oldest" >/dev/null
for feature in '' $(sed -n '/^\[features\]/,/^\[dep/s/^\([a-z-]*\) = .*/\1/p' Cargo.toml); do
    echo "Rust $oldest builds the features [$feature]"
    RUSTC=$toolchain/bin/rustc RUSTFLAGS="-C linker=cc" "$toolchain/bin/cargo" check --quiet --locked \
        --package redisson-locks --features "$feature" --target-dir "$work/oldest" \
        --config profile.dev.package.mlua-sys.opt-level=0
done

# Dependencies that the workspace has compiled are used again. Programs go elsewhere, so that they replace
# none that a test is running.
export CARGO_BUILD_BUILD_DIR=$checkout/target

# Runs a program that has the library from the given source.
consume() {
    local consumer
    consumer=$(mktemp -d -p "$outside")
    install -D -m 644 .ci/consumer/main.rs "$consumer/src/main.rs"
    cp Cargo.lock "$consumer"
    cat >"$consumer/Cargo.toml" <<MANIFEST
[package]
name = "consumer"
edition = "2024"

[dependencies]
redisson-locks = { $1 }
tokio = { version = "1", features = ["macros", "rt"] }
MANIFEST
    (cd "$consumer" && cargo run --quiet --target-dir "$work/outside" -- "$url")
}

echo "A program takes a lock with the packaged crate"
cargo package --quiet --locked --allow-dirty --no-verify --package redisson-locks --target-dir "$outside"
mkdir "$outside/unpacked"
tar -xf "$outside"/package/redisson-locks-*.crate -C "$outside/unpacked" --strip-components 1
consume 'path = "../unpacked"'

echo "A program takes a lock with the crate from git"
consume "git = \"file://$checkout\""

echo "rlock installs from git, and holds a lock"
cargo install --quiet --locked --debug --git "file://$checkout" redisson-locks --features cli \
    --root "$outside/installed" --target-dir "$work/outside"
readonly rlock=$outside/installed/bin/rlock
status=0
"$rlock" --url "$url" run job -- sh -c 'exit 7' || status=$?
((status == 7))
