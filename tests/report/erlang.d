BEGIN { printf("begin %d %d %d %s %s\n", pid, ppid, uid, execname, node) }
erlang$target:work:down:function-entry { self->began[args.depth] = timestamp; @depths = quantize(args.depth) }
erlang:work:down:function-return /self->began[args.depth]/ {
    @time[task] = sum(timestamp - self->began[args.depth]);
    self->began[args.depth] = 0;
}
erlang:work:f/1:function-return { @threads[tid] = count(); @values[args.value] = count(); calls++ }
erlang:work:link2:function-exception { printf("%s %s %s\n", args.mfa, args.class, args.reason) }
erlang:work:applies:function-entry { printf("%s %s %d\n", args.mfa[0], args.mfa[1], args.mfa[2]) }
erlang:work:chain:function-entry /args.args[0][0] == "order"/ {
    this->order = args.args[0];
    printf("%d %s %s %d\n", this->order[1]["price"], this->order[2], stringof(this->order[3]), length(this->order[2]));
}
END { printf("end %d\n", calls > 0) }
