#!/usr/bin/env bash
# Writes a Markdown file for each workload, under its name. md2html is then run on one.
set -euo pipefail
sentence='The river turns twice below the old mill and then runs straight for a mile between low green fields until it meets the sea'
repeat() { awk -v times="$1" -v text="$2" 'BEGIN { while (times--) printf "%s", text }'; }
repeat 60000 "$sentence\n$sentence\n\n" >prose
repeat 12000 "<div>\n$(repeat 12 "$sentence ")\n</div>\n\n" >code
{ printf '[a]: b\n\n' && repeat 40 "$(repeat 600 '[')$(repeat 600 ']')\n\n"; } >brackets
