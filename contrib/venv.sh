# Sourced by the scripts beside it. `prepare_venv EXTRAS` brings .venv/ up to date and sets $venv.
# A new .venv/ is made with $PYTHON if that is new enough, or else with a Python from PATH.
root=$(cd "$(dirname "$0")/.." && pwd)
venv="$root/.venv"

prepare_venv() {
    stamp="$venv/installed$1"
    cmp -s "$root/pyproject.toml" "$stamp" && return
    if [ ! -x "$venv/bin/pip" ]; then
        python=$(find_python) || {
            echo "trio-swarm needs Python 3.11 or newer on PATH." >&2
            exit 1
        }
        "$python" -m venv "$venv" >&2
    fi
    echo "Installing trio-swarm into $venv" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check --editable "$root$1" >&2
    cp "$root/pyproject.toml" "$stamp"
}

find_python() {
    for name in "${PYTHON:-python3}" python3 python3.14 python3.13 python3.12 python3.11; do
        if "$name" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$name"
            return
        fi
    done
    return 1
}
