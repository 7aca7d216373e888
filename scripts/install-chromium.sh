#!/usr/bin/env bash
# Puts a Chromium in TOOLS/bin, unless one is on PATH already. The report's tests drive it.
set -uo pipefail
tools=$1
command -v chromium >/dev/null && exit 0

link() {
  # Ubuntu's chromium-browser may be only a stub that asks for a snap.
  "$1" --version >/dev/null 2>&1 || return 1
  mkdir -p "$tools/bin"
  printf '#!/usr/bin/env bash\nexec %q "$@"\n' "$1" >"$tools/bin/chromium"
  chmod +x "$tools/bin/chromium"
}

for browser in chromium-browser google-chrome "/Applications/Google Chrome.app/Contents/MacOS/Google Chrome"; do
  link "$(command -v "$browser")" && exit 0
done
if [ "$(id -u)" = 0 ] && command -v apt-get >/dev/null; then
  apt-get -qq update 2>/dev/null
  DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120 install -y \
    --no-install-recommends chromium fonts-liberation >/dev/null &&
    command -v chromium >/dev/null && exit 0
fi
if PLAYWRIGHT_BROWSERS_PATH="$tools/browsers" python -m playwright install chromium-headless-shell; then
  link "$(find "$tools/browsers" -type f -name '*headless*shell' | head -1)" && exit 0
fi
echo "The tests need chromium on PATH: install it with your package manager (sudo apt-get install chromium)." >&2
exit 1
