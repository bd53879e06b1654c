#!/usr/bin/env bash
# Finds or installs Verilator, Icarus and Yosys. With --require, a missing one is an error.
set -euo pipefail
cd "$(dirname "$0")/.."
export PATH="$PWD/.venv/bin:$PATH"
prefix=$PWD/.tools
# Verilator and Icarus cannot run from a path with a space in it.
case $prefix in *" "*) prefix=${TRITREE_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/tritree}/tools ;; esac

# For each tool: the flag that prints its version, the oldest that works, and the one to install.
TOOLS="verilator --version 5.036 5.052
iverilog -V 11.0 13
yosys -V 0.50 0.69"

missing() {
  while read -r tool flag oldest pinned; do
    found=$("$tool" "$flag" 2>/dev/null </dev/null | grep -Eo '[0-9]+\.[0-9]+' | head -1 || true)
    if [ "$(printf '%s\n' "$oldest" "${found:-0}" | sort -V | head -1)" != "$oldest" ]; then
      printf '%s=%s ' "$tool" "$pinned"
    fi
  done <<<"$TOOLS"
}

# tritree looks beside its Python, so these links spare the user a change of PATH.
link_tools() {
  for tool in verilator iverilog vvp yosys; do
    if [ -x "$prefix/bin/$tool" ]; then ln -sf "$prefix/bin/$tool" ".venv/bin/$tool"; fi
  done
  hash -r
}

link_tools
for installer in micromamba mamba conda; do
  wanted=$(missing)
  if [ -n "$wanted" ] && command -v "$installer" >/dev/null; then
    echo "Installing ${wanted}from conda-forge with $installer"
    if [ -d "$prefix/conda-meta" ]; then action=install; else action=create; fi
    # shellcheck disable=SC2086
    "$installer" "$action" -q -y -p "$prefix" --override-channels -c conda-forge $wanted || true
    link_tools
  fi
done

if ! command -v iverilog >/dev/null && command -v apt-get >/dev/null; then
  if [ "$(id -u)" = 0 ]; then as_root=(env); else as_root=(sudo -n); fi
  echo "Installing Icarus with apt"
  "${as_root[@]}" sh -c 'apt-get update -qq && apt-get install -qq -y iverilog' || true
fi

# The tests run the Vivado scripts in tclsh and compile the C driver.
if ! { command -v tclsh && command -v cc; } >/dev/null; then
  if [ "$(id -u)" = 0 ]; then as_root=(env); else as_root=(sudo -n); fi
  "${as_root[@]}" sh -c 'apt-get update -qq && apt-get install -qq -y tcl gcc libc6-dev' ||
    echo "Some tests need tclsh and cc: install Tcl and a C compiler." >&2
fi

wanted=$(missing)
if [ -n "$wanted" ]; then
  echo "Missing or too old: ${wanted% }. tritree uses slower stand-ins. To get them, run:" >&2
  echo "  micromamba create -y -p $prefix -c conda-forge ${wanted}&& make setup" >&2
  [ "${1:-}" != --require ]
fi
