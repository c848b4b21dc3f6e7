#!/usr/bin/env bash
# Prints the manual page, made from the program's own --help: scripts/manual.sh GLMVIS
set -euo pipefail
glmvis=$1

# A help text has headings that end in a colon, a usage line, prose, and lists of "  TERM  meaning".
to_roff() {
    sed 's/\\/\\e/g' | awk '
        function literal(text) { gsub(/-/, "\\-", text); return text }
        /^(Examples|Options|Commands):$/ { part = $0; if (part == "Examples:") examples = ".PP\nExamples:\n"; next }
        /^$/ { part = ""; new_paragraph = 1; next }
        /^Usage: / { print ".B " literal(substr($0, 8)); next }
        part == "Examples:" { lines = lines "\\&" literal($0) "\n"; next }
        part == "Commands:" { print ".TP\n.B " $1; $1 = ""; print "\\&" substr($0, 2); next }
        part == "Options:" {
            if (match($0, /^  (    )?-[^ ]*( [^ ]+)*/)) {
                term = substr($0, 1, RLENGTH); $0 = substr($0, RLENGTH + 1); sub(/^ +/, "", term)
                print ".TP\n.B " literal(term)
            }
            sub(/^ +/, "")
            if ($0 != "") print "\\&" literal($0)
            next
        }
        { if (new_paragraph) print ".PP"; new_paragraph = 0; print "\\&" literal($0) }
        END { printf "%s.nf\n%s.fi\n", examples, lines }'
}

cat <<EOF
.TH GLMVIS 1 $(date -u -d "@${SOURCE_DATE_EPOCH:-$(date +%s)}" +%F) "$("$glmvis" --version)"
.SH NAME
glmvis \- turn images into the embeddings of GLM-5.3-Flash's vision tower
.SH DESCRIPTION
EOF
"$glmvis" --help | to_roff
echo .SH COMMANDS
for command in $("$glmvis" --help | sed -n '/^Commands:/,/^$/s/^  \([a-z]*\).*/\1/p'); do
    echo ".SS $command"
    "$glmvis" "$command" --help | to_roff
done
cat <<'EOF'
.SH ENVIRONMENT
.TP
.B GLMVIS_MODEL
The weights to use when there is no \-m.
.TP
.B HF_HOME, HF_ENDPOINT, HF_TOKEN
The download cache, the hub, and the token for it.
.TP
.B OMP_NUM_THREADS
The threads that decode, and those of the CPU back end. The default follows the cores and the CPU quota.
.SH EXIT STATUS
0 on success; 1 if an input failed, compare found a difference or a point of check failed; 2 if the run could not start or go on.
EOF
