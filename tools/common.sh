# Shared by the scripts of this project, which source it.
# shellcheck shell=bash

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${HEAPSCOPE_DEV_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/heapscope-dev}
export root cache

say() {
    printf '==> %s\n' "$*" >&2
}

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

have() {
    command -v "$1" >/dev/null
}

# The distribution's own Python where there is one: it is stripped, as most users' are.
system_python() {
    if [[ -x /usr/bin/python3 ]]; then echo /usr/bin/python3; else command -v python3; fi
}

# once DIRECTORY RECIPE COMMAND...: runs COMMAND to fill DIRECTORY, unless it was already made from RECIPE.
# The stamp is written last, so a run that was interrupted is redone; the lock keeps two runs apart.
once() (
    local directory=$1 recipe=$2
    shift 2
    mkdir -p "$(dirname "$directory")" || exit
    exec 9>"$directory.lock"
    flock 9
    [[ $(cat "$directory/.recipe" 2>/dev/null) == "$recipe" ]] && return
    rm -rf "$directory"
    if ! "$@" >&2 9>&-; then
        rm -rf "$directory"
        return 1
    fi
    printf '%s\n' "$recipe" >"$directory/.recipe"
)

# make_venv_with_pip DIRECTORY PYTHON [PIP-ARGUMENT...]
make_venv_with_pip() {
    local directory=$1 python=$2
    shift 2
    "$python" -m venv --clear "$directory" &&
        { (($# == 0)) || "$directory/bin/python" -m pip install -q --disable-pip-version-check "$@"; }
}

# run_uv ARGUMENT...: the system's uv, or else one that is kept, with its downloads, in the cache.
run_uv() {
    local requirements=$root/tools/requirements/uv.txt directory=$cache/tools/uv
    if have uv; then
        uv "$@"
    else
        once "$directory" "$(cat "$requirements")" make_venv_with_pip "$directory" "$(system_python)" \
            -r "$requirements" && UV_CACHE_DIR=${UV_CACHE_DIR:-$cache/uv} "$directory/bin/uv" "$@"
    fi
}

# make_venv DIRECTORY PYTHON [PIP-ARGUMENT...]
make_venv() {
    local directory=$1 python=$2
    # uv is five times as fast, but reads none of pip's settings: where it fails, pip may still know a mirror.
    if run_uv venv -q --python "$python" "$directory" &&
        { (($# == 2)) || run_uv pip install -q --python "$directory/bin/python" "${@:3}"; }; then
        return
    fi
    make_venv_with_pip "$@"
}

# make_conda DIRECTORY PACKAGE...
make_conda() {
    local directory=$1 conda
    shift
    conda=$(command -v micromamba || command -v mamba || command -v conda) &&
        "$conda" create -q -y -p "$directory" --override-channels -c conda-forge "$@"
}

# tool_env NAME: prints the bin folder of an environment that has tools/requirements/NAME.txt.
tool_env() {
    local requirements=$root/tools/requirements/$1.txt directory=$cache/tools/$1 python
    python=$(system_python)
    once "$directory" "$("$python" -V; cat "$requirements")" make_venv "$directory" "$python" -r "$requirements" ||
        die "could not install $requirements"
    echo "$directory/bin"
}

# The Pythons that tests inspect, like PATH: HEAPSCOPE_TEST_PYTHONS, or else the newest and the oldest pair.
test_pythons() {
    local newest oldest
    if [[ -n ${HEAPSCOPE_TEST_PYTHONS-} ]]; then
        echo "$HEAPSCOPE_TEST_PYTHONS"
    else
        newest=$("$root/tools/environment" newest) && oldest=$("$root/tools/environment" oldest) &&
            echo "$newest:$oldest"
    fi
}

# project_files GIT-LS-FILES-OPTION...: the files of a checkout or an unpacked tarball, relative to its root.
project_files() (
    cd "$root" || exit
    if [[ -e .git ]]; then
        git ls-files "$@" | while read -r file; do
            if [[ -f $file ]]; then echo "$file"; fi
        done
    else
        cat build-aux/manifest
    fi
)
