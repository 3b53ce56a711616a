#!/bin/sh
# Installs what a field device needs, and no more, into a virtual environment. Run it again to upgrade.
set -eu
target=${1:?"Usage: deploy/install-device.sh DIRECTORY"}
source=$(cd "$(dirname "$0")/.." && pwd)

# A downloaded Python goes beside the environment, since the service cannot read root's home directory.
export UV_PYTHON_INSTALL_DIR="${target%/}-python" UV_NO_CACHE=1
install_packages() { "${PYTHON:-python3}" "$source/bootstrap.py" environment "$target" --quiet --compile-bytecode "$@"; }
install_packages --constraint "$source/constraints.txt" --requirement "$source/deploy/device-requirements.txt"
install_packages --no-deps --reinstall "$source"
# spoorkit runs OpenVINO only on the CPU, and these take 60 MB.
rm -f "$target"/lib/*/site-packages/openvino/libs/libopenvino_intel_[gn]pu_plugin.so "$target"/lib/*/site-packages/openvino/libs/cache.json
