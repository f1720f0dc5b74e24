#!/bin/sh
# embed.sh PAGE.html FILE.css... FILE.js...: prints the C source of what page.h declares.
# The scripts are modules, so that a linter can check them; here they are joined, in order, into one.
set -eu
export LC_ALL=C

page=$1
shift
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

for file; do
    case $file in
    *.css) cat "$file" >>"$scratch/style" ;;
    *.js) awk '/^import / { skip = 1 } !skip { sub(/^export /, ""); print } /;$/ { skip = 0 }' "$file" >>"$scratch/script" ;;
    esac
done

# How a Content-Security-Policy names the one inline element that it allows.
source_hash() {
    escapes=$(sha256sum <"$1" | cut -c 1-64 | sed 's/../\\x&/g')
    echo "sha256-$(env printf %b "$escapes" | base64)"
}

sed -e "s|@STYLE_HASH@|$(source_hash "$scratch/style")|" -e "s|@SCRIPT_HASH@|$(source_hash "$scratch/script")|" "$page" |
    awk -v folder="$scratch" '
        function inline(name, start_tag,    line) {
            printf "%s", start_tag >output
            while ((getline line <(folder "/" name)) > 0)
                print line >output
            print "</" name ">" >output
        }
        BEGIN { output = folder "/before" }
        /<!-- styles -->/ { inline("style", "<style>"); next }
        /<!-- scripts -->/ { inline("script", "<script type=\"module\">"); next }
        /<!-- report -->/ {
            print "<script type=\"application/json\" id=\"report\">" >output
            output = folder "/after"
            print "</script>" >output
            next
        }
        { print >output }'

echo '/* Made by src/report/page/embed.sh. */'
echo '#include "report/page/page.h"'
for part in before after; do
    echo "const unsigned char hs_page_${part}_report[] = {"
    od -An -v -tu1 "$scratch/$part" | sed 's/[0-9][0-9]*/&,/g'
    echo '0};'
done
