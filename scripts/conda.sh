# Sourced by the install scripts. Installs a conda-forge package without root.

# link_from_conda TOOLS PACKAGE PROGRAM
link_from_conda() {
  local tools=$1 package=$2 program=$3 installer
  mkdir -p "$tools/bin" && tools=$(cd "$tools" && pwd) || return 1
  for installer in micromamba mamba conda; do
    command -v "$installer" >/dev/null || continue
    "$installer" create --yes --quiet --prefix "$tools/$package" --override-channels --channel conda-forge "$package" &&
      ln -sf "$tools/$package/bin/$program" "$tools/bin/$program" && return
  done
  return 1
}
