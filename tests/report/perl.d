BEGIN { printf("begin %d %s %s\n", pid, execname, node) }
perl:main:down:sub-entry { self->began[args.args[0]] = timestamp }
perl:main:down:sub-return { @time[task] = sum(timestamp - self->began[0]) }
perl:main:order:sub-entry { printf("%s %s %s\n", args.args, args.args[0]["name"], args.args[0][7]) }
