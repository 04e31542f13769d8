#!/usr/bin/env bash
# Build the image with no Docker engine or registry, then train, stop and resume under a foreign UID.
# Needs root, Debian's debootstrap and buildah, and about 25 GB in TMPDIR. Arguments go to the build.
set -euo pipefail
cd "$(dirname "$0")/.."
scratch=$(mktemp -d)
trap 'rm -rf --one-file-system "$scratch"' EXIT
export BUILDAH_ISOLATION=chroot
buildah=(buildah --storage-driver vfs --root "$scratch/storage" --runroot "$scratch/run")

debootstrap --variant=minbase bookworm "$scratch/base" >/dev/null
install -D /etc/ssl/certs/ca-certificates.crt "$scratch/base/opt/host-certificates.crt"
base=$("${buildah[@]}" from scratch)
"${buildah[@]}" add --quiet "$base" "$scratch/base" /
"${buildah[@]}" config --env PATH=/usr/sbin:/usr/bin:/sbin:/bin "$base"
"${buildah[@]}" commit --quiet "$base" localhost/base

"${buildah[@]}" build --pull-never --tag localhost/rc-rl --build-arg BASE_IMAGE=localhost/base \
    --build-arg PIP_CERT=/opt/host-certificates.crt "$@" .

container=$("${buildah[@]}" from --pull-never localhost/rc-rl)
mapfile -t entrypoint < <("${buildah[@]}" inspect --type image \
    --format '{{range .OCIv1.Config.Entrypoint}}{{println .}}{{end}}' localhost/rc-rl | grep .)
outputs="$scratch/outputs"
install -d -o 54321 "$outputs"
run=("${buildah[@]}" run --user 54321:54321 --volume "$outputs:/work/outputs" "$container" -- "${entrypoint[@]}")

"${run[@]}" train num_seeds=4 episodes=200 hydra.run.dir=outputs/check &
until [ -d "$outputs/check/tensorboard" ]; do kill -0 $! && sleep 0.2; done
pkill -TERM --uid 54321 --exact tini # as `docker stop` does
wait $! && { echo "The run ended before the signal." >&2; exit 1; }
test -s "$outputs/check/batches/0000/checkpoint.pt"
"${run[@]}" resume outputs/check
test "$(stat -c %u "$outputs/check/summary.csv")" = 54321
echo "The image trained, checkpointed on SIGTERM and resumed, as UID 54321."
