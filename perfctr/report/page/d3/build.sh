#!/bin/sh
# Rebuilds d3.min.js and its LICENSE from the parts of D3 that the page uses. It needs npm.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
npm install --silent d3-array@3.2.5 d3-axis@3.0.1 d3-scale@4.0.3 d3-selection@3.0.1 d3-zoom@3.0.1 \
    esbuild@0.28.2
cat > parts.js <<END
export { bisectLeft, bisectRight, extent, least, max, min } from "d3-array";
export { axisBottom, axisLeft } from "d3-axis";
export { scaleLinear, scaleLog } from "d3-scale";
export { pointer, select } from "d3-selection";
export { zoom, zoomIdentity } from "d3-zoom";
END
npx esbuild parts.js --bundle --minify --global-name=d3 --outfile="$here/d3.min.js"
for file in node_modules/d3-*/LICENSE node_modules/internmap/LICENSE; do
    printf '== %s ==\n%s\n\n' "$(basename "$(dirname "$file")")" "$(cat "$file")"
done > "$here/LICENSE"
