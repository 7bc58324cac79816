#!/bin/sh
# Installs the named programs with the system's package manager, if they are missing.
set -eu
PATH="$PATH:/usr/sbin"

present() {
    case $1 in
        postgresql) .venv/bin/python -c 'from lshdb.postgres.connecting.machine import newest_programs; newest_programs()' ;;
        venv) "${PYTHON:-python3}" -c 'import ensurepip' ;;
        redis) command -v redis-server ;;
        chromium) [ -n "${LSHDB_TEST_BROWSER:-}" ] || command -v chromium || command -v chromium-browser || command -v google-chrome ;;
        *) command -v "$1" ;;
    esac >/dev/null 2>&1
}

as_root() {
    if [ "$(id -u)" = 0 ]; then "$@"; else sudo "$@"; fi
}

install() {
    if command -v apt-get >/dev/null; then
        case $1 in redis) package=redis-server ;; venv) package=python3-venv ;; *) package=$1 ;; esac
        as_root apt-get update -qq
        as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$package"
    elif command -v dnf >/dev/null; then
        case $1 in postgresql) set -- postgresql-server postgresql-contrib ;; venv) set -- python3-pip ;; esac
        as_root dnf install -y "$@"
    elif command -v brew >/dev/null; then
        case $1 in postgresql) brew install postgresql@17 ;; venv) brew install python ;; *) brew install "$1" ;; esac
    else
        echo "Please install $1: none of apt-get, dnf and brew is here to do it." >&2
        exit 1
    fi
}

for program in "$@"; do
    present "$program" || { echo "Installing $program"; install "$program"; }
done
