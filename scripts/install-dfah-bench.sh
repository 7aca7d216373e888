#!/usr/bin/env bash
# Installs dfah-bench for the differential tests, as TOOLS/bin/dfah-bench-python.
# It also owns the import name `dfah`, so it gets an environment of its own.
set -uo pipefail
tools=$1
command -v dfah-bench-python >/dev/null && exit 0
[ -x "$tools/bin/dfah-bench-python" ] && exit 0
mkdir -p "$tools/bin"
home=$(cd "$tools" && pwd)/dfah-bench
if ! { python3 -m venv --clear "$home" &&
  "$home/bin/python" -m pip install --quiet --disable-pip-version-check dfah-bench==0.1.3; }; then
  echo "The differential tests need dfah-bench 0.1.3: check that python3 has venv, and that pip reaches its index." >&2
  exit 1
fi
# A link would resolve to the base interpreter, outside the environment. -E ignores PYTHONPATH.
printf '#!/usr/bin/env bash\nexec %q -E "$@"\n' "$home/bin/python" >"$tools/bin/dfah-bench-python"
chmod +x "$tools/bin/dfah-bench-python"
