# Sourced by the install scripts. Unpacks Debian packages without root.

# unpack_debian TARGET PACKAGE...
unpack_debian() {
  local target=$1 work
  shift
  command -v apt-get >/dev/null || return 1
  work=$(mktemp -d)
  mkdir -p "$work/lists/partial" "$target"
  # Package lists of our own, since refreshing the system's needs root.
  local options=(-qq -o "Dir::State::lists=$work/lists" -o "Dir::Cache=$work" -o "APT::Sandbox::User=$(id -un)")
  (
    cd "$work" &&
      { apt-get "${options[@]}" update 2>/dev/null || true; } &&
      apt-get "${options[@]}" download "$@" &&
      for package in ./*.deb; do dpkg-deb -x "$package" "$target"; done
  )
  local status=$?
  rm -rf "$work"
  return $status
}
