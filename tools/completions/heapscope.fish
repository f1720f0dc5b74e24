# Commands and options are read from the program's --help, so they are never stale.

function __heapscope_commands
    heapscope --help 2>/dev/null | string replace -rf '^  ([a-z][a-z-]*) .*  (.*)' '$1\t$2'
end

function __heapscope_options
    heapscope help (commandline -opc)[2] 2>/dev/null | string match -r '^ +-.*' | string match -ra -- '--[a-z][a-z-]*'
end

function __heapscope_after
    contains -- (commandline -opc)[-1] $argv
end

complete -c heapscope -n __fish_use_subcommand -f -a '(__heapscope_commands)'
complete -c heapscope -n 'string match -q -- "-*" (commandline -ct)' -f -a '(__heapscope_options)'
complete -c heapscope -n '__heapscope_after --format' -f -a 'text json html pprof snapshot'
complete -c heapscope -n '__heapscope_after --color' -f -a 'auto always never'
complete -c heapscope -n '__heapscope_after layouts' -f -a 'build show'
complete -c heapscope -n '__heapscope_after attach dump watch' -f -a '(heapscope ps 2>/dev/null | string match -r "^ *[0-9]+" | string trim)'
