# Runs `evenhand` with a copy of the prebuilt kernel cache: numba ignores a read-only one.
set -eu
export NUMBA_CACHE_DIR="${TMPDIR:-/tmp}/evenhand-kernels"
mkdir -p "$NUMBA_CACHE_DIR"
cp -R "$(dirname "$0")/kernels/." "$NUMBA_CACHE_DIR"
exec evenhand "$@"
