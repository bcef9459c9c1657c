#!/bin/sh
# Build .venv in the checkout: with PoCL from conda-forge if possible, or else with pip alone.
set -eu
cd "$(dirname "$0")/.."
prefix=$PWD/.venv

from_conda_forge() {
    for tool in micromamba mamba conda; do
        # `conda init` and its kin define shell functions, and leave the program's path in these.
        case $tool in
            micromamba) known=${MAMBA_EXE:-} ;;
            conda) known=${CONDA_EXE:-} ;;
            *) known= ;;
        esac
        program=$(command -v "$tool" || echo "$known")
        [ -x "$program" ] || continue
        echo "Creating .venv from environment.yml with $tool."
        if CONDA_ALWAYS_YES=true MAMBA_ALWAYS_YES=true \
            "$program" env create --quiet --prefix "$prefix" --file environment.yml; then
            return 0
        fi
        echo "$tool could not create the environment." >&2
        rm -rf "$prefix"
    done
    return 1
}

from_python() {
    for python in python3 python3.14 python3.13 python3.12 python3.11; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "Creating .venv with $python -m venv. It brings no fast driver: see docs/install.md."
            "$python" -m venv "$prefix" && return 0
            rm -rf "$prefix"
        fi
    done
    echo "clfuse needs Python 3.11 or newer with its venv module, or micromamba, mamba or conda." >&2
    return 1
}

if [ ! -e "$prefix" ]; then
    # Half an environment would be taken for a whole one next time.
    trap 'rm -rf "$prefix"; exit 130' INT TERM
    from_conda_forge || from_python
    trap - INT TERM
elif ! "$prefix/bin/python" -m pip --version >/dev/null 2>&1; then
    echo ".venv is there, but has no working Python and pip. Remove it, and run make again." >&2
    exit 1
fi

echo "Installing clfuse and its development tools into .venv."
PIP_ROOT_USER_ACTION=ignore "$prefix/bin/python" -m pip install --quiet --editable '.[dev]'
