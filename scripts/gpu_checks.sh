#!/usr/bin/env bash
# Everything that needs a GPU, most important first. Without one, it rehearses at the smoke profile.
#
#   scripts/gpu_checks.sh OUT DOTA_MINI [kernels] [speed] [mini] [table3] [recipe] [presets]
#
# Runs are resumed, so a step that is cut short goes on when it is called again.
set -euo pipefail
[ $# -ge 2 ] || { sed -n 4p "$0" >&2; exit 2; }
out=$1 data=$2 python=${PYTHON:-python3}
shift 2
[ $# -gt 0 ] || set -- kernels speed mini table3 recipe presets

cfa() { "$python" -m cfa_core "$@"; }
if "$python" -c "import sys, torch; sys.exit(not torch.cuda.is_available())"; then
  scale=(--profile mini --data "$data")
else
  scale=(--profile smoke)
fi

for step; do
  case $step in
    kernels) cfa doctor; "$python" -m pytest -q -m gpu "$(dirname "$0")/../tests"/{ops,method,engine} ;;
    speed) cfa reproduce "${scale[@]}" --out "$out" --only speed ;;
    mini) cfa reproduce "${scale[@]}" --out "$out" --only train hull_evolution ;;
    table3) cfa reproduce "${scale[@]}" --out "$out" --only ablations ;;
    recipe) cfa reproduce "${scale[@]}" --out "$out" --only recipe ;;
    presets) cfa reproduce "${scale[@]}" --out "$out" --only paper_vs_code ablations --preset paper ;;
    *) echo "no step is called $step" >&2; exit 2 ;;
  esac
done
