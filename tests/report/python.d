BEGIN { printf("begin %d %s %s\n", pid, execname, node) }
python:__main__:down:function-entry { self->began[args.args["levels"]] = timestamp }
python:__main__:down:function-return { @time[task] = sum(timestamp - self->began[args.value]) }
python:__main__:Shop.order:function-entry {
    printf("%s %s %d %s\n", args.args[1], args.args["item"]["name"], args.args["item"]["sizes"][1], args.args["item"]["sizes"]);
}
python:__main__::function-return /args.raised/ { @raised[probefunc, tid] = count() }
